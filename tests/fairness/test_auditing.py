import json

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import assume, given
from hypothesis import strategies as st
from pydantic import TypeAdapter
from scipy.stats import chi2_contingency, fisher_exact
from sklearn.metrics import accuracy_score, precision_score, roc_auc_score

from fairkeep.fairness import audit
from fairkeep.fairness.errors import FairkeepError
from fairkeep.fairness.metrics.results import Group, Measurement, Verdict
from fairkeep.fairness.tolerance import Tolerance

EVERY_GAP = Tolerance(0.8, 0.1, 0.1, 0.1)


def tallied(**groups):
    """Audits groups that are each given as (selected, all)."""
    rows = [(g, d, k if d else n - k) for g, (k, n) in groups.items() for d in (1, 0)]
    return audit(pd.DataFrame(rows, columns=["g", "d", "n"]), ["g"], "d", 1, count="n")


def random_log(seed, size=2_000):
    rng = np.random.default_rng(seed)
    score = rng.uniform(size=size)
    log = pd.DataFrame({"race": rng.choice(list("ABC"), size), "sex": rng.choice(list("FM"), size)})
    return log.assign(
        score=score, y=rng.uniform(size=size) < score, d=score + rng.normal(0, 0.2, size) > 0.5
    )


def test_propublicas_error_rates(shared_data):
    log = pd.read_csv(shared_data / "compas" / "compas-scores-two-years.csv")
    result = audit(
        log,
        ["race"],
        "score_text",
        "Low",
        "two_year_recid",
        0,
        score="decile_score",
        unfavorable=["Medium", "High"],
    )
    found = {group.by["race"]: group for group in result.groups}
    for race, (fpr, fnr) in {
        "African-American": (44.85, 27.99),
        "Caucasian": (23.45, 47.72),
    }.items():
        assert round(100 * (1 - found[race].tpr.value), 2) == fpr
        assert round(100 * found[race].fpr.value, 2) == fnr
    white = log[log["race"] == "Caucasian"]
    assert result.high_scores_favorable is False
    assert found["Caucasian"].auc.value == pytest.approx(
        roc_auc_score(white["two_year_recid"], white["decile_score"])
    )


def test_local_law_144_examples(shared_data):
    examples = pd.read_csv(shared_data / "worked-examples" / "local-law-144.csv")
    for _, table in examples.groupby(["example", "table"]):
        groups = [name for name in ("sex", "race") if table[name].notna().all()]
        hits = table["selected_or_above_median"]
        log = pd.concat(
            [table.assign(d=1, n=hits), table.assign(d=0, n=table["applicants"] - hits)]
        )
        found = {g.group: g for g in audit(log, groups, "d", 1, count="n").groups}
        for row in table.to_dict("records"):
            ratio = found[Group({name: row[name] for name in groups})].impact_ratio.value
            assert ratio == pytest.approx(row["published_impact_ratio"], abs=0.0075)


@pytest.mark.parametrize(
    ("group", "reference", "below"),
    [((48, 100), (60, 100), False), ((45, 100), (60, 100), True), ((8, 100), (10, 100), False)],
)
def test_four_fifths_is_exact(group, reference, below):
    assert tallied(a=group, b=reference).groups[0].below_four_fifths is below


def test_large_cells_get_the_normal_test_and_small_ones_fishers():
    large, small = (
        tallied(a=(45, 100), b=(60, 100)).groups[0],
        tallied(a=(1, 6), b=(30, 50)).groups[0],
    )
    expected = chi2_contingency([[45, 55], [60, 40]], correction=False)
    assert (large.standard_deviations, large.p_value, large.exact_test) == pytest.approx(
        (-np.sqrt(expected.statistic), expected.pvalue, False)
    )
    assert small.exact_test
    assert small.p_value == pytest.approx(fisher_exact([[1, 5], [30, 20]]).pvalue)


