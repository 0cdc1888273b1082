"""Removes rows for good: one person's on request, and everyone's after the retention period."""

from datetime import date, timedelta

import pyarrow as pa
from duckdb import DuckDBPyConnection

from ..fairness.errors import FairkeepError
from ..settings import Monitor
from .basis import Basis, adapt, load_basis, require_current, save_basis
from .corrections import remove
from .counting import Stale, recount
from .feeds import Feed, feeds_of, over
from .reading.values import read_ids
from .store import literal, open_store, request_scrub, scalar, transaction


def forget(monitor: Monitor, *, id: str | None = None, person: str | None = None) -> int:
    """Erases one decision, or all of a person's, from every feed; returns the rows erased.

    The values leave the file's bytes and the counts. A salted digest stays, so that the rows are
    not taken again; it is kept even if nothing is stored yet.
    """
    if (id is None) == (person is None):
        raise FairkeepError("give either the id of a decision or a person")
    # Without a person column, each decision stands for one person.
    kind = "person" if person is not None and monitor.person else "id"
    value = read_ids(pa.array([person if id is None else id]), kind, ())[0][0].as_py()
    if value is None:
        raise FairkeepError(f"the {kind} to forget is empty; give it as the log spells it")
    with open_store(monitor) as con, transaction(con):
        basis = load_basis(con)
        if not basis.settings:
            adapt(con, monitor, basis)
        require_current(monitor, basis)
        con.execute(
            f"CREATE TEMP TABLE leaving AS SELECT '{kind}' AS kind, $1::VARCHAR AS value "
            f"UNION SELECT 'id', id FROM decisions WHERE {kind} = $1",
            [value],
        )
        if kind == "id" and monitor.person:
            # What a feed says about the person goes with their last decision.
            con.execute(
                """INSERT INTO leaving SELECT 'fed', person FROM decisions
                WHERE person IN (SELECT person FROM decisions WHERE id = ?)
                GROUP BY person HAVING count(*) = 1""",
                [value],
            )
        con.execute(f"INSERT INTO forgotten SELECT {_digest(basis, 'kind', 'value')} FROM leaving")
        stale, erased = Stale(), 0
        for feed in reversed(feeds_of(monitor)):
            kinds = ", ".join(map(literal, _kinds(feed)))
            rows = f"id IN (SELECT value FROM leaving WHERE kind IN ({kinds}))"
            erased += remove(con, feed, stale, rows)
        recount(con, monitor, basis, stale)
        save_basis(con, basis)
        request_scrub(con)
    return erased


def admitted(con: DuckDBPyConnection, feed: Feed, basis: Basis, rows: pa.Table) -> str:
    """The condition that incoming `rows` meet unless they were forgotten or have expired."""
    conditions = [
        f"time >= '{basis.kept_from}'" if basis.kept_from and not feed.joins_on else "true"
    ]
    if scalar(con, "SELECT count(*) FROM forgotten"):
        if "person" in feed.stored:
            # The other feeds may know a forgotten person's new decisions by their ids alone.
            over(
                con,
                rows,
                f"""INSERT INTO forgotten SELECT {_digest(basis, "'id'", "id")} FROM given
                WHERE {_digest(basis, "'person'", "person")} IN (FROM forgotten)
                EXCEPT FROM forgotten""",
            )
        conditions += [
            f"{_digest(basis, literal(kind), 'id')} NOT IN (FROM forgotten)"
            for kind in _kinds(feed)
        ]
    return " AND ".join(conditions)


def _kinds(feed: Feed) -> tuple[str, ...]:
    """The kinds of forgotten value that the feed's `id` may hold."""
    return ("person", "fed") if feed.joins_on == "person" else ("id",)


def _digest(basis: Basis, kind: str, value: str) -> str:
    return f"sha256('{basis.salt}' || {kind} || ' ' || {value})"


def expire(con: DuckDBPyConnection, monitor: Monitor, basis: Basis, today: date) -> int:
    """Deletes the rows that are past retention, keeping their counts; returns the decisions."""
    if not monitor.retention_days:
        return 0
    # A run dated ahead, perhaps by a slip, must not destroy rows that are still due to be kept.
    horizon = min(today, date.today()) - timedelta(monitor.retention_days)
    last = scalar(con, f"SELECT max(time)::DATE FROM decisions WHERE time < '{horizon}'")
    expired = others = 0
    if last:
        basis.kept_from = max(last + timedelta(1), basis.kept_from or date.min)
        expired = scalar(con, f"DELETE FROM decisions WHERE time < '{horizon}'")
    for feed in feeds_of(monitor)[1:]:
        others += scalar(
            con,
            f"""DELETE FROM {feed.table} f
            WHERE NOT EXISTS (FROM decisions d WHERE d.{feed.join_key} = f.key) AND (
                matched
                OR reading IN (SELECT number FROM readings WHERE written < epoch(DATE '{horizon}'))
            )""",
        )
    if expired or others:
        request_scrub(con)
    return expired
