import csv
import hashlib
import json
import pickle
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from repair_support import crowd, logged
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from fairkeep.fairness.errors import FairkeepError
from fairkeep.fairness.mitigations.learners import TeamLearner
from fairkeep.fairness.policy.parameters import Threshold, Weight
from fairkeep.fairness.policy.policy import Policy
from fairkeep.fairness.repair.proposal import Rules
from fairkeep.fairness.repair.repairing import repair
from fairkeep.storage.policies import load_policy, save_policy, set_current, verify_policy

PEOPLE = crowd(rows=2000)
BANDED = Policy(
    method="thresholds",
    strength=1,
    score_column="decile",
    low_is_favorable=True,
    bands={"age": (25, 40)},
    thresholds=(
        Threshold({"sex": "Female", "age": "under 25"}, 5, 6, 0.5),
        Threshold({"sex": "Male", "age": "40 and over"}, 3),
        Threshold({}, 4),
    ),
)


@pytest.fixture(scope="module")
def reweighed():
    return repair(logged(), Rules()).policy


def team_policy(estimator):
    rows = logged(1500)
    features = rows.features.assign(job=np.resize(["Cook", "Pilot", None], 1500))
    features.loc[::7, "test"] = np.nan
    model = TeamLearner(estimator, features, None).fit(rows.outcome.astype(int), np.ones(1500))
    return Policy(method="x", strength=1, model=model, thresholds=(Threshold({}, 0.5),)), features


def test_a_loaded_policy_decides_alike_in_any_batch(reweighed, tmp_path):
    folder, sha256 = save_policy(reweighed, tmp_path)
    loaded = load_policy(folder)
    assert loaded == reweighed
    assert loaded.version == sha256[:12]
    assert [loaded.score(PEOPLE[n : n + 1])[0] for n in range(50)] == list(
        loaded.score(PEOPLE)[:50]
    )
    assert loaded.decide(PEOPLE[:0]).tolist() == []
    assert save_policy(loaded, tmp_path) == (folder, sha256)
    assert list(tmp_path.iterdir()) == [folder]
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir()))


@pytest.mark.parametrize("name", ["policy.json", "weights.csv", "SHA256SUMS", "extra.txt"])
def test_any_altered_file_is_found(reweighed, tmp_path, name):
    folder, sha256 = save_policy(reweighed, tmp_path)
    with (folder / name).open("a") as file:
        file.write(" ")
    with pytest.raises(FairkeepError, match=name):
        verify_policy(folder, sha256)
    if name != "extra.txt":
        with pytest.raises(FairkeepError, match=name):
            load_policy(folder)


def test_a_swapped_policy_is_refused_where_the_hash_is_known(reweighed, tmp_path):
    sha256 = save_policy(reweighed, tmp_path)[1]
    copy = shutil.copytree(save_policy(BANDED, tmp_path)[0], tmp_path / "deployed")
    assert load_policy(copy) == BANDED
    with pytest.raises(FairkeepError, match="expected hash"):
        load_policy(copy, sha256=sha256)


def test_the_parent_folder_serves_only_the_approved_policy(tmp_path):
    sha256 = save_policy(BANDED, tmp_path)[1]
    for pointed in (None, sha256, None):
        set_current(tmp_path, pointed)
        if pointed:
            assert load_policy(tmp_path).sha256 == sha256
        else:
            with pytest.raises(FairkeepError, match="no approved policy"):
                load_policy(tmp_path)
    (tmp_path / "current.json").write_text("[]")
    with pytest.raises(FairkeepError, match="damaged"):
        load_policy(tmp_path)


def test_raw_columns_are_read_with_the_monitors_spellings_and_bands():
    frame = pd.DataFrame(
        {
            "ID": range(5),
            " Sex": ["female ", "MALE", None, "other", "male"],
            "age": ["24", "40", "20", "30", "n/a"],
            "decile": [5, 4, 4, 4, 5],
        },
        index=[9, 9, 3, 2, 1],
    )
    assert BANDED.decide(frame).tolist() == [True, False, True, True, False]
    with pytest.raises(FairkeepError, match="no column 'age'"):
        BANDED.decide(frame.drop(columns="age"))
    with pytest.raises(FairkeepError, match="score is missing in 5 rows"):
        BANDED.decide(frame.assign(decile=np.nan))


def test_the_documented_format_reproduces_the_test_vectors(tmp_path):
    folder = save_policy(BANDED, tmp_path)[0]
    policy, vectors = (
        json.loads((folder / f).read_text()) for f in ("policy.json", "vectors.json")
    )

    def decide(row):
        age = row["age"] and ("under 25" if row["age"] < 25 else "40 and over")
        own = [
            rule for rule in policy["thresholds"] if rule["by"] == {"sex": row["sex"], "age": age}
        ]
        rule = (own or policy["thresholds"])[-1]
        lot = int(hashlib.sha256(row["id"].encode()).hexdigest()[:12], 16) / 2**48
        return row["decile"] <= rule["score"] or (
            lot < rule["chance"] and row["decile"] <= rule["draw_from"]
        )

    assert [decide(vector["row"]) for vector in vectors] == [v["selected"] for v in vectors]
    assert {vector["selected"] for vector in vectors if vector["row"]["decile"] == 6} == {
        True,
        False,
    }


