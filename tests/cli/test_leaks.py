"""No cell of a row reaches an alert, a log, the ledger or a published file."""

import json
import zipfile
from datetime import date, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairkeep.storage.policies import load_policy
from support import MONITOR, Receiver

MARK = "qzxv"
COLUMNS = ["id", "t", "g", "d", "job", "y"]


def published(folder=Path(".fairkeep")):
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".duckdb"]
    zips = [zipfile.ZipFile(path) for path in files if path.suffix == ".skops"]
    inside = [each.read(name) for each in zips for name in each.namelist()]
    return b"".join([*map(Path.read_bytes, files), *inside]).decode(errors="replace")


def misdelivered(log, kind, column, random):
    """The log, with a mark in each row's id and name, spoilt in one of the ways that files are."""
    letters = ["".join(random.choices("abcdefgh", k=8)) for _ in range(len(log))]
    log = log.assign(id=MARK + log.id, name=[f"{MARK} {each}" for each in letters])
    some = log.index < random.choice([1, 4, 8])
    match kind:
        case "no header":
            return log.to_csv(index=False, header=False)
        case "swapped":
            return log.assign(**{column: log.name, "name": log[column]})
        case "a few cells swapped":
            return log.assign(**{column: log[column].mask(some, log.name)})
        case "one person's name throughout":
            return log.assign(**{random.choice(["t", "d"]): log.name[0]})
        case "shifted":
            return log[["name", *COLUMNS]].set_axis([*COLUMNS, "name"], axis=1)
        case "names as keys":
            return json.dumps(log.set_index("name").to_dict("index"), indent=1)
        case "transposed":
            return log.set_index("name").T.to_csv()
        case _:
            return log.to_csv(index=False).replace(",no,", ',"no,', 3)


KINDS = ["no header", "swapped", "a few cells swapped", "one person's name throughout"]
KINDS += ["shifted", "names as keys", "transposed", "stray quotes"]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=5)
@given(
    st.sampled_from(COLUMNS[1:]),
    st.sampled_from([3, 30, 400]),
    st.booleans(),
    st.randoms(use_true_random=True),
)
def test_no_marker_in_a_misdelivered_file_reaches_any_output(
    new_team, kind, column, rows, first, random
):
    with pytest.MonkeyPatch.context() as patch, Receiver() as receiver:
        patch.setenv("FAIRKEEP_WEBHOOK", receiver.url)
        team = new_team(patch)
        team.configure(segment='"job"', outcome='{ column = "y", favorable = "good" }')

        def log(day, n):
            return team.log([day], n).assign(job="clerk", y=np.resize(["good", "bad"], n))

        if not first:
            team.put("a.csv", log(0, 400))
            team.run(0)
        team.put("b.csv", misdelivered(log(1, rows), kind, column, random))
        for command in (
            ["run", "--as-of", team.date(1)],
            ["status", "--groups"],
            ["report", "m", "--audit-pack"],
        ):
            team.call(*command)
        outputs = [team.printed, str(receiver.accepted), published(), published(Path("m-files"))]
        assert team.ledger()
        assert [text for text in outputs if MARK in text.lower()] == []


def test_swapped_columns_do_not_use_up_the_limit_on_groups(team):
    for day in range(15):
        log = team.log([day])
        log.loc[:14, "g"] = [f"Name {day} {n}" for n in range(15)]
        team.put(f"{day}.csv", log)
    assert team.run(14)["measurement"]["unknown"] == {"g": 225}


def test_an_expired_persons_score_and_name_leave_the_counts(team):
    team.first_day = date.today() - timedelta(60)
    log = team.log(60, 30).assign(s=team.rng.random(1800).round(9))
    log.loc[0, "g"] = MARK
    team.put("a.csv", log)
    team.configure(score='"s"', retention_days=30)
    assert team.run()["rows"] == 1800
    with duckdb.connect(".fairkeep/m.duckdb", read_only=True) as con:
        kept = con.sql("FROM histogram").df()
        assert MARK not in str(con.sql("FROM counts, basis").fetchall())
    assert not log.s[:900].isin([*kept.score, *kept.score_bin]).any()
    assert np.average(kept.score, weights=kept.n) == pytest.approx(log.s.mean(), abs=1e-3)


def test_a_lone_persons_score_is_not_published_as_a_mean(team):
    log = team.log(1).assign(s=0.5)
    log.loc[0, ["g", "s"]] = ["C", 0.87654321]
    team.put("a.csv", log)
    team.configure(score='"s"')
    team.run(0)
    assert (team.sizes()["C"], "876543" in published()) == (1, False)


MODEL = """
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

words, levels = (TfidfVectorizer(ngram_range=(1, 2)), "note"), (OneHotEncoder(), ["note"])
columns = make_column_transformer({}, remainder="passthrough")
pipeline = make_pipeline(columns, LogisticRegression())
"""


@pytest.mark.parametrize("encoder", ["words", "levels"])
def test_a_teams_pipeline_exports_no_applicants_name(employer, encoder):
    def noted(log):
        named = "referred by " + MARK + log["applicant_id"].str.replace("-", "")
        return log.assign(note=named.where(log.index % 40 == 0, "walked in"))

    (employer.folder / f"{encoder}_model.py").write_text(MODEL.format(encoder))
    monitor = MONITOR.replace('"zip_index"', '"zip_index", "note"')
    employer.configure(f'estimator = "{encoder}_model:pipeline"', monitor=monitor)
    employer.work(7, edit=noted)
    employer.work(10, n=4000, edit=noted, test_drop=0.35)
    assert [change.state for change in employer.night().changes] == ["proposed"]
    exported = published(employer.monitor.policies)
    assert ("walked" in exported, MARK in exported) == (True, False)

    [folder] = employer.monitor.policies.iterdir()
    applicants = pd.DataFrame({"test": [3.0, -3.0], "zip_index": 0.0, "note": "a friend of mine"})
    assert load_policy(folder).decide(applicants).tolist() == [True, False]
