"""Removes one person's rows for good, and keeps them from being read in again."""

from collections.abc import Callable

import pyarrow as pa
from duckdb import DuckDBPyConnection

from ..fairness.errors import FairkeepError
from ..settings import Monitor
from .counting import DirtyDays, recount
from .ingest.feeds import TABLES, Feed, columns_of, feeds_of, query_arrow, replaced
from .metadata import StoreMetadata, load_metadata, require_current, save_metadata
from .readers.values import read_ids
from .store import literal, request_scrub, scalar

_KINDS = {"id": ("id",), "person": ("person", "fed"), None: ("id", "person", "fed")}
"""The kinds of forgotten value that a feed's `id` may hold, by what the feed joins on."""


def forget(
    con: DuckDBPyConnection, monitor: Monitor, *, id: str | None = None, person: str | None = None
) -> int:
    """Erases one decision, or all of a person's, from every feed; returns the rows erased.

    The values leave the file's bytes and the counts. A salted digest stays, so that the rows are
    not taken again. Call it inside a transaction, and roll that back if nothing was erased.
    """
    if (id is None) == (person is None):
        raise FairkeepError("give either the id of a decision or a person")
    metadata = load_metadata(con)
    require_current(monitor, metadata)
    has_people = "person" in columns_of(con, "decisions")
    # Without a person column, each decision stands for one person.
    kind = "person" if person is not None and has_people else "id"
    value = read_ids(pa.array([person if id is None else id]), kind, ())[0][0].as_py()
    if value is None:
        raise FairkeepError(f"the {kind} to forget is empty; give it as the log spells it")
    theirs = " UNION ".join(
        f"SELECT 'id', id FROM {table} WHERE {kind} = $1 AND id IS NOT NULL"
        for table in ("decisions", replaced("decisions"), "quarantine")
    )
    con.execute(
        f"CREATE OR REPLACE TEMP TABLE leaving AS SELECT '{kind}' AS kind, $1::VARCHAR AS value "
        f"UNION {theirs}",
        [value],
    )
    if kind == "id" and has_people:
        # A person's attributes and outcomes are erased when their last decision is.
        con.execute(
            """INSERT INTO leaving SELECT 'fed', person FROM decisions
            WHERE person IN (SELECT person FROM decisions WHERE id = ?)
            GROUP BY person HAVING count(*) = 1""",
            [value],
        )
    con.execute(
        f"INSERT INTO forgotten SELECT {_digest(metadata, 'kind', 'value')} FROM leaving "
        "EXCEPT FROM forgotten"
    )
    erased = _erase(
        con,
        monitor,
        metadata,
        lambda column, kind: f"{column} IN (SELECT value FROM leaving WHERE kind = '{kind}')",
    )
    save_metadata(con, metadata)
    return erased


def erase_forgotten(con: DuckDBPyConnection, monitor: Monitor, metadata: StoreMetadata) -> int:
    """Erases the stored rows of everyone forgotten, as a restored backup may hold them."""
    return _erase(
        con,
        monitor,
        metadata,
        lambda column, kind: f"{_digest(metadata, literal(kind), column)} IN (FROM forgotten)",
    )


def _erase(
    con: DuckDBPyConnection,
    monitor: Monitor,
    metadata: StoreMetadata,
    holds: Callable[[str, str], str],
) -> int:
    """`holds(column, kind)` is the condition that a column holds a value of that kind to erase."""
    feeds, dirty, erased = {feed.name: feed for feed in feeds_of(monitor)}, DirtyDays(), 0
    # A feed that has left the settings keeps its rows for a week, so every table is searched.
    for name, table in reversed(TABLES.items()):
        feed = feeds.get(name)
        conditions = [holds("id", kind) for kind in _KINDS[feed and (feed.joins_on or "id")]]
        if "person" in columns_of(con, table):
            conditions.append(holds("person", "person"))
        rows = f"({' OR '.join(conditions)})"
        if feed:
            dirty.note(con, feed, rows)
        for each in (table, replaced(table), *["quarantine"] * (name == "logs")):
            erased += scalar(con, f"DELETE FROM {each} WHERE {rows}")
    recount(con, monitor, metadata, dirty)
    request_scrub(con)
    return erased


def admitted(con: DuckDBPyConnection, feed: Feed, metadata: StoreMetadata, rows: pa.Table) -> str:
    """The condition that incoming `rows` meet unless they were forgotten or have expired."""
    barred = [
        f"time < '{metadata.kept_from}'" if metadata.kept_from and not feed.joins_on else "false"
    ]
    if scalar(con, "SELECT count(*) FROM forgotten"):
        if "person" in feed.stored:
            barred.append(f"{_digest(metadata, literal('person'), 'person')} IN (FROM forgotten)")
            # The other feeds may know a forgotten person's new decisions by their ids alone.
            query_arrow(
                con,
                rows,
                f"""INSERT INTO forgotten SELECT {_digest(metadata, "'id'", "id")} FROM given
                WHERE id IS NOT NULL AND {barred[-1]} EXCEPT FROM forgotten""",
            )
        barred += [
            f"{_digest(metadata, literal(kind), 'id')} IN (FROM forgotten)"
            for kind in _KINDS[feed.joins_on or "id"]
        ]
    return f"({' OR '.join(barred)}) IS NOT TRUE"


def _digest(metadata: StoreMetadata, kind: str, value: str) -> str:
    return f"sha256('{metadata.salt}' || {kind} || ' ' || {value})"
