"""What a released version stored must open, whole, in this one."""

import json
import tarfile
from datetime import date
from pathlib import Path

import pandas as pd
import pytest

from fairkeep.flows.pipeline import run_monitors
from fairkeep.settings import load_settings
from fairkeep.storage.figures import read_figures
from fairkeep.storage.ledger import published_links
from fairkeep.storage.policies import load_policy
from fairkeep.storage.record import Record
from fairkeep.storage.schema import MIGRATIONS
from fairkeep.storage.status import read_status
from fairkeep.tasks.review import Signature, rollback
from fairkeep.tasks.verify import verify


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
def test_a_released_store_opens_whole_and_carries_on(version, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / f"store-{version}.tar.xz") as stored:
        stored.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())
    settings = load_settings(tmp_path / "fairkeep.toml")
    monitor, [log] = settings.monitor("hiring"), (tmp_path / "logs").iterdir()

    assert read_status(monitor).rows == expected["rows"]
    assert verify(monitor)[0] == []
    record = Record.of(published_links(monitor))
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
