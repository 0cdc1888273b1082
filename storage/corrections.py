"""Leaves one row for each id, by a rule that does not depend on the order of arrival."""

from duckdb import DuckDBPyConnection

from .counting import Stale
from .feeds import Feed
from .store import quoted, scalar

# The later time wins, unless it lies over a year after its file was written and so is a slip.
_BY_TIME = "epoch(time) < written + 366 * 86400 DESC, time DESC,"
_BY_WRITING = "written DESC, path DESC, reading DESC, line DESC, content"


def settle(
    con: DuckDBPyConnection, feed: Feed, stale: Stale, first_reading: int, was_empty: bool
) -> int:
    """Removes the rows that lose to another of their id; returns how many were corrections."""
    table, new = feed.table, f"reading >= {first_reading}"
    among = "true" if was_empty else f"key IN (SELECT key FROM {table} WHERE {new})"
    if not scalar(
        con,
        f"""CREATE OR REPLACE TEMP TABLE contested AS
        SELECT key FROM {table} WHERE {among} GROUP BY key HAVING count(*) > 1""",
    ):
        return 0
    values = [
        f"lower(trim({quoted(name)}))" if kind == "VARCHAR" else quoted(name)
        for name, kind in feed.stored.items()
        if name != "instant"
    ]
    time, by_time = ("NULL", "") if feed.joins_on else ("time", _BY_TIME)
    con.execute(
        f"""CREATE OR REPLACE TEMP TABLE rivals AS
        WITH claims AS (
            SELECT t.rowid AS place, id, {time} AS time, reading, line, path, written, again,
                hash({", ".join(values)}) AS content,
                edition = max(edition) OVER (PARTITION BY id, path) AS standing,
                cut AND line > settled AS unsure
            FROM {table} t JOIN readings ON number = reading
            WHERE key IN (SELECT key FROM contested)
        )
        SELECT place, reading, line, row_number() OVER ranks > 1 AS loses,
            content <> lead(content) OVER ranks
            AND ({new} AND NOT again OR lead({new} AND NOT again) OVER ranks) AS corrects
        FROM claims
        WINDOW ranks AS (PARTITION BY id ORDER BY unsure, standing DESC, {by_time} {_BY_WRITING})"""
    )
    remove(con, feed, stale, "rowid IN (SELECT place FROM rivals WHERE loses)")
    return scalar(con, "INSERT INTO corrections SELECT reading, line FROM rivals WHERE corrects")


def remove(con: DuckDBPyConnection, feed: Feed, stale: Stale, where: str) -> int:
    """Deletes rows of the feed, and marks their days for recounting."""
    stale.note(con, feed, where)
    return scalar(con, f"DELETE FROM {feed.table} WHERE {where}")
