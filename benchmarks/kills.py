"""Kills the nightly and retraining flows at random moments, and checks that nothing is lost.

After each kill, the next run must end where an undisturbed one does: the same figures, ledger,
proposal and alerts.

    python benchmarks/kills.py [KILLS]
"""

import multiprocessing
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

from fairkeep.flows.demo import mitigated_models
from fairkeep.flows.pipeline import run_monitors
from fairkeep.ledger.record import Record
from fairkeep.ledger.status import read_status
from fairkeep.ledger.verify import verify
from fairkeep.settings import load_settings
from fairkeep.simulation import World, day_log
from fairkeep.storage.chain import published_entries
from fairkeep.storage.figures import read_drift, read_figures
from fairkeep.storage.store import open_store
from fairkeep.tasks.declaration import RunContext, run_context

SETTINGS = """
[alerts]
slack_env = "UNSET"
teams_env = "UNSET"
webhook_env = "UNSET"
email_env = "UNSET"

[monitors.hiring]
logs = "logs/*.csv"
id = "applicant_id"
time = "decided_at"
groups = ["group"]
score = "score"
features = ["test", "zip_index"]
decision = { column = "hired", favorable = "yes" }
outcome = { column = "qualified", favorable = "yes" }
"""
DAYS = [date(2026, 1, 1) + timedelta(days=number) for number in range(17)]


def night(folder: Path, day: date) -> None:
    def note(step: str) -> None:
        (folder / "step").write_text(step)

    with run_context(RunContext(note)):
        [result] = run_monitors(load_settings(folder / "fairkeep.toml"), day)
    if result.failure:
        sys.exit(result.failure)


def end_state(folder: Path) -> dict[str, object]:
    monitor = load_settings(folder / "fairkeep.toml").monitor("hiring")
    status = read_status(monitor)
    with open_store(monitor) as con:
        alerts = con.execute("SELECT seq, channel FROM outbox ORDER BY ALL").fetchall()
    return {
        "status": (status.state, status.feed, status.alarm, status.changes, status.incidents),
        "figures": (read_figures(monitor), read_drift(monitor)),
        "ledger": [
            (e.kind, e.reason, e.details) for e in Record.of(published_entries(monitor)).entries
        ],
        "alerts": alerts,
        "faults": verify(monitor)[0],
    }


def main(kills: int) -> int:
    # Children start with everything imported, so that kills land in the work and not before it.
    processes = multiprocessing.get_context("forkserver")
    heavy = ["evidently.metrics", "fairkeep.flows.demo", "fairkeep.fairness.repair.repairing"]
    processes.set_forkserver_preload(heavy)

    def run(folder: Path, day: date, seconds: float | None = None) -> int | None:
        child = processes.Process(target=night, args=(folder, day))
        child.start()
        child.join(seconds)
        child.kill()
        child.join()
        return child.exitcode

    with tempfile.TemporaryDirectory() as scratch:
        fresh, calm, work = (Path(scratch) / name for name in ("fresh", "calm", "work"))
        (fresh / "logs").mkdir(parents=True)
        (fresh / "fairkeep.toml").write_text(SETTINGS)
        model = mitigated_models()["hiring"]
        for number, day in enumerate(DAYS):
            if number == 7:
                shutil.copytree(fresh, calm)
                run(calm, DAYS[6])
            log = day_log(World(test_drop=0.35 * (number >= 7)), model, day, 4000)
            log.to_csv(fresh / "logs" / f"{day}.csv", index=False)
        shutil.copytree(fresh / "logs", calm / "logs", dirs_exist_ok=True)

        def lay_out(start: Path) -> None:
            shutil.rmtree(work, ignore_errors=True)
            shutil.copytree(start, work)

        expected, seconds = {}, {}
        for start in (fresh, calm):  # A first run, and a night on a store that exists.
            lay_out(start)
            began = time.monotonic()
            if run(work, DAYS[-1]):
                return 1
            seconds[start], expected[start] = time.monotonic() - began, end_state(work)

        rng, landed, lost = random.Random(0), Counter(), 0
        while landed.total() < kills:
            start = (fresh, calm)[landed.total() % 2]
            lay_out(start)
            (work / "step").write_text("hiring: start")
            if run(work, DAYS[-1], rng.uniform(0, seconds[start])) == 0:
                continue  # It finished first.
            step = (work / "step").read_text().partition(": ")[2]
            landed[step if not any(map(str.isdigit, step)) else "ingest"] += 1
            found = {"run": "failed"} if run(work, DAYS[-1]) else end_state(work)
            if found != expected[start]:
                lost += 1
                differing = [key for key in found if found[key] != expected[start].get(key)]
                print(f"killed in {step!r}: {', '.join(differing)} differ")
    print("killed in:", ", ".join(f"{step} {count}" for step, count in landed.most_common()))
    print(f"{kills} kills, {lost} ended in another state")
    return int(lost > 0)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 100))
