"""A condition keeps the same rows in every format and batching, and reads nothing else."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pandas as pd
import pytest

from fairkeep.fairness.errors import FairkeepError
from fairkeep.storage.ingest import feeds, sources
from fairkeep.storage.readers import read_frame, text

TYPED = pd.DataFrame(
    {
        "id": list("abcde"),
        "at": pd.to_datetime(
            ["2026-03-13", "2026-03-14", "2026-03-15", "2026-04-01", "2026-04-02"]
        ),
        "sex": "F",
        "hired": ["yes", "no", "yes", "no", "yes"],
        "Loan Purpose": [1, 1, None, 2, 10],
        "amount": [99, 1000, 100, None, 20],
        "rate": pd.array([0.7, 0.1, 0.7, 0.2, 0.3], "float32"),
        "region": ["EU", "eu", "NA", None, "01"],
        "test": [True, False, False, False, True],
    }
)
SPELT = TYPED.assign(
    **{"Loan Purpose": ["1", "1.0", "NA", " 2", "10"]},
    at=TYPED["at"].dt.strftime("%d/%m/%Y"),
    amount=["99", "$1,000.00", "100.00", "n/a", "20"],
    rate=["0.7", "10%", ".70", "0.2", "0.3"],
    test=["Yes", "N", "false", "0", "1"],
)
KEPT = {
    "loan_purpose = 1": "ab",
    "loan_purpose <> 1": "de",
    "loan_purpose IS NULL": "c",
    '"Loan Purpose" IN (2, 10) -- Refinancing': "de",
    "amount > 99.5": "bc",
    "amount BETWEEN 20 AND 99 OR loan_purpose = 2": "ade",
    "coalesce(amount, 0) < 50": "de",
    "amount > 60 * loan_purpose": "ab",
    "amount::DOUBLE > loan_purpose": "abe",
    "rate = 0.7": "ac",
    "region = 'EU'": "ab",
    "region IN ('NA', '1')": "c",
    "region = 1 OR region LIKE 'E%'": "abe",
    "length(trim(region)) = 2 AND NOT test": "b",
    "test = false": "bcd",
    "\"at\" >= '2026-03-15'": "cde",
    'month("at") = 4': "de",
}


@pytest.fixture(scope="module")
def files(new_project):
    project = new_project()
    return [
        project.write(f"{name}.{ending}", frame)
        for name, frame in (("typed", TYPED), ("spelt", SPELT))
        for ending in ("csv", "parquet", "jsonl")
        if (name, ending) != ("typed", "jsonl")  # pandas writes a float32 with false digits.
    ]


@pytest.mark.parametrize("block_bytes", [170, 1 << 20])
@pytest.mark.parametrize("where", KEPT)
def test_every_format_and_batching_keeps_the_same_rows(files, monkeypatch, where, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    for path in files:
        frame = read_frame(path, ["id"], where=where)
        assert (list(frame), "".join(frame.id)) == (["id"], KEPT[where]), path.name


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("amount >", "not a valid condition"),
        ("amout > 1", "no column 'amout'; did you mean 'amount'"),
        ("amount > loan_purpose", "no stated type"),
        ("amount > 1e9", "none of its rows meets where"),
        ("true", "names no column"),
        ("amount > 1; SELECT 1", "one condition"),
        ("amount > 1 UNION SELECT 1", "one condition"),
        ("amount > 1 LIMIT 1", "one condition"),
        ("id IN (FROM read_csv('typed.csv'))", "cannot use subquery"),
        ("amount > random()", "cannot use random"),
        ("lower(region)::INTEGER = 1", "cannot be computed for some row"),
    ],
)
def test_a_bad_condition_is_named_without_a_cell(files, where, message):
    with pytest.raises(FairkeepError, match=message) as raised:
        read_frame(files[0], ["id"], where=where)
    assert "eu" not in str(raised.value).rpartition(": ")[2].lower()


@pytest.fixture
def set_where(monkeypatch):
    def set_to(where):
        def filtered(monitor):
            log, *others = feeds.feeds_of(monitor)
            return [replace(log, plan=replace(log.plan, where=where)), *others]

        monkeypatch.setattr(sources, "feeds_of", filtered)

    return set_to


@pytest.mark.parametrize("source", ["csv", "parquet", "sql"])
def test_other_rows_are_not_stored_or_quarantined(new_project, set_where, monkeypatch, source):
    log = SPELT.assign(hired=["yes", "no", "Smith", "", "no"], at=[*SPELT["at"][:4], "never"])
    monkeypatch.setenv("TEST_DB", "sqlite:///log.sqlite")
    query = 'logs = { url_env = "TEST_DB", query = "SELECT * FROM log" }'
    project = new_project(query if source == "sql" else "")
    if source == "sql":
        with closing(sqlite3.connect(project.root / "log.sqlite")) as con:
            log.to_sql("log", con)
    else:
        project.write(f"logs/a.{source}", log)
    set_where("loan_purpose = 1")
    done = project.ingest()
    assert (done.added, done.quarantined, done.left_out, done.refused) == (2, 0, 0, ())
    assert project.decisions().id.tolist() == ["a", "b"]


def test_a_changed_condition_reads_the_files_again(new_project, set_where):
    project = new_project()
    project.write("logs/a.csv", SPELT)
    for where in ("loan_purpose = 1", "loan_purpose <> 1"):
        set_where(where)
        project.ingest()
        assert "".join(project.decisions().id) == KEPT[where]
        assert project.counts().n.sum() == 2
