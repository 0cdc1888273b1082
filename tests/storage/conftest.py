import os
import tomllib
from datetime import date
from itertools import count

import numpy as np
import pandas as pd
import pytest

from fairkeep.settings import Settings
from fairkeep.storage import queries
from fairkeep.storage.erasure import forget
from fairkeep.storage.ingest.sources import ingest
from fairkeep.storage.store import open_store, transaction

TODAY = date(2026, 12, 31)
DEFAULTS = {
    "logs": "logs",
    "id": "id",
    "time": "at",
    "groups": ["sex"],
    "decision": {"column": "hired", "favorable": "yes"},
}


class Project:
    """A folder with one monitor. `settings` is TOML that adds to or replaces the defaults."""

    def __init__(self, root, settings="", without=(), name="hiring"):
        self.root, self.name, self.clock = root, name, count(1_780_000_000)
        self.configure(settings, without)

    def configure(self, settings, without=()):
        table = {k: v for k, v in (DEFAULTS | tomllib.loads(settings)).items() if k not in without}
        loaded = Settings.model_validate({"monitors": {self.name: table}})
        self.monitor = loaded.at(self.root / "fairkeep.toml").monitor(self.name)

    def write(self, name, content, append=False):
        """Writes a frame, text or bytes, a second later than the file before."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pd.DataFrame):
            if path.suffix == ".parquet":
                content = content.to_parquet(index=False)
            elif path.suffix == ".jsonl":
                content = content.to_json(orient="records", lines=True, date_format="iso")
            else:
                content = content.to_csv(index=False, header=not append)
        with path.open("ab" if append else "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
        os.utime(path, (now := next(self.clock), now))
        return path

    def ingest(self, today=TODAY, **options):
        with open_store(self.monitor) as con:
            return ingest(con, self.monitor, today=today, **options)

    def forget(self, **who):
        with open_store(self.monitor) as con, transaction(con):
            return forget(con, self.monitor, **who)

    def ask(self, query, end=TODAY, **options):
        with open_store(self.monitor) as con:
            return getattr(queries, query)(con, self.monitor, end=end, **options)

    def health(self, end=TODAY):
        return self.ask("feed_health", end)

    def quarantine(self):
        with open_store(self.monitor) as con:
            return [(bad.file, bad.line, bad.cause) for bad in queries.list_quarantine(con)]

    def counts(self, end=TODAY):
        return as_frame(self.ask("load_counts", end))

    def decisions(self, limit=100_000, **options):
        return as_frame(self.ask("load_decisions", limit=limit, **options))

    def figures(self):
        """All that the statistics can see, in a form that compares."""
        with open_store(self.monitor) as con:
            tables = [
                queries.load_counts(con, self.monitor, end=TODAY),
                queries.load_histogram(con, self.monitor, end=TODAY),
                queries.load_decisions(con, self.monitor, end=TODAY, limit=100_000),
                queries.load_decisions(con, self.monitor, end=TODAY, limit=7, sample="random"),
            ]
        return [
            sorted(as_frame(t).to_csv(index=False, float_format="%.9g").split("\n")) for t in tables
        ]

    def stored_bytes(self):
        files = (path for path in self.monitor.store.parent.rglob("*") if path.is_file())
        return b"".join(path.read_bytes() for path in files)


def as_frame(table):
    columns = {}
    for name, column in vars(table).items():
        if isinstance(column, pd.DataFrame):
            columns |= dict(column.items())
        elif isinstance(column, np.ndarray) and column.ndim > 1:
            flat = column.reshape(len(column), np.prod(column.shape[1:]))
            columns |= {f"{name} {at}": values for at, values in enumerate(flat.T)}
        elif column is not None:
            columns[name] = column
    return pd.DataFrame(columns)


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    return lambda *args, **options: Project(tmp_path_factory.mktemp("project"), *args, **options)


@pytest.fixture(scope="session")
def make_log():
    def make(rows=60, seed=0, start="2026-03-01", days=6, first_id=0):
        rng = np.random.default_rng(seed)
        seconds = np.sort(rng.integers(days * 86_400, size=rows))
        return pd.DataFrame(
            {
                "id": [f"a{first_id + n:05}" for n in range(rows)],
                "at": pd.Timestamp(start) + pd.to_timedelta(seconds, unit="s"),
                "who": [f"p{n}" for n in rng.integers(max(rows * 2 // 3, 1), size=rows)],
                "sex": rng.choice(["Female", "Male"], rows),
                "age": rng.integers(18, 70, rows),
                "score": rng.uniform(size=rows).round(4),
                "hired": rng.choice(["yes", "no"], rows),
                "good": rng.choice(["yes", "no"], rows),
            }
        )

    return make
