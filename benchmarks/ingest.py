"""Times ingest beside bare DuckDB, and against itself on a short and a long history.

    python benchmarks/ingest.py [first-load] [night] [backfill] [formats] [small-files]

Each step runs in a process of its own, so that its peak memory is its own. Imports are not timed.
"""

import argparse
import os
import resource
import shutil
import sqlite3
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import duckdb

from fairkeep.settings import load_settings
from fairkeep.storage.ingest.sources import ingest
from fairkeep.storage.queries import feed_health, load_counts, load_decisions
from fairkeep.storage.store import open_store

START = date(2025, 1, 1)
FEATURES = [f"x{n}" for n in range(9)]
SETTINGS = f"""[monitors.bench]
id = "id"
time = "decided_at"
groups = ["race", "sex", "age"]
score = "score"
features = {FEATURES}
decision = {{ column = "hired", favorable = "yes" }}
outcome = {{ column = "qualified", favorable = "yes" }}
"""


def log(rows: int, days: int, first_row: int = 0, first_day: int = 0) -> str:
    """A query for a log of 17 columns, whose ids are random text."""

    def draw(seed: str) -> str:
        return f"hash(i::VARCHAR || '{seed}')"

    def pick(seed: str, *values: str) -> str:
        return f"{list(values)}[({draw(seed)} % {len(values)})::INT + 1] AS {seed}"

    features = ", ".join(f"{draw(name)} / 2 ** 64 AS {name}" for name in ["score", *FEATURES])
    return f"""SELECT md5(i::VARCHAR)[:16] AS id,
        TIMESTAMP '{START + timedelta(first_day)}'
            + to_seconds((i - {first_row}) * {days} * 86400 // {rows}) AS decided_at,
        {pick("race", "Asian", "Black", "Hispanic", "Native", "White", "Other")},
        {pick("sex", "Female", "Male")}, {pick("age", "young", "middle", "older", "senior")},
        {pick("hired", "yes", "no", "no")}, {pick("qualified", "yes", "no")}, {features}
        FROM range({first_row}, {first_row + rows}) t(i)"""


def write(query: str, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.execute(f"SET enable_progress_bar = false; COPY ({query}) TO '{path}'")
    return path


def project(folder: Path, logs: str = '"logs"', more: str = "") -> Path:
    folder.mkdir(exist_ok=True)
    (folder / "fairkeep.toml").write_text(f"{SETTINGS}logs = {logs}\n{more}")
    return folder


def load(folder: Path, rows: int, end: date = date(2030, 1, 1)) -> None:
    monitor = load_settings(folder / "fairkeep.toml").monitor("bench")
    with open_store(monitor) as con:
        if (added := ingest(con, monitor, today=end).added) != rows:
            raise SystemExit(f"stored {added:,} rows of {rows:,}")


def whole_night(folder: Path, rows: int, end: date) -> None:
    """Ingest, then all that a night reads: every count, and two samples of a week each."""
    load(folder, rows, end)
    monitor = load_settings(folder / "fairkeep.toml").monitor("bench")
    with open_store(monitor) as con:
        feed_health(con, monitor, end=end)
        load_counts(con, monitor, end=end)
        for last in (START + timedelta(6), end):
            first = last - timedelta(6)
            load_decisions(con, monitor, start=first, end=last, limit=20_000, sample="random")


def bare(source: Path) -> None:
    with duckdb.connect(source.parent.parent / "bare.duckdb") as con:
        con.execute(f"SET enable_progress_bar = false; CREATE TABLE log AS FROM '{source}'")


def _measured(step: object, *arguments: object) -> tuple[float, float, float]:
    assert callable(step)
    wall, cpu = time.perf_counter(), time.process_time()
    step(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return time.perf_counter() - wall, time.process_time() - cpu, peak


def measure(step: object, *arguments: object) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak GB."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as process:
        return process.submit(_measured, step, *arguments).result()


def show(work: str, ours: tuple[float, ...], against: str, theirs: tuple[float, ...]) -> None:
    print(
        f"{work}: {ours[0]:.2f} s, {ours[2]:.2f} GB; {against} {theirs[0]:.2f} s; "
        f"ratio {ours[0] / theirs[0]:.2f} (CPU {ours[1] / theirs[1]:.2f})",
        flush=True,
    )


def against_bare(folder: Path, rows: int, suffix: str) -> None:
    source = write(log(rows, 100), project(folder) / "logs" / f"log.{suffix}")
    theirs = measure(bare, source)
    show(
        f"first load, {rows:,} rows of {suffix}", measure(load, folder, rows), "bare DuckDB", theirs
    )
    shutil.rmtree(folder)


def first_load(folder: Path, scale: float) -> None:
    against_bare(folder / "parquet", int(10_000_000 * scale), "parquet")


def night(folder: Path, scale: float) -> None:
    rows, nights = int(100_000 * scale), {10: [], 300: []}
    for days in nights:
        write(log(rows * days, days), project(folder / str(days)) / "logs" / "history.parquet")
        measure(load, folder / str(days), rows * days)
    for n in range(7):
        for days, found in nights.items():
            day = days + n
            write(log(rows, 1, rows * day, day), folder / str(days) / "logs" / f"{n}.parquet")
            found.append(measure(whole_night, folder / str(days), rows, START + timedelta(day)))
    short, long = (tuple(map(median, zip(*found, strict=True))) for found in nights.values())
    show(f"a night of {rows:,} rows on {rows * 300:,}", long, f"on {rows * 10:,}", short)


def backfill(folder: Path, scale: float) -> None:
    rows, found = int(3_650_000 * scale), {}
    for days in (1, 365):
        write(log(rows, days), project(folder / str(days)) / "logs" / "log.parquet")
        found[days] = measure(load, folder / str(days), rows)
    show(f"{rows:,} rows over 365 days", found[365], "in one day", found[1])


def fetch_all(path: Path) -> None:
    sqlite3.connect(path).execute("SELECT * FROM log").fetchall()


def formats(folder: Path, scale: float) -> None:
    rows = int(1_000_000 * scale)
    for suffix in ("csv", "jsonl"):
        against_bare(folder / suffix, rows, suffix)
    path = project(folder, '{ url_env = "BENCH_DB", query = "SELECT * FROM log" }') / "log.sqlite"
    with sqlite3.connect(path) as con:
        duckdb.sql(log(rows, 100)).df().to_sql("log", con, index=False)
    show(
        f"{rows:,} rows from SQLite",
        measure(load, folder, rows),
        "fetchall",
        measure(fetch_all, path),
    )


def small_files(folder: Path, scale: float) -> None:
    files = int(10_000 * scale)
    header, *lines = write(log(files * 100, 100), folder / "all.csv").read_text().splitlines(True)
    logs = project(folder) / "logs"
    logs.mkdir()
    for n in range(files):
        (logs / f"{n}.csv").write_text(header + "".join(lines[n * 100 : n * 100 + 100]))
    theirs, ours = measure(bare, logs / "*.csv"), measure(load, folder, files * 100)
    show(f"{files:,} files of 100 rows", ours, "bare DuckDB", theirs)
    show("a rerun on them", measure(load, folder, 0), "the first run", ours)


WORK = {
    "first-load": first_load,
    "night": night,
    "backfill": backfill,
    "formats": formats,
    "small-files": small_files,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(WORK)}; all by default")
    parser.add_argument("--scale", type=float, default=1.0)
    options = parser.parse_args()
    os.environ["BENCH_DB"] = "sqlite:///log.sqlite"
    for name in options.work or WORK:
        with tempfile.TemporaryDirectory() as scratch:
            WORK[name](Path(scratch), options.scale)
