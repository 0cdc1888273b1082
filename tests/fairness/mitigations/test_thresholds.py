from itertools import product

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import (
    demographic_parity_difference,
    demographic_parity_ratio,
    equal_opportunity_difference,
    equalized_odds_difference,
)
from hypothesis import given
from hypothesis import strategies as st

from fairkeep.fairness import fit_thresholds
from fairkeep.fairness.errors import FairkeepError


def population(rows, kinds, seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.integers(kinds, size=rows)
    merit = rng.normal(np.linspace(0.4, -0.4, kinds)[groups])
    return merit + rng.normal(0, 0.6, rows), groups, merit + rng.normal(0, 0.5, rows) > 0


@given(st.integers(0, 10**6), st.integers(2, 6), st.sampled_from([0.01, 0.02, 0.1]))
def test_parity_holds_in_the_sample_without_drawing_lots(seed, kinds, tolerance):
    scores, groups, labels = population(4000, kinds, seed)
    fitted = fit_thresholds(scores, groups, labels, tolerance=tolerance)
    rates = pd.Series(fitted.decide(scores, groups)).groupby(groups).mean()
    assert rates.max() - rates.min() <= tolerance + 1e-12
    assert not any(rule.chance for rule in fitted.rules)


@pytest.mark.parametrize(
    ("constraint", "tolerance", "measure", "low", "high"),
    [
        ("demographic_parity", 0.05, demographic_parity_difference, 0.04, 0.05),
        ("selection_ratio", 0.8, demographic_parity_ratio, 0.8, 0.82),
        ("equal_opportunity", 0.02, equal_opportunity_difference, 0, 0.02),
        ("equalized_odds", 0.02, equalized_odds_difference, 0, 0.03),
        ("equalized_odds", 0, equalized_odds_difference, 0, 0.01),
    ],
)
def test_each_constraint_is_met_by_fairlearns_measure(constraint, tolerance, measure, low, high):
    scores, groups, labels = population(30_000, 3)
    selected = fit_thresholds(scores, groups, labels, constraint, tolerance).decide(scores, groups)
    assert low <= measure(labels, selected, sensitive_features=groups) <= high
    assert (selected == labels).mean() > 0.74


def test_it_is_as_accurate_as_an_exhaustive_search():
    scores, groups, labels = population(20_000, 2)
    options = [
        [((scores[own] >= cut).mean(), ((scores[own] >= cut) == labels[own]).sum()) for cut in cuts]
        for own, cuts in ((groups == g, np.linspace(-1.5, 1.5, 200)) for g in (0, 1))
    ]
    best = max(a[1] + b[1] for a, b in product(*options) if abs(a[0] - b[0]) <= 0.02)
    selected = fit_thresholds(scores, groups, labels).decide(scores, groups)
    assert (selected == labels).sum() >= best - 0.002 * len(labels)


def test_coarse_scores_reach_parity_by_a_draw_that_follows_the_id():
    scores, groups, _ = population(40_000, 2)
    scores, ids = scores.round(), np.arange(40_000)
    fitted = fit_thresholds(scores, groups, tolerance=0.005, selection_rate=0.3)
    for selected in (fitted.decide(scores, groups), fitted.decide(scores, groups, ids)):
        assert pd.Series(selected).groupby(groups).mean().tolist() == pytest.approx(
            [0.3] * 2, abs=0.012
        )
    assert (fitted.decide(scores[::-1], groups[::-1], ids[::-1]) == selected[::-1]).all()


def test_a_missing_or_unseen_group_gets_the_common_rule():
    scores, groups, labels = population(5000, 2)
    fitted = fit_thresholds(scores, groups, labels)
    common = fitted.rules[-1].score
    assert fitted.rules[1].score < common < fitted.rules[0].score
    decided = fitted.decide([common, common, common - 0.01], ["new", None, "new"])
    assert decided.tolist() == [True, True, False]


@given(
    st.lists(st.tuples(st.integers(-2, 2), st.sampled_from("abc"), st.booleans()), min_size=1),
    st.sampled_from(
        ["demographic_parity", "selection_ratio", "equal_opportunity", "equalized_odds"]
    ),
)
def test_tiny_tied_and_one_class_groups_still_get_a_monotone_rule(rows, constraint):
    scores, groups, labels = map(list, zip(*rows, strict=True))
    fitted = fit_thresholds(scores, groups, labels, constraint)
    for group in set(groups):
        decided = fitted.decide(np.arange(-2, 3), [group] * 5, ["same id"] * 5)
        assert (np.diff(decided.astype(int)) >= 0).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"constraint": "parity"}, "no constraint"),
        ({"tolerance": 2}, "between 0 and 1"),
        ({"scores": [0.1, np.nan]}, "finite"),
        ({"scores": [0.1]}, "one score for each"),
        ({"labels": ["no", "yes"]}, "0 or 1"),
        ({"labels": None}, "give labels"),
    ],
)
def test_bad_input_is_refused(change, cause):
    with pytest.raises(FairkeepError, match=cause):
        fit_thresholds(**{"scores": [0.1, 0.9], "groups": ["a", "b"], "labels": [0, 1]} | change)


@pytest.mark.parametrize("common", [False, True])
def test_a_rare_outcome_asks_for_a_selection_rate(common):
    rng = np.random.default_rng(0)
    scores, groups = rng.uniform(size=20_000), rng.choice(["a", "b"], 20_000)
    labels = rng.uniform(size=20_000) < (1 - 0.1 * (1 - scores) if common else 0.1 * scores)
    with pytest.raises(ValueError, match="give selection_rate"):
        fit_thresholds(scores, groups, labels)
    fitted = fit_thresholds(scores, groups, labels, selection_rate=0.2)
    assert fitted.decide(scores, groups).mean() == pytest.approx(0.2, abs=0.01)
