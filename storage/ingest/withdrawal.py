"""Takes a delivery back: removes its rows, and returns those that it had replaced."""

from dataclasses import dataclass
from pathlib import Path

from duckdb import DuckDBPyConnection

from ...fairness.errors import FairkeepError
from ...settings import Monitor
from ..counting import DirtyDays, recount
from ..metadata import StoreMetadata, load_metadata, require_current, save_metadata
from ..readers.files import shown
from ..store import request_scrub, scalar
from .corrections import deduplicate, mark_matched, remove
from .feeds import feeds_of, replaced


@dataclass(frozen=True)
class Withdrawal:
    file: str
    removed: int
    restored: int
    """The rows that it had replaced, and that count again."""


def withdraw(con: DuckDBPyConnection, monitor: Monitor, file: str) -> Withdrawal:
    """Withdraws the latest delivery under that name, and any copy. Call it in a transaction."""
    metadata = load_metadata(con)
    require_current(monitor, metadata)
    path = _known_as(con, monitor, file)
    digests = con.execute(
        """WITH deliveries AS (  -- A copy has no rows of its own, so it goes by its original's.
            SELECT own.number, list(DISTINCT part.digest) AS digests
            FROM readings own JOIN readings twin USING (digest)
            JOIN readings part ON part.edition = twin.edition
            WHERE own.path = ? AND own.digest <> '' AND own.digest NOT IN (FROM withdrawn)
            GROUP BY own.number HAVING sum(part.rows) > 0 OR count(own.refusal) > 0
        )
        SELECT unnest(arg_max(digests, number)) FROM deliveries""",
        [path],
    ).fetchall()
    if not digests:
        raise FairkeepError(f"{path} has delivered no rows that are still stored")
    con.executemany("INSERT INTO withdrawn VALUES (?)", digests)
    removed, restored = remove_withdrawn(con, monitor, metadata)
    save_metadata(con, metadata)
    return Withdrawal(path, removed, restored)


def _known_as(con: DuckDBPyConnection, monitor: Monitor, file: str) -> str:
    """The file's name in the store, from that name, its path or its last part alone."""
    query = "SELECT DISTINCT path FROM readings WHERE size > 0 ORDER BY path"
    paths = [path for (path,) in con.execute(query).fetchall()]
    here = Path(file).resolve()
    found = [p for p in paths if p == shown(file) or (monitor.root / p).resolve() == here]
    found = found or [p for p in paths if p.endswith(f"/{file}")]
    if len(found) != 1:
        cause = f"{len(found):,} files have that name" if found else "no such file was read"
        raise FairkeepError(f"{shown(file)}: {cause}; give its path from {monitor.root}")
    return found[0]


def remove_withdrawn(
    con: DuckDBPyConnection, monitor: Monitor, metadata: StoreMetadata
) -> tuple[int, int]:
    """Undoes the readings of every withdrawn content. Gives the rows removed and restored."""
    con.execute(
        """CREATE OR REPLACE TEMP TABLE undone AS SELECT number FROM readings
        WHERE edition IN (SELECT edition FROM readings WHERE digest IN (FROM withdrawn))"""
    )
    dirty, removed, restored = DirtyDays(), 0, 0
    for feed in feeds_of(monitor):
        table, aside = feed.table, replaced(feed.table)
        removed += remove(con, feed, dirty, "reading IN (FROM undone)")
        con.execute(
            f"""CREATE OR REPLACE TEMP TABLE returning_rows AS
            SELECT rowid AS place, key FROM {aside}
            WHERE key NOT IN (SELECT key FROM {table})
                AND (displaced_by IS NULL OR displaced_by IN (FROM undone))"""
        )
        returning = "rowid IN (SELECT place FROM returning_rows)"
        con.execute(
            f"INSERT INTO {table} BY NAME "
            f"SELECT * EXCLUDE (displaced_by) FROM {aside} WHERE {returning}"
        )
        con.execute(f"DELETE FROM {aside} WHERE {returning}")
        restored += scalar(con, "SELECT count(DISTINCT key) FROM returning_rows")
        dirty.note(con, feed, "key IN (SELECT key FROM returning_rows)")
        deduplicate(con, feed, dirty, new="false", inserted=0)
    for table, column in (
        ("quarantine", "reading"),
        ("corrections", "reading"),
        ("readings", "number"),
    ):
        con.execute(f"DELETE FROM {table} WHERE {column} IN (FROM undone)")
    mark_matched(con, monitor, anew=True)
    recount(con, monitor, metadata, dirty)
    metadata.learnt = {
        name: [value for value in values if value in metadata.labels.get(name, values)]
        for name, values in metadata.learnt.items()
    }
    request_scrub(con)
    return removed, restored
