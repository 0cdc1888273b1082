"""The store's tables, and the migrations that bring an older store up to date."""

from collections.abc import Sequence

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

MIGRATIONS = (_REVIEW_TABLES + _LOG_TABLES,)
"""The SQL that takes a store from each version to the next. Append; never edit a released one."""


def migrate(con: DuckDBPyConnection, name: str, migrations: Sequence[str] = MIGRATIONS) -> None:
    """Brings the store to the newest version. Call it inside a transaction."""
    con.execute("CREATE TABLE IF NOT EXISTS schema_version AS SELECT 0 AS version")
    [(version,)] = con.execute("SELECT version FROM schema_version").fetchall()
    if version > len(migrations):
        raise FairkeepError(
            f"{name} was written by a newer Fairkeep (store version {version}; this one reads up "
            f"to {len(migrations)}); upgrade Fairkeep"
        )
    for number, migration in enumerate(migrations[version:], start=version + 1):
        con.execute(migration)
        con.execute("UPDATE schema_version SET version = ?", [number])
