"""Opens a monitor's DuckDB file, for one process at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb
from duckdb import DuckDBPyConnection
from filelock import FileLock, Timeout

from ..fairness.errors import FairkeepError
from ..settings import Monitor
from .schema import migrate


@contextmanager
def open_store(monitor: Monitor, wait: float = 3600) -> Iterator[DuckDBPyConnection]:
    """A connection to the migrated store, after at most `wait` seconds behind another holder.

    Reviews wait while this is held, so load what you need and compute outside it. Do not nest it.
    """
    monitor.store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    monitor.folder.mkdir(mode=0o700, exist_ok=True)
    try:
        held = FileLock(monitor.folder / "store.lock", mode=0o600).acquire(timeout=wait)
    except Timeout:
        raise FairkeepError(f"{monitor.name} is busy with another run; try again shortly") from None
    with held, duckdb.connect(monitor.store, config={"autoinstall_known_extensions": False}) as con:
        monitor.store.chmod(0o600)
        with transaction(con):
            migrate(con, monitor.store.name)
        yield con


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
