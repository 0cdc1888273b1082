from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

from fairkeep.fairness import reweighing_weights
from fairkeep.fairness.data import UNKNOWN, Counts
from fairkeep.fairness.drift.results import Shifts
from fairkeep.fairness.drift.shifts import shifts
from fairkeep.fairness.metrics.measuring import measure
from fairkeep.fairness.metrics.results import Group
from fairkeep.fairness.policy.parameters import Weight
from fairkeep.fairness.tolerance import FOUR_FIFTHS
from fairkeep.simulation.world import World

B = Group({"group": "B"})


def histogram(world, seed, size=20_000):
    people = world.applicants(size, np.random.default_rng(seed))
    score, ones = people["test"].to_numpy().round(1), np.ones(size, dtype=np.int64)
    return Counts(
        day=np.datetime64("2026-01-01") + (np.arange(size) % 2).astype("timedelta64[D]"),
        groups=people[["group"]],
        selected=score > 0.4,
        outcome=people["qualified"].to_numpy().astype(np.int8),
        score=score,
        score_bin=score,
        n=ones,
        first=ones,
    )


def test_a_steady_world_shows_nothing_notable():
    found = shifts(histogram(World(), 0), histogram(World(), 1))
    assert [shift.notable for shift in found.base_rates] == [False] * 2
    assert [abs(shift.effect_size) < 0.1 for shift in found.scores] == [True] * 2
    assert len(found.weights) == 4
    assert not found.weights_stale
    assert TypeAdapter(Shifts).validate_json(TypeAdapter(Shifts).dump_json(found)) == found


def test_a_fall_in_one_groups_scores_has_its_size():
    then, now = histogram(World(), 0), histogram(World(test_drop=0.35), 1)
    found = shifts(then, now)
    a, b = found.scores
    scores = [side.score[side.groups["group"] == "B"] for side in (then, now)]
    assert abs(a.effect_size) < 0.1 < abs(b.effect_size)
    assert b.effect_size == pytest.approx(-0.35 / np.hypot(1, 0.5), abs=0.04)
    assert [b.mean_then, b.mean_now] == pytest.approx([side.mean() for side in scores])
    assert (len(b.now), sum(b.now)) == (len(found.score_bins), pytest.approx(1))


def test_growing_label_bias_moves_base_rates_and_leaves_weights_stale():
    then, now = histogram(World(), 0), histogram(World(label_bias=0.6), 1)
    found = shifts(then, now)
    assert [shift.group for shift in found.base_rates if shift.notable] == [B]
    assert found.base_rates[1].change.value == pytest.approx(-0.3 * 0.403, abs=0.02)
    [weight] = [one for one in found.weights if one.group == B and one.positive]
    row = np.flatnonzero((now.groups["group"] == "B") & (now.outcome == 1))[0]
    assert weight.stale
    assert weight.now == pytest.approx(reweighing_weights(now.groups, now.outcome)[row])
    refitted = [Weight(B.by, True, weight.now**2, weight.now)]
    assert [one.stale for one in shifts(then, now, weights=refitted).weights] == [False]


def test_what_is_not_logged_or_not_matured_is_left_out():
    counts = histogram(World(), 0, 500)
    bare = replace(counts, score=None, score_bin=None)
    accepted_only = replace(bare, outcome=np.where(bare.selected, bare.outcome, UNKNOWN))
    assert shifts(bare, bare, matured_until=date(2025, 1, 1)) == Shifts()
    assert shifts(accepted_only, accepted_only) == Shifts()
    assert shifts(counts.take(slice(0)), counts) == Shifts()
    few = shifts(counts, counts.take(slice(19)))
    assert few.scores == few.base_rates == few.weights == ()
    unknown = replace(bare, groups=pd.DataFrame({"group": pd.Categorical([None] * 500, ["A"])}))
    assert shifts(unknown, unknown) == Shifts()


def test_pending_error_rates_are_estimated_from_scores():
    counts = histogram(World(), 0, 40_000)
    waiting = measure(counts, FOUR_FIFTHS, histogram=counts, matured_until=date(2026, 1, 1))
    later = measure(counts.take(counts.day > np.datetime64("2026-01-01")), FOUR_FIFTHS)
    for estimated, known in zip(waiting.groups, later.groups, strict=True):
        assert estimated.estimated_tpr == pytest.approx(known.tpr.value, abs=0.025)
        assert estimated.estimated_fpr == pytest.approx(known.fpr.value, abs=0.025)
    assert measure(counts, FOUR_FIFTHS, histogram=counts).groups[0].estimated_tpr is None
