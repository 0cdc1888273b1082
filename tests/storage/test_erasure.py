from datetime import date

import pandas as pd
import pytest

from fairkeep.storage import store
from fairkeep.storage.store import open_store

FEEDS = """
person = "who"
features = ["town"]
outcome = { column = "good", favorable = "yes", source = "outcomes" }
attributes = { source = "people", key = "person" }
"""
SECRETS = [b"QZX-decision", b"QZX-person", b"QZX-town", b"QZX-sex"]


def deliver(project, log, name):
    project.write(f"logs/{name}.csv", log.drop(columns=["sex", "good"]))
    project.write(f"outcomes/{name}.csv", log[["id", "good"]])
    project.write(f"people/{name}.csv", log[["who", "sex"]].sort_values(["who", "sex"]))
    return project.ingest(date(2026, 3, 10))


@pytest.fixture
def marked(new_project, make_log, monkeypatch):
    """A store in which one person's values can be found, since DuckDB is told not to compress."""
    connect = store.duckdb.connect
    plain = {"force_compression": "uncompressed"}
    monkeypatch.setattr(store.duckdb, "connect", lambda config: connect(config=config | plain))
    log = make_log(8).assign(town="Leeds", who=lambda log: "p" + log.id)
    log.loc[0, ["id", "who", "town", "sex"]] = [secret.decode() for secret in SECRETS]
    project = new_project(FEEDS)
    deliver(project, log, "a")
    with open_store(project.monitor) as con:
        con.execute("INSERT INTO ledger VALUES (1, 'entry', 'hash'), (2, 'next', 'hash')")
    assert all(secret in project.stored_bytes() for secret in SECRETS)
    return project, log


def traces(project):
    return [secret for secret in SECRETS if secret in project.stored_bytes()]


@pytest.mark.parametrize("who", [{"person": " QZX-person"}, {"id": "QZX-decision"}])
def test_forgetting_leaves_no_byte_and_keeps_the_rows_out(new_project, marked, who):
    project, log = marked
    assert project.forget(**who) == 3
    assert traces(project) == []
    assert deliver(project, log[::-1], "again").left_out >= 2
    assert traces(project) == []
    clean = new_project(FEEDS)
    deliver(clean, log[1:], "a")
    assert project.figures() == clean.figures()
    with open_store(project.monitor) as con:
        assert con.execute("SELECT entry FROM ledger").fetchall() == [("entry",), ("next",)]


def test_a_forgotten_persons_later_decisions_stay_out_of_every_feed(marked):
    project, log = marked
    project.forget(person="QZX-person")
    assert deliver(project, log[:1].assign(id="QZX-decision-2"), "later").left_out == 3
    assert traces(project) == []


def test_an_erasure_that_was_cut_short_is_finished_by_the_next_run(marked, monkeypatch):
    def stop(*args, **options):
        raise KeyboardInterrupt

    project, _ = marked
    with monkeypatch.context() as patch:
        patch.setattr(store.Path, "replace", stop)
        with pytest.raises(KeyboardInterrupt):
            project.forget(person="QZX-person")
    project.ingest()
    assert (traces(project), project.health().rows) == ([], 7)


def test_retention_erases_rows_and_keeps_their_counts(marked):
    project, log = marked
    log = log.assign(sex=log.sex.replace("QZX-sex", "Male"))
    deliver(project, log, "b")
    counts = project.figures()[0]
    project.configure(FEEDS + "retention_days = 30")
    old = log["at"] < "2026-03-04"
    project.ingest(date(2026, 3, 27))
    assert project.ingest(date(2026, 4, 2)).expired == 0
    assert project.ingest(date(2026, 4, 3)).expired == old.sum() > 0
    assert traces(project) == []
    assert project.decisions().id.tolist() == log.id[~old].tolist()
    project.write("logs/again.csv", log[::-1])
    project.configure(FEEDS + 'retention_days = 30\ntimezone = "Europe/London"')
    assert project.ingest(date(2026, 4, 3)).left_out == old.sum()
    assert (project.figures()[0], traces(project)) == (counts, [])


def test_a_run_dated_far_ahead_expires_nothing_early(new_project, make_log):
    project = new_project("retention_days = 30")
    project.write("logs/a.csv", make_log(start=pd.Timestamp(date.today()) - pd.Timedelta(days=9)))
    assert project.ingest(date(2199, 1, 1)).expired == 0


def test_only_named_columns_are_stored_and_a_dropped_one_leaves_the_bytes(marked):
    project, _ = marked
    project.configure(FEEDS.replace('["town"]', "[]"))
    project.ingest(date(2026, 3, 10))
    assert traces(project) == SECRETS
    project.ingest(date(2026, 3, 17))
    assert traces(project) == [b"QZX-decision", b"QZX-person", b"QZX-sex"]
