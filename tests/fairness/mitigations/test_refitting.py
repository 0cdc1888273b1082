from zipfile import ZipFile

import numpy as np
import pytest
from estimator_support import applicants, encoded, policy_of
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from fairkeep.fairness.errors import FairkeepError
from fairkeep.fairness.mitigations.learners import TeamLearner
from fairkeep.storage.policies import load_policy, save_policy

FEATURES, LABELS = applicants()
FRESH = applicants(400, seed=1)[0]
# These reverse the order of cooks and pilots, which no calibration alone could do.
REVERSING = np.where(FEATURES["job"] == np.where(LABELS, "Cook", "Pilot"), 20.0, 1.0)


def light():
    return LGBMClassifier(n_estimators=15, n_jobs=1)


def searched():
    return GridSearchCV(encoded(), {"logisticregression__C": [0.1, 1]}, scoring="roc_auc", cv=2)


ESTIMATORS = {
    "lightgbm": light(),
    "xgboost": XGBClassifier(n_estimators=10),
    "histogram": HistGradientBoostingClassifier(max_iter=15),
    "selects categories": encoded(text="category"),
    "target encoder": make_pipeline(
        make_column_transformer((TargetEncoder(), ["job"]), remainder="passthrough"), light()
    ),
    "calibrated": CalibratedClassifierCV(encoded(), cv=StratifiedKFold(2, shuffle=True)),
    "search": searched(),
    "calibrated search": CalibratedClassifierCV(searched(), cv=2),
    "voting": VotingClassifier([("a", encoded(text="category")), ("b", light())], voting="soft"),
    "stacking": StackingClassifier([("a", encoded()), ("b", encoded(light()))], cv=2),
}


class Deaf(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y)


class Hoarding(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        self.total_ = np.sum(sample_weight)
        return super().fit(X, y)


def cooks_lead(model):
    return (model.score(FRESH.assign(job="Cook")) - model.score(FRESH.assign(job="Pilot"))).mean()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_teams_estimator_takes_the_weights_and_loads_for_serving(name, tmp_path, capfd):
    before = repr(ESTIMATORS[name])
    learner = TeamLearner(ESTIMATORS[name], FEATURES, None)
    policy = policy_of(learner.fit(LABELS, REVERSING))
    assert cooks_lead(learner.fit(LABELS)) < -0.1 < 0.1 < cooks_lead(policy.model)

    folder, sha256 = save_policy(policy, tmp_path)
    assert save_policy(policy_of(learner.fit(LABELS, REVERSING)), tmp_path)[1] == sha256
    loaded, scores = load_policy(folder), policy.score(FRESH)
    assert (loaded.score(FRESH.assign(job=FRESH["job"].str.upper())) == scores).all()
    assert [loaded.score(FRESH[n : n + 1])[0] for n in range(5)] == pytest.approx(scores[:5])
    assert np.isfinite(loaded.score(FRESH.assign(job="Astronaut"))).all()

    model = ZipFile(next(folder.glob("*.skops")))
    stored = [(folder / "policy.json").read_bytes(), *map(model.read, model.namelist())]
    assert not any(b"Zookeeper" in content for content in stored)
    assert (repr(ESTIMATORS[name]), capfd.readouterr()) == (before, ("", ""))


def test_a_weight_in_a_calibrated_pipeline_equals_a_repeated_row():
    repeats = 1 + 2 * (REVERSING > 1)
    rows, half = np.repeat(np.arange(len(LABELS)), repeats), np.arange(len(LABELS)) % 2 == 0
    frame = FEATURES[["income", "job"]].assign(job=FEATURES["job"].mask(FEATURES.index == 2))

    def calibrated(first):
        folds = [(np.flatnonzero(first), np.flatnonzero(~first))]
        return CalibratedClassifierCV(encoded(LogisticRegression(tol=1e-8)), cv=folds)

    weighted = TeamLearner(calibrated(half), frame, None).fit(LABELS, repeats.astype(float))
    repeated = calibrated(half[rows]).fit(frame.iloc[rows], LABELS[rows])
    assert weighted.score(frame) == pytest.approx(repeated.predict_proba(frame)[:, 1], abs=1e-4)


@pytest.mark.parametrize(
    ("estimator", "said"),
    [
        (encoded(Deaf()), "Deaf ignores sample_weight"),
        (encoded(Hoarding()), "Pipeline ignores sample_weight"),
        (CalibratedClassifierCV(encoded(Deaf()), cv=2), "Deaf ignores"),
        (encoded(VotingClassifier([("a", Deaf()), ("b", light())], voting="soft")), "Deaf ignores"),
        (CalibratedClassifierCV(encoded(KNeighborsClassifier())), "KNeighborsClassifier takes no"),
        (CalibratedClassifierCV(FrozenEstimator(encoded().fit(FEATURES, LABELS))), "resampling"),
    ],
)
def test_an_estimator_that_ignores_weights_is_refused(estimator, said):
    with pytest.raises(FairkeepError, match=said):
        TeamLearner(estimator, FEATURES, None).fit(LABELS, REVERSING)


def test_a_tree_that_fits_its_rows_under_any_weights_is_not_refused():
    model = TeamLearner(encoded(DecisionTreeClassifier()), FEATURES, None).fit(LABELS, REVERSING)
    assert ((model.score(FEATURES) > 0.5) == LABELS).all()


def test_boosting_refits_without_a_text_feature_and_with_projected_numbers():
    learner = TeamLearner(light(), FEATURES, None)
    model = learner.fit(LABELS, without=["job"], erase=(FEATURES[["noise"]] > 0).to_numpy(float))
    assert np.corrcoef(model.score(FRESH.drop(columns="job")), FRESH["income"])[0, 1] > 0.5


def only(columns, *steps):
    return make_pipeline(make_column_transformer(("passthrough", columns)), *steps)


class Quoting(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        raise RuntimeError(f"bad row {X.iloc[2].tolist()}")


@pytest.mark.parametrize(
    ("estimator", "said"),
    [
        (encoded(LogisticRegression(C=-1)), "The 'C' parameter of LogisticRegression must be"),
        (only(["job"], LogisticRegression()), "could not convert string to float: '…'"),
        (GridSearchCV(only(["debt"], LogisticRegression()), {}), "Input X contains NaN"),
        (only(["job"], OneHotEncoder(categories=[["x"]]), LogisticRegression()), "unknown categ"),
        (only(["salary"], LogisticRegression()), "column"),
        (XGBClassifier(early_stopping_rounds=5), "Must have at least # validation dataset"),
        (Quoting(), "RuntimeError: bad row"),
        ("a string", "Cannot clone object"),
    ],
)
def test_the_estimators_own_message_is_given_without_any_row(estimator, said):
    with pytest.raises(FairkeepError) as refusal:
        TeamLearner(estimator, FEATURES, None).fit(LABELS, REVERSING)
    message = str(refusal.value)
    assert said in message
    values = ["Zookeeper", "Elmwood", "Cook", "Pilot", str(FEATURES["income"][2])[3:7]]
    assert [value for value in values if value in message] == []


def test_a_pipeline_that_selects_strings_too_still_gets_strings():
    model = TeamLearner(encoded(text=["str", "category"]), FEATURES, None).fit(LABELS)
    assert model.prepare(FRESH)["job"].dtype == "str"