def test_exported_weights_stay_text_in_a_spreadsheet(tmp_path):
    weights = (Weight({"race": "=1+1"}, True, 1.5, 1.5), Weight({}, False, 0.5, 0.5))
    folder = save_policy(replace(BANDED, weights=weights), tmp_path)[0]
    assert list(csv.reader((folder / "weights.csv").read_text().splitlines())) == [
        ["race", "favorable", "weight"],
        ["'=1+1", "True", "1.5"],
        ["", "False", "0.5"],
    ]


@pytest.mark.parametrize(
    "classifier",
    [LogisticRegression(), HistGradientBoostingClassifier(max_iter=5), RandomForestClassifier(3)],
)
def test_a_teams_pipeline_round_trips_with_the_same_hash_each_time(classifier, tmp_path):
    columns = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include=np.number)),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["job"]),
    )
    policy, features = team_policy(make_pipeline(columns, classifier))
    folder, sha256 = save_policy(policy, tmp_path)
    from_a_worker = pickle.loads(pickle.dumps(team_policy(make_pipeline(columns, classifier))[0]))
    assert save_policy(from_a_worker, tmp_path)[1] == sha256
    respelt = features.assign(job=features["job"].str.upper())
    assert (load_policy(folder).score(respelt) == policy.score(features)).all()


def test_a_foreign_type_loads_only_when_it_is_trusted(tmp_path):
    numbers = make_column_transformer((FunctionTransformer(np.nan_to_num), ["test"]))
    folder, sha256 = save_policy(
        team_policy(make_pipeline(numbers, LogisticRegression()))[0], tmp_path
    )
    with pytest.raises(FairkeepError, match=r"trusted=\['numpy.nan_to_num'\]"):
        load_policy(folder)
    assert load_policy(folder, trusted=["numpy.nan_to_num"]) == load_policy(folder, sha256=sha256)


def test_an_estimator_that_could_not_be_loaded_again_is_not_saved(tmp_path):
    numbers = make_column_transformer((FunctionTransformer(lambda x: x.fillna(0)), ["test"]))
    with pytest.raises(FairkeepError, match="imported by name"):
        save_policy(team_policy(make_pipeline(numbers, LogisticRegression()))[0], tmp_path)


def test_serving_imports_none_of_the_pipeline(reweighed, tmp_path):
    script = (
        "import sys, pandas; from fairkeep.storage.policies import load_policy;"
        "load_policy(sys.argv[1]).decide(pandas.DataFrame({'test': [1], 'zip_index': [0]}));"
        "print(*{'prefect', 'evidently', 'duckdb', 'sklearn', 'scipy'} & set(sys.modules))"
    )
    folder = save_policy(reweighed, tmp_path)[0]
    assert subprocess.check_output([sys.executable, "-c", script, folder]).strip() == b""


def test_the_manuals_vectors_are_what_its_example_policy_decides():
    page = (Path(__file__).parents[2] / "docs" / "serving.md").read_text()
    rules = json.loads(re.search(r"```json\n(.*?)```", page, re.S)[1])["thresholds"]
    policy = Policy(
        method="thresholds", strength=1, thresholds=tuple(Threshold(**r) for r in rules)
    )
    found = re.findall(r"\| (a-\d+) \| (\w) \| ([\d.]+) \| [\d.]+ \| (yes|no) \|", page)
    rows = pd.DataFrame(found, columns=["id", "group", "score", "selected"])
    assert len(rows) == 5
    assert (policy.decide(rows) == (rows["selected"] == "yes")).all()


def test_a_served_policy_reads_numbers_as_ingest_does_and_float32_as_it_is_written():
    policy = Policy(method="x", strength=0, thresholds=(Threshold({}, 0.7),), score_column="s")
    spelt = pd.DataFrame({"s": ["$1,234.50", "70%", "69%", "(3)"]})
    assert policy.score(spelt).tolist() == [1234.5, 0.7, 0.69, -3]
    narrow = pd.DataFrame({"s": np.float32([0.7, 0.6])})
    assert policy.decide(narrow).tolist() == [True, False]


def test_a_groups_other_name_gets_its_threshold():
    rules = (Threshold({"sex": "Female"}, 0.4), Threshold({}, 0.6))
    policy = Policy(method="x", strength=0, thresholds=rules, score_column="s")
    applicants = pd.DataFrame({"sex": ["F", "woman", "M"], "s": 0.5})
    assert policy.decide(applicants).tolist() == [True, True, False]
