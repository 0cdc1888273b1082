"""Leaves one row for each id, by a rule that does not depend on the order of arrival."""

from duckdb import DuckDBPyConnection

from ..fairness.errors import FairkeepError
from .counting import Stale
from .feeds import Feed, group_column
from .reading.rows import Kind
from .store import quoted, scalar

_UNRELATED_ROWS, _UNRELATED_SHARE = 50, 0.2


def settle(
    con: DuckDBPyConnection, feed: Feed, stale: Stale, first_reading: int, inserted: int
) -> int:
    """Removes the rows that lose to another of their id, and notes the days that change.

    Returns the number of corrections.
    """
    table, new = feed.table, f"reading >= {first_reading}"
    mostly_new = 2 * inserted >= scalar(con, f"SELECT count(*) FROM {table}")
    among = "true" if mostly_new else f"key IN (SELECT key FROM {table} WHERE {new})"
    if not scalar(
        con,
        f"""CREATE OR REPLACE TEMP TABLE contested AS
        SELECT key FROM {table} WHERE {among} GROUP BY key HAVING count(*) > 1""",
    ):
        stale.note(con, feed, new)
        return 0
    con.execute(f"CREATE OR REPLACE TEMP TABLE rivals AS {_rivals(feed, new)}")
    # Ids that start again in each file would otherwise overwrite the whole history, unseen.
    unrelated = scalar(con, "SELECT count(*) FROM rivals WHERE corrects AND unrelated")
    if unrelated > max(_UNRELATED_ROWS, max(_UNRELATED_SHARE, feed.plan.max_bad_share) * inserted):
        raise FairkeepError(
            f"{unrelated:,} rows share their {feed.plan.columns[0]!r} with a decision of another "
            "time and group; name as id a column that is unique to a decision, in all files"
        )
    # A row that merely came again leaves its days' counts as they are.
    changed = "key NOT IN (SELECT key FROM rivals WHERE unchanged)"
    losing = "rowid IN (SELECT place FROM rivals WHERE loses)"
    stale.note(con, feed, f"{new} AND {changed}")
    stale.note(con, feed, f"NOT {new} AND {losing} AND {changed}")
    con.execute(f"DELETE FROM {table} WHERE {losing}")
    return scalar(con, "INSERT INTO corrections SELECT reading, line FROM rivals WHERE corrects")


def _rivals(feed: Feed, new: str) -> str:
    """A query that ranks the rows of each contested id. It sorts numbers only, for speed."""
    labels = {field.name for field in feed.plan.fields if field.kind is Kind.LABEL}
    values = {
        name: f"lower(trim({quoted(name)}))" if name in labels else quoted(name)
        for name in feed.stored
        if name != "instant"
    }
    groups = [value for name, value in values.items() if name.startswith(group_column(""))]
    time = "TIMESTAMP 'epoch'" if feed.joins_on else "time"
    return f"""
    WITH files AS (
        SELECT *, dense_rank() OVER (ORDER BY path)::INTEGER AS file,
            rank() OVER (ORDER BY written, path, number)::INTEGER AS writing
        FROM readings
    ), claims AS MATERIALIZED (
        SELECT t.rowid AS place, key, reading, line, file, edition, writing, {time} AS time,
            hash(id || ' ') AS twin,  -- tells apart two ids that share a key
            hash({", ".join(values.values())}) AS content,
            hash({", ".join(groups) or 0}) AS cell,
            hash({", ".join(map(quoted, feed.stored))}) AS verbatim,
            {new} AND NOT again AS news,
            cut IS NOT DISTINCT FROM 'id' AND line > settled AS unsure,  -- 12 may become 123
            epoch({time}) > written + 366 * 86400 AS misdated
        FROM {feed.table} t JOIN files ON number = reading
        WHERE key IN (SELECT key FROM contested)
    )
    SELECT place, key, reading, line, row_number() OVER ranks > 1 AS loses,
        content <> lead(content) OVER ranks AND (news OR lead(news) OVER ranks) AS corrects,
        cell <> lead(cell) OVER ranks AND time <> lead(time) OVER ranks AS unrelated,
        NOT {new} AND verbatim = first(verbatim) OVER ranks AS unchanged
    FROM claims
    JOIN (SELECT twin, file, max(edition) AS latest FROM claims GROUP BY ALL) USING (twin, file)
    WINDOW ranks AS (
        PARTITION BY key, twin
        ORDER BY unsure, edition < latest, misdated, time DESC, writing DESC, line DESC, verbatim
    )"""


def remove(con: DuckDBPyConnection, feed: Feed, stale: Stale, where: str) -> int:
    """Deletes rows of the feed, and marks their days for recounting."""
    stale.note(con, feed, where)
    return scalar(con, f"DELETE FROM {feed.table} WHERE {where}")


def remove_renamed(con: DuckDBPyConnection, first_reading: int) -> None:
    """After a change of the id column, deletes the rows that were read again under new ids."""
    con.execute(
        f"""DELETE FROM decisions USING readings, (
            SELECT path, min(time) AS since FROM decisions JOIN readings ON number = reading
            WHERE reading >= {first_reading} GROUP BY path
        ) fresh
        WHERE number = reading AND reading < {first_reading} AND readings.path = fresh.path
            AND time >= since"""
    )
