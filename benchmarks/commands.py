"""Times whole commands, as a user or a scheduler calls them, with imports and all.

python benchmarks/commands.py [start-up] [night] [backfill] [monitors]
"""

import os
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from statistics import median

from ingest import SETTINGS, START, log, measure, project, show, write

FAIRKEEP = str(Path(sys.executable).with_name("fairkeep"))
Cost = tuple[float, ...]


def timed(folder: Path, *command: object) -> Cost:
    """Seconds, CPU seconds and peak GB."""
    began = time.perf_counter()
    child = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def middle(costs: list[Cost]) -> Cost:
    return tuple(map(median, zip(*costs, strict=True)))


def run(folder: Path, day: int) -> Cost:
    return timed(folder, FAIRKEEP, "run", "--as-of", START + timedelta(days=day))


def add_log(folder: Path, name: object, *shape: int) -> None:
    # In another process, so that the memory it takes is not counted against the next command.
    measure(write, log(*shape), project(folder) / "logs" / f"{name}.parquet")


def start_up(folder: Path) -> None:
    add_log(folder, "log", 100_000, 100)
    run(folder, 99)
    commands = [(sys.executable, "-c", "import pandas"), (FAIRKEEP, "--help"), (FAIRKEEP, "status")]
    rounds = [[timed(folder, *command) for command in commands] for _ in range(9)]
    pandas, *ours = (middle(list(costs)) for costs in zip(*rounds, strict=True))
    for command, cost in zip(commands[1:], ours, strict=True):
        show(f"fairkeep {command[1]}", cost, "import pandas", pandas)


def night(folder: Path, rows: int = 100_000) -> None:
    nights = {10: [], 300: []}
    for days in nights:
        add_log(folder / str(days), "history", rows * days, days)
        run(folder / str(days), days - 1)
    for number in range(5):
        for days, costs in nights.items():
            day = days + number
            add_log(folder / str(days), number, rows, 1, rows * day, day)
            costs.append(run(folder / str(days), day))
    work = f"fairkeep run, {rows:,} new rows on {rows * 300:,}"
    show(work, middle(nights[300]), f"on {rows * 10:,}", middle(nights[10]))


def backfill(folder: Path, rows: int = 3_650_000) -> None:
    costs = {}
    for days in (1, 2, 365):
        add_log(folder / str(days), "log", rows, days)
        costs[days] = run(folder / str(days), days - 1)
    show(f"fairkeep run, {rows:,} rows over 365 days", costs[365], "in one day", costs[1])
    # One day has no earlier one to compare with, so only from two is there a drift step.
    show(f"fairkeep run, {rows:,} rows over 365 days", costs[365], "in two days", costs[2])


def monitors(folder: Path) -> None:
    add_log(folder, "log", 10_000, 10)
    costs = {}
    for count in (20, 200):
        tables = (
            SETTINGS.replace("bench", f"m{count}-{n}") + 'logs = "logs"' for n in range(count)
        )
        (folder / "fairkeep.toml").write_text("\n".join(tables))
        costs[count] = run(folder, 9), timed(folder, FAIRKEEP, "status")
    for at, command in enumerate(("run", "status")):
        show(f"fairkeep {command}, 200 monitors", costs[200][at], "20 monitors", costs[20][at])


WORK = {"start-up": start_up, "night": night, "backfill": backfill, "monitors": monitors}

if __name__ == "__main__":
    for name in sys.argv[1:] or WORK:
        with tempfile.TemporaryDirectory() as scratch:
            WORK[name](Path(scratch))
