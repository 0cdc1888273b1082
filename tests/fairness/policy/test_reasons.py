import sys
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from estimator_support import applicants, encoded, policy_of
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from scipy.special import logit

from fairkeep.fairness.errors import FairkeepError
from fairkeep.fairness.mitigations.learners import ScorecardLearner, TeamLearner
from fairkeep.fairness.policy.contributions import _made_up, _shapley_values
from fairkeep.fairness.policy.parameters import Threshold
from fairkeep.fairness.policy.policy import GroupModel, Policy
from fairkeep.fairness.policy.reasons import Reason
from fairkeep.fairness.policy.references import with_references
from fairkeep.storage.policies import load_policy, save_policy

FEATURES, LABELS = applicants(2000)
FRESH = applicants(200, seed=1)[0]
SCORECARD = with_references(ScorecardLearner(FEATURES, LABELS, None).fit(LABELS), FEATURES, None)
FLAWED = pd.DataFrame(
    {"income": [-2, 0.3, 0], "debt": [0, 2, 0], "noise": 2.0, "job": ["Nurse", "Nurse", "Cook"]}
)


def team(estimator, **options):
    return with_references(
        TeamLearner(estimator, FEATURES, None).fit(LABELS, **options), FEATURES, None
    )


def named(reasons):
    return [[reason.column for reason in row] for row in reasons]


def test_a_scorecards_points_are_the_gap_to_the_applicants_who_just_pass():
    logits = logit(SCORECARD.score(FEATURES))
    bands = np.argsort(logits).reshape(20, 100)
    passing = FEATURES.iloc[next(band for band in bands if logits[band].mean() >= logit(0.7))]
    person = FLAWED[2:]
    [reasons] = policy_of(SCORECARD, 0.7).reasons(person)
    assert len(reasons) >= 2
    for reason in reasons:
        swapped = passing.assign(**{reason.column: person[reason.column].item()})
        lost = logit(SCORECARD.score(passing)) - logit(SCORECARD.score(swapped))
        assert reason.points == pytest.approx(lost.mean(), abs=1e-5)


@given(st.floats(0.05, 0.93), st.integers(1, 4))
def test_every_declined_row_and_no_other_gets_features_costliest_first(limit, most):
    policy = policy_of(SCORECARD, limit)
    for selected, reasons in zip(policy.decide(FRESH), policy.reasons(FRESH, most), strict=True):
        assert (len(reasons) == 0) if selected else (1 <= len(reasons) <= most)
        points = [reason.points for reason in reasons]
        assert points == sorted(points, reverse=True)
        assert all(reason.kind == "feature" and reason.points > 0 for reason in reasons)


@pytest.mark.parametrize(
    "estimator", [None, encoded(), LGBMClassifier(n_estimators=40, num_leaves=6, n_jobs=1)]
)
def test_the_known_flaw_comes_first_in_any_batch_and_after_saving(estimator, tmp_path):
    policy = policy_of(SCORECARD if estimator is None else team(estimator))
    loaded = load_policy(save_policy(policy, tmp_path)[0])
    np.random.seed(3)
    together = loaded.reasons(pd.concat([FLAWED, FRESH]))
    assert np.random.random() == np.random.RandomState(3).random()
    assert [row[0] for row in named(together[:3])] == ["income", "debt", "job"]
    [alone] = policy.reasons(FLAWED[1:2])
    assert [r.points for r in alone] == pytest.approx([r.points for r in together[1]])
    assert policy.reasons(FLAWED[:0]) == []


def test_shap_values_agree_with_the_definition_through_a_projection():
    erase = (FEATURES[["income"]] + FEATURES[["noise"]].to_numpy() > 0).to_numpy(float)
    model = team(LGBMClassifier(n_estimators=20, max_depth=1, n_jobs=1), erase=erase)
    passing, person = _made_up(model, model.references[12]), FLAWED[:1]

    def worth(names):
        return logit(model.score(passing.assign(**person[list(names)].iloc[0]))).mean()

    orders = list(permutations(model.columns))
    exact = [
        np.mean([worth(o[: o.index(name) + 1]) - worth(o[: o.index(name)]) for o in orders])
        for name in model.columns
    ]
    assert abs(exact[2]) > 0.05  # The projection has made the noise count.
    assert _shapley_values(model, model.values(person), passing)[0] == pytest.approx(
        exact, abs=0.05
    )


def test_a_dropped_feature_is_never_a_reason():
    policy = policy_of(team(encoded(), without=["debt", "job"]))
    reasons = named(policy.reasons(FRESH.drop(columns=["debt", "job"])))
    assert {name for row in reasons for name in row} == {"income", "noise"}


def test_a_groups_threshold_and_a_lost_lot_are_named_as_what_they_are():
    rules = (
        Threshold({"sex": "Female", "age": "under 40"}, 3),
        Threshold({"sex": "Male", "age": "under 40"}, 5),
        Threshold({"sex": "Male", "age": "40 and over"}, 5, 6, 1e-9),
        Threshold({}, 4),
    )
    policy = Policy(
        method="x",
        strength=1,
        thresholds=rules,
        score_column="decile",
        low_is_favorable=True,
        bands={"age": (40,)},
    )
    people = pd.DataFrame(
        [("F", 30, 5), ("F", 30, 9), ("M", 50, 6), ("M", 30, 5), (None, 30, 5)],
        columns=["sex", "age", "decile"],
    ).assign(id=range(5))
    sex, lot, score = Reason("group", "sex"), Reason("lot", "id"), Reason("score", "decile")
    assert policy.reasons(people) == [(sex, score), (score,), (lot, score), (), (sex, score)]


def test_each_group_is_explained_by_its_own_model():
    learner = ScorecardLearner(FEATURES, LABELS, None)
    women, men = (
        with_references(learner.fit(LABELS, without=[name, "noise", "job"]), FEATURES, None)
        for name in ("income", "debt")
    )
    policy = policy_of(men, group_models=(GroupModel({"sex": "Female"}, women),))
    people = pd.DataFrame({"sex": ["F", "M", "F"], "income": [-2, -2, 2], "debt": 2})
    reasons = policy.reasons(people)
    assert named(reasons) == [["debt"], ["income"], ["sex", "debt"]]
    assert reasons[2][0].kind == "group"


def test_a_policy_with_no_summary_takes_a_reference():
    old = policy_of(replace(SCORECARD, references=()))
    with pytest.raises(FairkeepError, match="reference=recent"):
        old.reasons(FLAWED)
    with pytest.raises(FairkeepError, match="needs 100 rows"):
        old.reasons(FLAWED, reference=FLAWED)
    assert old.reasons(FRESH, reference=FEATURES) == policy_of(SCORECARD).reasons(FRESH)


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    assert policy_of(SCORECARD).reasons(FLAWED)[0]
    with pytest.raises(FairkeepError, match=r"fairkeep\[reasons\]"):
        policy_of(team(encoded())).reasons(FLAWED)


def test_the_summary_holds_no_value_that_few_people_share():
    held = {value for band in team(encoded()).references for column in band for value in column}
    assert held & {*FEATURES["income"], "Zookeeper at Elmwood"} == set()
    assert {"Cook", "Pilot"} <= held
