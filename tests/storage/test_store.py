import os
import pickle
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import date

import pytest

from fairkeep.fairness.errors import FairkeepError
from fairkeep.storage.backup import backup, restore
from fairkeep.storage.ingest.sources import ingest
from fairkeep.storage.schema import MIGRATIONS, migrate
from fairkeep.storage.store import beside, open_store

RUN = """
import pickle, resource, sys
from datetime import date
from fairkeep.storage.erasure import forget
from fairkeep.storage.ingest.sources import ingest
from fairkeep.storage.store import open_store, transaction

monitor, room = pickle.load(sys.stdin.buffer)
resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
print("ready", flush=True)
try:
    with open_store(monitor) as con:
        ingest(con, monitor, today=date(2026, 12, 31))
    with open_store(monitor) as con, transaction(con):
        forget(con, monitor, id="a00001")
except OSError:
    sys.exit(7)
"""


def start(project, room=2**40):
    """Starts a process that ingests and then erases, with so many bytes of room for a file."""
    run = subprocess.Popen(
        [sys.executable, "-c", RUN], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    with run.stdin, run.stdout:
        run.stdin.write(pickle.dumps((project.monitor, room)))
        run.stdin.flush()
        assert run.stdout.readline() == b"ready\n"
    return run


def finished(project):
    project.ingest()
    project.forget(id="a00001")
    return project.figures()


@pytest.fixture(scope="module")
def second_night(new_project, make_log):
    def make():
        project, log = new_project('score = "score"\nperson = "who"'), make_log(6000)
        project.write("logs/a.csv", log[:500].assign(hired="no"))
        project.ingest()
        project.write("logs/b.csv", log[200:])
        return project

    return make, finished(make())


@pytest.mark.parametrize("seconds", [0.08, 0.2, 0.35])
def test_a_kill_loses_and_doubles_nothing(second_night, seconds):
    make, undisturbed = second_night
    run = start(project := make())
    time.sleep(seconds)
    run.kill()
    run.wait()
    assert finished(project) == undisturbed
    assert {path.name for path in project.monitor.store.parent.iterdir()} == {
        "hiring",
        "hiring.duckdb",
    }


def test_a_full_disk_is_an_os_error_and_the_next_run_recovers(second_night):
    make, undisturbed = second_night
    assert start(project := make(), room=100_000).wait() == 7
    assert finished(project) == undisturbed


def test_two_runs_at_once_end_like_one(second_night):
    make, undisturbed = second_night
    run = start(project := make())
    project.ingest()
    assert run.wait() == 0
    assert project.figures() == undisturbed


@pytest.mark.parametrize("name", ["main", "temp", "system", "memory", "store"])
def test_any_monitor_name_makes_a_store(new_project, make_log, name):
    project = new_project(name=name)
    project.write("logs/a.csv", make_log())
    project.ingest()
    assert (project.forget(id="a00001"), project.health().rows) == (1, 59)


def test_files_are_private_even_in_an_open_folder(new_project, make_log):
    project = new_project()
    project.write("logs/a.csv", make_log())
    project.monitor.store.parent.mkdir(mode=0o755)
    with open_store(project.monitor) as con:
        ingest(con, project.monitor, today=date(2026, 12, 31))
        modes = {p.name: p.stat().st_mode & 0o077 for p in project.monitor.store.parent.rglob("*")}
    assert "hiring.duckdb.wal" in modes
    assert set(modes.values()) == {0}


def test_a_newer_store_is_refused(new_project):
    monitor = new_project().monitor
    with open_store(monitor) as con:
        migrate(con, "", (*MIGRATIONS, "CREATE TABLE later (n INTEGER)"))
    with pytest.raises(FairkeepError, match="written by a newer Fairkeep"), open_store(monitor):
        pass


def test_a_backup_restores_the_store_and_its_folder(second_night):
    make, undisturbed = second_night
    project = make()
    monitor, copy = project.monitor, project.root / "copy"
    project.write(".fairkeep/hiring/policies/abc/policy.json", "{}")
    finished(project)
    backup(monitor, copy)
    with pytest.raises(FairkeepError, match="name a new folder"):
        backup(monitor, copy)
    with pytest.raises(FairkeepError, match="move it away"):
        restore(monitor, copy)
    shutil.rmtree(monitor.store.parent)
    restore(monitor, copy)
    assert (monitor.folder / "policies/abc/policy.json").read_text() == "{}"
    assert (project.ingest().files, project.figures()) == (0, undisturbed)


def test_a_stores_files_stay_private_when_another_store_closes_first(new_project):
    one, other = new_project().monitor, new_project().monitor
    usual = os.umask(0o022)
    try:
        with ExitStack() as first:
            first.enter_context(open_store(one))
            with open_store(other) as con:
                first.close()
                con.execute("CHECKPOINT; INSERT INTO memos VALUES ('a', 'b')")
                assert beside(other, "wal").stat().st_mode & 0o077 == 0
    finally:
        restored = os.umask(usual)
    assert restored == 0o022
