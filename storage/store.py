"""Opens a monitor's DuckDB file, for one process at a time."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from ..settings import Monitor
from . import traces
from .locks import exclusive
from .schema import migrate

RUN_PATIENCE = 3600
"""Seconds that a run waits for another to let go of the store."""


@contextmanager
def open_store(monitor: Monitor, wait: float = RUN_PATIENCE) -> Iterator[DuckDBPyConnection]:
    """A connection to the migrated store, after at most `wait` seconds behind another holder.

    Reviews wait while this is held, so load what you need and compute outside it. Do not nest it.
    """
    with exclusive(monitor, "store", wait), private_files():
        # A killed run may have left either behind, with rows in it.
        for leftover in ("spill", "draft", "restoring"):
            shutil.rmtree(beside(monitor, leftover), ignore_errors=True)
        if not monitor.store.exists():
            replace_store(monitor, None)
        with connect(monitor, monitor.store) as con:
            with transaction(con):
                migrate(con, monitor.store.name)
            yield con
            due = scalar(con, "SELECT count(*) FROM scrub")
        if due:  # Rows were erased.
            traces.clear(monitor)
            replace_store(monitor, monitor.store)


def beside(monitor: Monitor, ending: str) -> Path:
    return monitor.store.with_name(f"{monitor.store.name}.{ending}")


@contextmanager
def connect(
    monitor: Monitor, path: Path | None, writable: bool = True
) -> Iterator[DuckDBPyConnection]:
    """A connection with the file at `path` attached as `store`. Disk faults become OSError."""
    megabytes = max(1000, 250 * (os.cpu_count() or 1)) + 8 * len(monitor.features)
    config = {
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
        "memory_limit": f"{megabytes}MB",
        "temp_directory": str(beside(monitor, "spill")),
    }
    try:
        with duckdb.connect(config=config) as con:
            con.execute("SET enable_progress_bar = false")
            if path:
                # Opened directly, a file lends its name to the catalog, and DuckDB reserves some.
                mode = "READ_WRITE" if writable else "READ_ONLY"
                con.execute(f"ATTACH {literal(path)} AS store (TYPE duckdb, {mode}); USE store")
            yield con
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0]
        if isinstance(error, duckdb.IOException) or "Could not write file" in cause:
            raise OSError(f"the store of {monitor.name} failed: {cause}") from None
        raise


def replace_store(monitor: Monitor, source: Path | None) -> None:
    """Puts a fresh copy of `source`, or an empty store, in place in one step.

    DuckDB leaves deleted values in a file's bytes; a copy has only what is live.
    """
    folder = beside(monitor, "draft")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    try:
        with connect(monitor, source, writable=source == monitor.store) as con:
            copy_store(con, folder / "store", empty=source is None)
            # The old log must be gone before the new file is there, or it would be replayed on it.
            if source == monitor.store:
                con.execute("CHECKPOINT")
        beside(monitor, "wal").unlink(missing_ok=True)
        (folder / "store").replace(monitor.store)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def copy_store(con: DuckDBPyConnection, path: Path, *, empty: bool = False) -> None:
    """Writes every table of the open store to a new file."""
    con.execute(f"ATTACH {literal(path)} AS fresh (TYPE duckdb)")
    if not empty:
        con.execute("COPY FROM DATABASE store TO fresh; DELETE FROM fresh.scrub")
    con.execute("CHECKPOINT fresh; DETACH fresh")
    path.chmod(0o600)


def request_scrub(con: DuckDBPyConnection) -> None:
    """Has the file rewritten when the store is next closed, even if that is after a kill."""
    con.execute("INSERT INTO scrub VALUES (true)")


_masks: list[int] = []
_masking = threading.Lock()


@contextmanager
def private_files() -> Iterator[None]:
    # DuckDB makes its log and spill files itself, with whatever the process allows. Threads share
    # that mask, so only the last of them to leave may put the first one's back.
    with _masking:
        _masks.append(os.umask(0o077))
    try:
        yield
    finally:
        with _masking:
            os.umask(_masks.pop())


@contextmanager
def transaction(con: DuckDBPyConnection) -> Iterator[None]:
    """Everything inside is kept, or nothing."""
    con.begin()
    try:
        yield
    except BaseException:
        # A fatal error, such as a full disk, has already ended the transaction.
        with suppress(duckdb.Error):
            con.rollback()
        raise
    con.commit()


def scalar(con: DuckDBPyConnection, query: str, *parameters: object) -> Any:
    """The first value of the first row; for a change, the number of rows changed."""
    rows = con.execute(query, parameters).fetchall()
    return rows[0][0] if rows else None


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def double(value: float | None) -> str:
    return f"'{value!r}'::DOUBLE"


def literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"
