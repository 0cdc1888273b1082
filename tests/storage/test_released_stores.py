"""What a released version stored must open, whole, in this one."""

import json
import tarfile
from datetime import date
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from fairkeep.flows.pipeline import run_monitors
from fairkeep.ledger.record import Record
from fairkeep.ledger.review import Signature, rollback
from fairkeep.ledger.status import read_status
from fairkeep.ledger.verify import verify
from fairkeep.settings import load_settings
from fairkeep.storage.chain import published_entries
from fairkeep.storage.figures import read_figures
from fairkeep.storage.policies import load_policy
from support import command

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("version", [1])
def test_a_released_store_opens_whole_and_carries_on(version, tmp_path):
    with tarfile.open(FIXTURES / f"store-{version}.tar.xz") as stored:
        stored.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())
    settings = load_settings(tmp_path / "fairkeep.toml")
    monitor, [log] = settings.monitor("hiring"), (tmp_path / "logs").iterdir()

    assert read_status(monitor).rows == expected["rows"]
    assert verify(monitor)[0] == []
    record = Record.of(published_entries(monitor))
    assert [entry.kind for entry in record.entries] == expected["entries"]
    assert len(record.change("hiring-c1").report.after.weights) == 4
    assert load_policy(monitor.policies).decide(pd.read_csv(log)).tolist() == expected["decisions"]

    # In another order the file is read anew: its ids must be known, and the forgotten one kept out.
    pd.read_csv(log)[::-1].to_csv(log, index=False)
    [night] = run_monitors(settings, date.fromisoformat(expected["day"]))
    assert (night.failure, night.ingested.added, night.ingested.left_out) == (None, 0, 1)
    feed = night.status.feed
    assert (feed.rows, feed.quarantined) == (expected["rows"], expected["quarantined"])
    assert [each.selected for each in read_figures(monitor).overall.groups] == expected["selected"]
    assert [change.state for change in night.status.changes] == ["live"]
    rollback(monitor, "hiring-c1", Signature("reviewer", "A test."))
    assert verify(monitor)[0] == []


@pytest.fixture
def running(tmp_path):
    """Four monitors as 0.1.0 left them on 2026-01-10, with their first logs rotated away.

    Each has 2,000 decisions. `values` has counted Medium and High as unfavorable, is in breach and
    has a refused file; `scores` has a score alone; `decimals` has ids such as 7.0000000000, and
    outcomes that did not join; `kept` has a retention of 36,500 days.
    """
    with tarfile.open(FIXTURES / "store-1-running.tar.xz") as stored:
        stored.extractall(tmp_path, filter="data")
    return tmp_path


def test_running_monitors_keep_what_they_learnt_and_their_incidents(running):
    def statuses():
        return json.loads(command("status", "--json", cwd=running).stdout)["monitors"]

    before, ledger = statuses(), running / ".fairkeep" / "values" / "ledger.jsonl"
    entries = ledger.read_bytes()
    (running / "logs/values/new.csv").write_text(
        "id,t,g,d\nx,2026-01-10,A,Medium\ny,2026-01-10,B,High\n"
    )
    (running / "logs/values/refused.csv").write_text("id,t,g\nz,2026-01-10,A\n")
    settings = running / "fairkeep.toml"
    settings.write_text(settings.read_text().replace("36500", "1"))
    command("run", "--as-of", "2026-01-10", cwd=running, check=True)
    after = statuses()
    with duckdb.connect(running / ".fairkeep" / "scores.duckdb", read_only=True) as con:
        [(rows, bins)] = con.sql(
            "SELECT sum(n), count(DISTINCT score_bin) FROM histogram"
        ).fetchall()
    assert rows == 2000
    assert bins > 32  # The kept days were binned anew.
    assert [after[name]["rows"] for name in after] == [2002, 2000, 2000, 2000]
    for name in ("values", "scores"):
        assert after[name]["state"] == before[name]["state"] == "breached"
        now, then = (
            [(i["id"], i["opened"]) for i in s[name]["incidents"]] for s in (after, before)
        )
        assert now == then != []
    assert ledger.read_bytes().startswith(entries)
    assert b"Changed" not in ledger.read_bytes()
    assert (before["decimals"]["feed"]["unmatched"], after["decimals"]["feed"]["unmatched"]) == (
        {"outcome": 2000},
        {"outcome": 0},
    )
    assert [each["problem"] for each in after["kept"]["incidents"]] == ["erasure"]
    assert command("forget", "decimals", "--id", "0", "--reason", "x", cwd=running).returncode == 0
    assert command("verify", cwd=running).returncode == 0