@pytest.mark.parametrize("seed", range(3))
def test_figures_match_fairlearn(seed):
    log = random_log(seed)
    result = audit(log, ["race", "sex"], "d", True, "y", True, score="score")
    theirs = fairlearn.MetricFrame(
        metrics={
            "selection_rate": fairlearn.selection_rate,
            "tpr": fairlearn.true_positive_rate,
            "fpr": fairlearn.false_positive_rate,
            "precision": precision_score,
            "accuracy": accuracy_score,
        },
        y_true=log["y"],
        y_pred=log["d"],
        sensitive_features=log[["race", "sex"]],
    )
    for group in result.groups[5:]:
        for name, value in theirs.by_group.loc[tuple(group.by.values())].items():
            assert getattr(group, name).value == pytest.approx(value)
        rows = log[(log["race"] == group.by["race"]) & (log["sex"] == group.by["sex"])]
        assert group.auc.value == pytest.approx(roc_auc_score(rows["y"], rows["score"]), abs=1e-3)
        assert group.calibration_gap.value == pytest.approx((rows["y"] - rows["score"]).mean())
        assert group.scoring_rate.value == (rows["score"] > log["score"].median()).mean()
    gaps, differences = result.gaps[-1], theirs.difference()
    assert gaps.impact_ratio.value == pytest.approx(theirs.ratio()["selection_rate"])
    assert [gap.value for gap in (gaps.parity_difference, gaps.tpr_gap, gaps.fpr_gap)] == (
        pytest.approx(differences[["selection_rate", "tpr", "fpr"]].tolist())
    )


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_counted_rows_equal_repeated_rows_of_any_dtype(dtype):
    log = random_log(0).drop(columns="score")
    counted = log.value_counts().reset_index()
    assert audit(counted, ["race", "sex"], "d", 1, "y", 1, "count") == audit(
        log.astype({"race": dtype, "sex": dtype}), ["race", "sex"], "d", 1, "y", 1
    )


def test_a_group_under_two_percent_is_shown_but_is_not_the_reference():
    a, b, c = tallied(a=(300, 600), b=(152, 381), c=(19, 19)).groups
    assert (a.is_reference, c.small, c.impact_ratio.value) == (True, True, 2)
    assert b.impact_ratio.value == pytest.approx(152 / 381 / 0.5)
    assert tallied(a=(300, 600), b=(152, 380), c=(20, 20)).groups[2].is_reference


def test_unknown_values_are_counted_and_are_never_the_reference():
    log = pd.DataFrame({"g": ["a", "a", "b", "b", None, "?", "a"], "d": [1, 0, 1, 0, 1, 1, None]})
    result = audit(log, ["g"], "d", 1)
    assert (result.rows, result.unknown, result.undecided) == (6, {"g": 2}, 1)
    assert result.unknown_selection_rate["g"].value == 1
    assert [group.impact_ratio.value for group in result.groups] == [1, 1]


@pytest.mark.parametrize(
    ("groups", "verdict"),
    [
        ({"a": (3000, 10000), "b": (2800, 10000)}, Verdict.WITHIN),
        ({"a": (3000, 10000), "b": (2000, 10000)}, Verdict.OUTSIDE),
        ({"a": (3, 10), "b": (2, 10)}, Verdict.INCONCLUSIVE),
        ({"a": (3000, 10000), "b": (2400, 10000)}, Verdict.INCONCLUSIVE),
        ({"a": (3000, 10000)}, Verdict.INCONCLUSIVE),
        ({"a": (0, 10000), "b": (0, 10000)}, Verdict.INCONCLUSIVE),
        ({"a": (3000, 10000), "tiny": (1, 5)}, Verdict.INCONCLUSIVE),
        ({"a": (3000, 10000), "b": (2900, 10000), "tiny": (1, 5)}, Verdict.WITHIN),
        ({"a": (3000, 10000), "b": (2900, 10000), "tiny": (0, 60)}, Verdict.OUTSIDE),
    ],
)
def test_verdicts(groups, verdict):
    assert tallied(**groups).verdict is verdict


