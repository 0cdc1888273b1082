"""The store's tables, and the migrations that bring an older store up to date."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress

from duckdb import DuckDBPyConnection

from ..fairness.errors import FairkeepError

_REVIEW_TABLES = """
CREATE TABLE ledger (seq BIGINT NOT NULL, entry VARCHAR NOT NULL, hash VARCHAR NOT NULL);
CREATE TABLE outbox (
    id VARCHAR NOT NULL, seq BIGINT NOT NULL, channel VARCHAR NOT NULL, alert VARCHAR NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0, failure VARCHAR, delivered BOOLEAN NOT NULL DEFAULT false
);
CREATE TABLE memos (name VARCHAR NOT NULL, value VARCHAR NOT NULL);
"""

# The settings add their own columns to the first five; see feeds.py.
_LOG_TABLES = """
CREATE TABLE decisions (key UBIGINT, reading INTEGER, line BIGINT, id VARCHAR, time TIMESTAMP);
CREATE TABLE outcomes (key UBIGINT, reading INTEGER, line BIGINT, id VARCHAR, matched BOOLEAN);
CREATE TABLE attributes (key UBIGINT, reading INTEGER, line BIGINT, id VARCHAR, matched BOOLEAN);
CREATE TABLE counts (day DATE, selected BOOLEAN, n BIGINT, first BIGINT);
CREATE TABLE histogram (
    day DATE, selected BOOLEAN, n BIGINT, first BIGINT, score_bin DOUBLE, score DOUBLE
);
CREATE TABLE readings (
    number INTEGER, edition INTEGER, feed VARCHAR, path VARCHAR, shape VARCHAR, stamp VARCHAR,
    size BIGINT, digest VARCHAR, written DOUBLE, rows BIGINT, settled BIGINT, style VARCHAR,
    cut VARCHAR, again BOOLEAN, refusal VARCHAR
);
CREATE TABLE quarantine (reading INTEGER, line BIGINT, cause VARCHAR);
CREATE TABLE corrections (reading INTEGER, line BIGINT);
CREATE TABLE forgotten (digest VARCHAR);
CREATE TABLE basis (value VARCHAR);
CREATE TABLE scrub (due BOOLEAN);
"""

_UNDO_TABLES = """
CREATE TABLE replaced_decisions AS SELECT *, NULL::INTEGER AS displaced_by FROM decisions LIMIT 0;
CREATE TABLE replaced_outcomes AS SELECT *, NULL::INTEGER AS displaced_by FROM outcomes LIMIT 0;
CREATE TABLE replaced_attributes AS SELECT *, NULL::INTEGER AS displaced_by FROM attributes LIMIT 0;
CREATE TABLE withdrawn (digest VARCHAR);
CREATE OR REPLACE TABLE quarantine AS
    SELECT q.*, NULL::VARCHAR AS value, d.* EXCLUDE (reading, line)
    FROM quarantine q LEFT JOIN (FROM decisions LIMIT 0) d ON false;
CREATE OR REPLACE TABLE readings AS
    SELECT readings.*, first_day, last_day, false AS waiting, '' AS refusal_code
    FROM readings LEFT JOIN (
        SELECT reading, min(time)::DATE AS first_day, max(time)::DATE AS last_day
        FROM decisions GROUP BY reading
    ) ON number = reading ORDER BY number;
"""


def _to_version_2(con: DuckDBPyConnection) -> None:
    con.execute(_UNDO_TABLES)
    for table in ("counts", "histogram"):
        con.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT *, first AS weekly FROM {table}")
    # Version 1 quoted cells in its causes.
    con.execute(
        r"""UPDATE quarantine SET cause = regexp_replace(cause, ' ([''"]).* \(list', ' (list')"""
    )
    con.execute("UPDATE readings SET stamp = '' WHERE refusal IS NOT NULL")
    # It also kept a decimal id as 7.0000000000, which joined nothing.
    columns = [name for name, *_ in con.execute("DESCRIBE decisions").fetchall()]
    renamed = 0
    ids = [(table, "id", "key") for table in ("decisions", "outcomes", "attributes")]
    for table, name, key in ids + [("decisions", "person", "person_key")] * ("person" in columns):
        plain = rf"regexp_replace({name}, '\.0+$|E-\d+$', '')"
        renamed += con.execute(
            rf"""UPDATE {table} SET {name} = {plain}, {key} = hash({plain})
            WHERE regexp_full_match({name}, '\d+\.0+|0E-\d+')"""
        ).fetchall()[0][0]
    for (text,) in con.execute("SELECT value FROM basis").fetchall():
        metadata = json.loads(text)
        # A running monitor keeps the unfavorable values and score direction that it had.
        verdicts = {"decision", "outcome", "recommended"} & metadata["labels"].keys()
        metadata["learnt"] = {name: list(metadata["labels"][name]) for name in verdicts}
        metadata["favorable"] = "high"
        metadata["fixed_bins"] = bool(metadata.pop("edges"))
        for (entry,) in con.execute("SELECT entry FROM ledger ORDER BY seq").fetchall():
            # An altered entry is left for `verify` to report.
            with suppress(ValueError, KeyError, TypeError):
                settings = json.loads(entry)["details"]["settings"]
                metadata["retention_days"] = settings["retention_days"]
        if renamed or "person" in columns:
            metadata["settings"] = "outdated"  # The next run joins and counts them again.
        con.execute("UPDATE basis SET value = ?", [json.dumps(metadata)])


Migration = str | Callable[[DuckDBPyConnection], None]
MIGRATIONS: tuple[Migration, ...] = (_REVIEW_TABLES + _LOG_TABLES, _to_version_2)
"""What takes a store from each version to the next. Append; never edit a released one."""


def migrate(
    con: DuckDBPyConnection, name: str, migrations: Sequence[Migration] = MIGRATIONS
) -> None:
    """Brings the store to the newest version. Call it inside a transaction."""
    con.execute("CREATE TABLE IF NOT EXISTS schema_version AS SELECT 0 AS version")
    [(version,)] = con.execute("SELECT version FROM schema_version").fetchall()
    if version > len(migrations):
        raise FairkeepError(
            f"{name} was written by a newer Fairkeep (store version {version}; this one reads up "
            f"to {len(migrations)}); upgrade Fairkeep"
        )
    for number, migration in enumerate(migrations[version:], start=version + 1):
        if callable(migration):
            migration(con)
        else:
            con.execute(migration)
        con.execute("UPDATE schema_version SET version = ?", [number])
