from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from drift_support import ALARM, A, B
from pydantic import TypeAdapter

from fairkeep.fairness.data import Decisions
from fairkeep.fairness.drift.explaining import explain
from fairkeep.fairness.drift.proxies import missingness, proxies
from fairkeep.fairness.drift.results import Cause, Explanation
from fairkeep.fairness.metrics.individual import individual_fairness
from fairkeep.fairness.metrics.results import Verdict
from fairkeep.fairness.tolerance import Definition
from fairkeep.simulation.world import FEATURES, World


def decided(seed, size=6_000, cut_for_b=0.4, hard_for_b=0.3, version="1", **drift):
    rng, world = np.random.default_rng(seed), World(**drift)
    people = world.applicants(size, rng)
    in_b = (people["group"] == "B").to_numpy()
    hard = rng.uniform(size=size) < np.where(in_b, hard_for_b, 0.3)
    merit = people["test"] - 0.1 * people["zip_index"] - 0.8 * hard
    recommended = merit.to_numpy() > np.where(in_b, cut_for_b, 0.4)
    return Decisions(
        day=np.zeros(size, "datetime64[D]"),
        id=np.arange(size).astype(object),
        groups=people[["group"]],
        features=people[FEATURES].assign(
            city=rng.choice(np.array(["Oslo", "Rome", None]), size),
            years=np.where(in_b & (rng.uniform(size=size) < 0.1), np.nan, rng.normal(size=size)),
            empty=np.nan,
        ),
        selected=world.final_decisions(people, recommended, rng),
        recommended=recommended.astype(np.int8),
        outcome=people["truly_qualified"].to_numpy().astype(np.int8),
        version=pd.Categorical([version] * size),
        segment=pd.Categorical.from_codes(hard * 1, ["easy", "hard"]),
    )


@pytest.mark.parametrize(
    ("drift", "cause", "feature", "words"),
    [
        ({"test_drop": 0.4}, Cause.FEATURE, "test", 'the feature "test"'),
        ({"proxy": 5}, Cause.FEATURE, "zip_index", 'the feature "zip_index"'),
        ({"overrides": 0.4}, Cause.OVERRIDES, None, "overriding"),
        ({"cut_for_b": 0.8, "version": "2"}, Cause.POLICY, None, "change of policy"),
        ({"cut_for_b": 0.8}, Cause.POLICY, None, "change of policy"),
        ({"hard_for_b": 0.9}, Cause.SEGMENT_MIX, None, "mix of segments"),
    ],
)
def test_the_planted_cause_comes_first_and_the_parts_add_up(drift, cause, feature, words):
    after = decided(1, **drift)
    found = explain(decided(0), after, ALARM)
    rates = pd.Series(after.selected).groupby(after.groups["group"]).mean()
    assert (found.parts[0].cause, found.parts[0].feature) == (cause, feature)
    assert found.parts[0].share == pytest.approx(1, abs=0.3)
    assert words in found.sentence
    assert (Cause.POLICY in [part.cause for part in found.parts]) == (cause is Cause.POLICY)
    assert found.after == pytest.approx(rates["B"] / rates["A"])
    assert sum(part.amount for part in found.parts) == pytest.approx(found.after - found.before)
    assert abs(next(p.share for p in found.parts if p.cause is Cause.REMAINDER)) < 0.15
    assert (
        TypeAdapter(Explanation).validate_json(TypeAdapter(Explanation).dump_json(found)) == found
    )


def test_a_difference_of_error_rates_is_explained_too():
    alarm = replace(ALARM, definition=Definition.EQUAL_OPPORTUNITY, metric="tpr", limit=0.1)
    found = explain(decided(0), decided(1, test_drop=0.5), alarm)
    assert (found.parts[0].feature, found.from_parity) == ("test", False)
    assert found.parts[0].amount > 0.1


def test_a_feature_that_is_not_logged_is_not_blamed_on_the_policy():
    before, after = (
        replace(one, features=one.features.drop(columns="test"))
        for one in (decided(0), decided(1, test_drop=0.4))
    )
    assert explain(before, after, ALARM).parts[0].cause is Cause.REMAINDER


@pytest.mark.parametrize("before", [None, decided(0, 10), decided(0, test_drop=0.5)])
def test_with_no_fair_past_the_whole_gap_is_explained(before):
    found = explain(before, decided(1, test_drop=0.5), ALARM)
    assert (found.from_parity, found.before, found.parts[0].feature) == (True, 1, "test")


def test_a_bare_log_is_explained_by_its_version():
    before, after = (
        replace(one, features=one.features[[]], segment=None, recommended=None)
        for one in (decided(0), decided(1, cut_for_b=0.9, version="2"))
    )
    assert explain(before, after, ALARM).parts[0].cause is Cause.POLICY


def test_very_few_people_get_no_figures():
    assert explain(decided(0), decided(1, 30), ALARM) == Explanation(
        sentence="There are too few decisions to say why."
    )


def test_proxies_and_missingness():
    decisions = decided(0)
    [strongest, *weaker] = proxies(decisions)
    assert (strongest.feature, strongest.strength > 0.8) == ("zip_index", True)
    assert {proxy.feature for proxy in weaker} <= {"years"}
    shares = {m.group: m.share.value for m in missingness(decisions) if m.feature == "years"}
    assert shares == {A: 0, B: pytest.approx(0.1, abs=0.02)}
    nobody = decisions.take(slice(0))
    assert proxies(nobody) == missingness(nobody) == ()


def test_individual_fairness_is_agreement_with_the_nearest_five():
    decisions = decided(0, 1000)
    decisions = replace(decisions, features=decisions.features[FEATURES])
    points = decisions.features.to_numpy() / decisions.features.to_numpy().std(axis=0)
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, 1:6]
    agreement = (decisions.selected[nearest] == decisions.selected[:, None]).mean()
    assert individual_fairness(decisions, 0.5).figure.value == pytest.approx(agreement, abs=0.003)
    verdicts = [individual_fairness(decisions, limit).verdict for limit in (0.5, agreement, 0.99)]
    assert verdicts == [Verdict.WITHIN, Verdict.INCONCLUSIVE, Verdict.OUTSIDE]


def test_a_repeat_applicant_is_not_their_own_neighbour():
    once = decided(0, 300)
    once = replace(once, person=once.id)
    assert individual_fairness(once.take(np.tile(np.arange(300), 6)), 0.9) == individual_fairness(
        once, 0.9
    )


def test_individual_fairness_needs_features_that_differ():
    decisions = decided(0, 1000)
    check = individual_fairness(replace(decisions, features=decisions.features[["empty"]]), 0.5)
    assert (check.verdict, check.figure) == (Verdict.INCONCLUSIVE, None)
