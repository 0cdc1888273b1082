"""Fits the store to a change of settings. Whatever that would erase waits a week first."""

from datetime import date, timedelta

from duckdb import DuckDBPyConnection

from ...fairness.errors import FairkeepError
from ...settings import Monitor
from ..metadata import StoreMetadata, settings_print
from ..store import quoted, request_scrub, scalar
from ..sums import SumColumns
from .feeds import TABLES, columns_of, feeds_of, label_fields, replaced

GRACE = timedelta(days=7)

FIXED = {"key", "reading", "line", "id", "time", "matched", "displaced_by", "cause", "value"}
_FIXED_IN_COUNTS = {"day", "selected", "n", "first", "weekly", "score_bin", "score"}


def adapt(con: DuckDBPyConnection, monitor: Monitor, metadata: StoreMetadata, today: date) -> bool:
    """Fits the tables to the settings, keeping every row. Says whether all must be recounted."""
    changed = metadata.settings != settings_print(monitor)
    metadata.today = max(today, metadata.today or today)
    grace = _Grace(metadata.leaving, metadata.today)
    _follow_retention(con, monitor, metadata, grace)
    if changed or metadata.leaving:
        _fit_tables(con, monitor, grace)
    metadata.settings, metadata.leaving = settings_print(monitor), grace.waiting
    if not monitor.selects_by_median:
        metadata.favorable = None
    elif not (favorable := monitor.favorable or metadata.favorable):
        raise FairkeepError(
            f"say which end of {monitor.score!r} is good for the person: add "
            'favorable = "low" or "high", or a cutoff'
        )
    else:
        changed, metadata.favorable = changed or favorable != metadata.favorable, favorable
    if metadata.timezone != monitor.timezone:
        for table in ("decisions", replaced("decisions")):
            con.execute(
                f"UPDATE {table} SET time = timezone(?, timezone('UTC', instant)) "
                "WHERE instant IS NOT NULL",
                [monitor.timezone],
            )
        metadata.timezone = monitor.timezone
    # DuckDB may change its hash function between versions.
    hashing = scalar(con, "SELECT concat(hash('7'), hash(repeat('long id ', 5)))")
    if metadata.hashing != hashing:
        for table in (*TABLES.values(), *map(replaced, TABLES.values()), "quarantine"):
            con.execute(f"UPDATE {table} SET key = hash(id)")
            if "person_key" in columns_of(con, table):
                con.execute(f"UPDATE {table} SET person_key = hash(person) WHERE person NOT NULL")
        metadata.hashing = hashing
    return changed


class _Grace:
    """Delays each erasure by a week from the first run that called for it."""

    def __init__(self, announced: dict[str, date], today: date) -> None:
        self.announced, self.today = announced, today
        self.waiting: dict[str, date] = {}

    def is_over(self, what: str) -> bool:
        due = self.announced.get(what, self.today + GRACE)
        if due > self.today:
            self.waiting[what] = due
        return due <= self.today


def _follow_retention(
    con: DuckDBPyConnection, monitor: Monitor, metadata: StoreMetadata, grace: _Grace
) -> None:
    days = monitor.retention_days
    shorter = days and days < (metadata.retention_days or days + 1)
    at_stake = shorter and scalar(con, "SELECT count(*) FROM decisions")
    if not at_stake or grace.is_over(f"the rows older than {days:,} days"):
        metadata.retention_days = days


def _fit_tables(con: DuckDBPyConnection, monitor: Monitor, grace: _Grace) -> None:
    feeds = {feed.name: feed for feed in feeds_of(monitor)}
    named = {name for feed in feeds.values() for name in feed.stored}
    for name, table in TABLES.items():
        tables = [table, replaced(table), *["quarantine"] * (name == "logs")]
        if name in feeds:
            wanted = feeds[name].stored
            if "person" in wanted:
                wanted["person_key"] = "UBIGINT"
            _fit(con, tables, wanted, FIXED | (named if name == "logs" else set()), grace)
            # Should the settings change back, what was read under them is no longer what is stored.
            query = "UPDATE readings SET shape = '' WHERE feed = ? AND shape <> ?"
            con.execute(query, [name, feeds[name].shape])
        elif not scalar(con, f"SELECT count(*) FROM {table}") or grace.is_over(f"the {name} feed"):
            if sum(scalar(con, f"DELETE FROM {each}") for each in tables):
                request_scrub(con)
            con.execute("DELETE FROM readings WHERE feed = ?", [name])
    labels = dict.fromkeys(label_fields(monitor), "VARCHAR") | SumColumns.of(monitor).stored
    _fit(con, ["counts", "histogram"], labels, _FIXED_IN_COUNTS, grace)


def _fit(
    con: DuckDBPyConnection,
    tables: list[str],
    wanted: dict[str, str],
    spared: set[str],
    grace: _Grace,
) -> None:
    """Adds and drops columns of tables that share them. The first is checked for data."""
    present = columns_of(con, tables[0])
    for name in (name for name in wanted if name not in present):
        for table in tables:
            con.execute(f"ALTER TABLE {table} ADD COLUMN {quoted(name)} {wanted[name]}")
    for name in (name for name in present if name not in wanted and name not in spared):
        what = name.removeprefix("text of ").removesuffix("_key")
        what = f"the {what}" if " " in what else f"the {what} column"
        if not scalar(con, f"SELECT count(*) FROM {tables[0]}") or grace.is_over(what):
            for table in tables:
                con.execute(f"ALTER TABLE {table} DROP COLUMN {quoted(name)}")
            request_scrub(con)