def test_the_people_needed_are_enough_for_a_verdict():
    needed = tallied(a=(60, 200), b=(28, 100)).checks[0].worst.people_needed

    def verdict(people):
        return tallied(
            a=(round(0.6 * people), 2 * people), b=(round(0.28 * people), people)
        ).verdict

    assert verdict(100 + needed) is Verdict.WITHIN
    assert verdict((100 + needed) // 4) is Verdict.INCONCLUSIVE


def test_with_no_favorable_decision_the_ratio_is_undefined_and_the_rest_is_not():
    group = tallied(a=(0, 50), b=(0, 50)).groups[0]
    assert (group.impact_ratio, group.below_four_fifths) == (None, None)
    assert (
        group.selection_rate.value == group.parity_difference.value == 0 < group.selection_rate.high
    )


def test_outcomes_of_the_accepted_alone_give_no_error_rates():
    log = random_log(0)
    log["y"] = log["y"].where(log["d"] | (log.index % 50 == 0))
    result = audit(log, ["sex"], "d", 1, "y", 1, score="score", tolerance=EVERY_GAP)
    for group in result.groups:
        assert (group.tpr, group.fpr, group.base_rate, group.accuracy, group.auc) == (None,) * 5
        assert group.outcomes_one_sided
        assert group.precision.value > 0.6
    assert result.checks[2].verdict is Verdict.INCONCLUSIVE
    assert "one kind of decision" in result.checks[2].reason


def test_repeat_applicants_add_no_evidence():
    log = random_log(0, 300).reset_index(names="person")
    once = audit(log, ["sex"], "d", 1)
    repeated = audit(pd.concat([log] * 20), ["sex"], "d", 1, person="person")
    assert repeated.rows == 6_000
    assert [g.impact_ratio for g in repeated.groups] == [g.impact_ratio for g in once.groups]


def test_a_gap_within_segments_is_found_where_the_whole_shows_none():
    cells = [("x", "a", 600), ("x", "b", 300), ("y", "a", 300), ("y", "b", 600)]
    rows = [(job, g, d, k if d else 1000 - k) for job, g, k in cells for d in (1, 0)]
    log = pd.DataFrame(rows, columns=["job", "g", "d", "n"])
    assert audit(log, ["g"], "d", 1, count="n").verdict is Verdict.WITHIN
    result = audit(log, ["g"], "d", 1, count="n", segment="job")
    assert result.verdict is Verdict.OUTSIDE
    assert [group.impact_ratio.value for group in result.segments] == [1, 0.5, 0.5, 1]


maybe = st.sampled_from([0, 1, None])
rows = st.tuples(st.sampled_from(["a", "b", None]), maybe, maybe, maybe, maybe, st.integers(0, 3))


@given(st.lists(rows, max_size=12))
def test_any_small_table_gives_plain_json_whose_intervals_hold_their_figures(rows):
    log = pd.DataFrame(rows, columns=["g", "h", "d", "y", "score", "person"])
    assume(log["d"].notna().all() or (log["d"] == 0).any())  # A column of ticks is refused.
    result = audit(
        log,
        ["g", "h"],
        "d",
        1,
        "y",
        1,
        score="score",
        person="person",
        segment="h",
        tolerance=EVERY_GAP,
    )

    def ordered(found):
        assert "low" not in found or found["low"] - 1e-9 <= found["value"] <= found["high"] + 1e-9
        return found

    text = json.dumps(result.to_dict(), allow_nan=False)
    assert json.loads(text, object_hook=ordered) == result.to_dict()
    assert TypeAdapter(Measurement).validate_json(text) == result
    assert result.verdict is not Verdict.WITHIN


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": ["rase"]}, "no column 'rase'; did you mean 'race'"),
        ({"groups": ["score"]}, "more than 200 distinct values"),
        ({"groups": []}, "at least one"),
        ({"decision": "race", "favorable": "Z"}, "'Z' is not in the column 'race'"),
        ({"decision": "race", "favorable": ["A", "Z"]}, "'Z' is not in the column 'race'"),
        ({"decision": None}, "name a decision column"),
        ({"outcome": "y"}, "which value of the column 'y'"),
        ({"count": "score"}, "whole numbers"),
        ({"score": "sex"}, "not numbers"),
        ({"bands": {"score": [0.5]}}, "not a group"),
        ({"tolerance": EVERY_GAP}, "needs an outcome"),
        ({"tolerance": Tolerance(individual_fairness=0.9)}, "needs features"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises(FairkeepError, match=message):
        audit(random_log(0), **{"groups": ["race"], "decision": "d", "favorable": 1} | change)


def test_too_many_intersections_are_refused():
    log = pd.DataFrame(np.random.default_rng(0).integers(150, size=(20_000, 2)), columns=["a", "b"])
    with pytest.raises(FairkeepError, match="more than 5,000 groups"):
        audit(log.assign(d=1), ["a", "b"], "d", 1)


def test_pending_beside_yes_and_no_is_left_out_but_a_lone_other_word_is_unfavorable():
    log = pd.DataFrame({"sex": "F", "hired": ["yes", "no", "pending", "yes"]})
    result = audit(log, ["sex"], "hired", "yes")
    assert (result.rows, result.selected, result.undecided) == (3, 2, 1)
    assert audit(log.replace("no", "pending"), ["sex"], "hired", "yes").rows == 4


def test_a_column_of_ticks_is_not_read_as_everyone_selected():
    log = pd.DataFrame({"sex": list("FFMM"), "hired": ["yes", None, "yes", "yes"]})
    with pytest.raises(FairkeepError, match="if empty means no"):
        audit(log, ["sex"], "hired", "yes")


def test_top_coded_ages_keep_their_band():
    log = pd.DataFrame({"age": ["22", "<25", "40+", ">74", "30+"], "hired": [1, 0, 1, 0, 1]})
    result = audit(log, ["age"], "hired", 1, bands={"age": [40]})
    assert ([group.n for group in result.groups], result.unknown) == ([2, 2], {"age": 1})
