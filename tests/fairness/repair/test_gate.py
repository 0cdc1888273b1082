from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from repair_support import logged
from sklearn.metrics import roc_auc_score

from fairkeep.fairness.data import UNKNOWN
from fairkeep.fairness.repair.candidates import Decided
from fairkeep.fairness.repair.gate import Gate
from fairkeep.fairness.repair.pairs import GroupPairs
from fairkeep.fairness.repair.proof import Claims, Standard, in_sequence
from fairkeep.fairness.repair.proposal import Rules
from fairkeep.fairness.repair.training_context import assess, places
from fairkeep.fairness.repair.value import auc

ALL = slice(None)


def gate_over(rows):
    context = assess(replace(rows, recommended=None), Rules())
    return Gate(context, GroupPairs(context.rows))


def trial(gate, selected, intended=0.3):
    return gate.trial(ALL, Decided(selected * 1.0, selected, 0), intended)


@pytest.mark.parametrize(("true_ratio", "least", "most"), [(0.8, 0.002, 0.05), (0.95, 0.95, 1)])
def test_looking_every_night_proves_a_false_claim_no_more_often_than_the_level(
    true_ratio, least, most
):
    gate, rng = gate_over(logged(10_000, outcome=None)), np.random.default_rng(0)
    chance = np.where(gate.rows.groups["group"] == "B", 0.34 * true_ratio, 0.34)
    standard = Standard(0.05, nightly=True)

    def proved(selected):
        looks = (gate.fairness(slice(n), selected[:n]) for n in range(1000, 10_001, 1000))
        return any(standard.progress(claims).min() >= 1 for claims in looks)

    assert least <= np.mean([proved(rng.uniform(size=10_000) < chance) for _ in range(400)]) <= most


def test_many_false_candidates_together_pass_no_more_often_than_one():
    rng, standard = np.random.default_rng(0), Standard(0.05, nightly=False)
    ones, expected = np.ones(8), np.arange(8.0)[:, None]
    progress = [standard.progress(Claims(rng.normal(size=8), ones, ones, [])) for _ in range(4000)]
    assert np.mean([each.max() >= 1 for each in progress]) > 0.3
    passed = [in_sequence(each[:, None], expected).max() >= 1 for each in progress]
    assert np.mean(passed) == pytest.approx(0.05, abs=0.012)


@pytest.mark.parametrize(("swing", "least", "most"), [(0, 1, 1), (0.15, 2.5, 8)])
def test_days_that_differ_by_more_than_chance_weaken_the_evidence(swing, least, most):
    rows, rng = logged(60_000, outcome=None), np.random.default_rng(0)
    daily = 0.3 * (1 + swing * rng.normal(size=30))[np.arange(60_000) // 2000]
    chance = np.where(rows.groups["group"] == "B", daily, 0.4)
    gate = gate_over(replace(rows, selected=rng.uniform(size=60_000) < chance))
    assert least <= gate.dispersion <= most


@pytest.mark.parametrize(("rate", "cause"), [(0, "same"), (1, "same"), (0.1, "rather than 30")])
def test_fairness_by_not_deciding_never_passes(rate, cause):
    selected = np.random.default_rng(0).uniform(size=30_000) < rate
    assert cause in trial(gate_over(logged(outcome=None)), selected).fault


@pytest.mark.parametrize(("kept", "worse", "outside"), [(1, 0, 0), (0.8, 1, 0), (0.5, 1, 1)])
def test_a_minor_group_must_not_pay_for_the_repair(kept, worse, outside):
    rows, rng = logged(40_000, outcome=None), np.random.default_rng(1)
    age = pd.Categorical(np.where(rng.uniform(size=40_000) < 0.06, "old", "young"))
    score = rng.uniform(size=40_000)
    gate = gate_over(
        replace(rows, groups=rows.groups.assign(age=age), score=score, selected=score > 0.7)
    )
    dropped = (gate.rows.groups["age"] == "old").to_numpy() & (rng.uniform(size=40_000) > kept)
    found = trial(gate, gate.current & ~dropped)
    assert ("gets worse" in (found.fault or ""), "age old" in (found.outside or "")) == (
        worse,
        outside,
    )


@pytest.mark.parametrize("noise", [0.05, 0.15, 100])
@pytest.mark.parametrize("seen", ["all", "rare", "accepted only"])
def test_the_value_kept_is_close_to_the_truth_whatever_outcomes_are_seen(noise, seen):
    rows, rng = gate_over(logged(60_000)).rows, np.random.default_rng(0)
    scores = rows.score + noise * rng.normal(size=60_000)
    new, good = scores >= np.quantile(scores, 1 - rows.selected.mean()), rows.outcome == 1
    truth = (good[new].mean() - good.mean()) / (good[rows.selected].mean() - good.mean())
    outcome = {
        "all": good,
        "rare": good & (rng.uniform(size=60_000) < 0.05),
        "accepted only": np.where(rows.selected, good, UNKNOWN),
    }[seen]
    kept = trial(gate_over(replace(rows, outcome=outcome.astype(np.int8))), new).kept
    assert truth - 0.08 - 0.3 * (1 - truth) < kept.value < truth + 0.03 + 2 * kept.error


def test_nobody_unseen_counts_as_better_than_the_current_score_implies():
    rows = logged()
    outcome = np.where(rows.selected, rows.outcome, UNKNOWN).astype(np.int8)
    gate = gate_over(replace(rows, outcome=outcome))
    outlook, everyone = gate.outlook, np.ones(len(rows), dtype=bool)
    rejected = outlook.outcomes(everyone, gate.current)[~gate.current]
    assert (rejected <= outlook.implied[~gate.current]).all()
    assert rejected.max() <= outlook.implied[gate.current].min()


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=30))
def test_auc_agrees_with_scikit_learn(rows):
    scores, outcomes = np.array([*rows, (1, False), (3, True)], dtype=float).T
    assert auc(scores, outcomes) == pytest.approx(roc_auc_score(outcomes, scores))


def test_a_log_sorted_by_group_within_one_day_is_still_split_evenly():
    rows = logged(2000)
    rows = rows.take(np.argsort(rows.groups["group"].cat.codes.to_numpy()))
    ordered = assess(replace(rows, id=np.arange(2000).astype(object)), Rules()).rows
    assert 0.3 < (ordered.groups["group"][:1000] == "B").mean() < 0.4
    assert (places(ordered.take(slice(None, None, 2))) == places(ordered)[::2]).all()


@pytest.mark.parametrize(("hidden", "slack"), [(0, 0.04), (1, 0.2)])
def test_with_no_score_a_model_that_knows_more_than_the_features_keeps_its_credit(hidden, slack):
    rows, rng = gate_over(logged(40_000)).rows, np.random.default_rng(0)
    test = rows.features["test"].to_numpy()
    merit = test + hidden * rng.normal(size=40_000)
    good, old = merit + rng.normal(size=40_000) > 0, merit > np.median(merit)
    scores = test + 0.3 * rng.normal(size=40_000)
    new = scores > np.median(scores)
    outcome = np.where(old, good, UNKNOWN).astype(np.int8)
    gate = gate_over(replace(rows, score=None, selected=old, outcome=outcome))
    truth = (good[new].mean() - good.mean()) / (good[old].mean() - good.mean())
    assert truth - slack < trial(gate, new, 0.5).kept.value < truth + 0.02
