import sqlite3
from contextlib import closing

import pytest
from ingest_support import loaded

from fairkeep.fairness.errors import FairkeepError

YOUNG, OLD = 'where = "age < 40"\n', 'where = "age >= 30"\n'


@pytest.mark.parametrize("without", [(), ("id",)])
def test_a_changed_condition_gives_what_a_fresh_store_would(new_project, make_log, without):
    log, project = make_log(120), new_project("", without)
    project.write("logs/a.csv", log[:40])
    project.write("logs/b.csv", log[40:60])
    project.ingest()
    for settings, end, wanted in (
        (YOUNG, 80, log.age < 40),
        (OLD, 100, log.age >= 30),
        ("", 120, log.age > 0),
    ):
        project.write("logs/b.csv", log[40:end])
        project.configure(settings, without)
        assert project.ingest().corrected == 0
        assert project.counts()["n"].sum() == len(project.decisions()) == wanted[:end].sum()


def test_it_stops_where_rows_cannot_be_read_again(new_project, make_log):
    log = make_log(120)
    project = loaded(new_project, log[:60], YOUNG)
    before = project.figures()
    project.write("logs/a.csv", make_log(start="2026-04-01", first_id=500))
    project.configure(OLD)
    with pytest.raises(FairkeepError, match=r"cannot be read again .* logs/a\.csv"):
        project.ingest()
    project.configure(YOUNG)
    assert project.figures() == before


def test_a_query_is_pulled_again(new_project, make_log, tmp_path, monkeypatch):
    log = make_log(120, days=30)
    with closing(sqlite3.connect(tmp_path / "a.db")) as con:
        log.to_sql("log", con)
    monkeypatch.setenv("DB", f"sqlite:///{tmp_path}/a.db")
    source = 'logs = { url_env = "DB", query = "SELECT * FROM log" }\n'
    project = new_project(source + YOUNG)
    project.ingest()
    project.configure(source + OLD)
    project.ingest()
    assert project.decisions()["id"].tolist() == log["id"][log.age >= 30].tolist()


def test_a_condition_that_no_row_meets_is_an_error(new_project, make_log):
    with pytest.raises(FairkeepError, match="no row meets where"):
        loaded(new_project, make_log(), "where = \"sex = 'Femael'\"")
