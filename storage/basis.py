"""What the stored rows and counts rest on, and how the store follows a change of settings."""

from dataclasses import dataclass, field
from datetime import date
from secrets import token_hex

from duckdb import DuckDBPyConnection

from ..fairness.errors import FairkeepError
from ..settings import Monitor
from .feeds import TABLES, columns_of, feeds_of, fingerprint, label_fields
from .published import from_json, to_json
from .reading.sheet import column_key
from .store import quoted, request_scrub, scalar

_FIXED = {"key", "reading", "line", "id", "time", "matched"}
_FIXED_IN_COUNTS = {"day", "selected", "n", "first", "score_bin", "score"}


@dataclass
class Basis:
    salt: str = field(default_factory=lambda: token_hex(16))
    """Mixed into the digests of forgotten ids."""
    settings: str = ""
    """The fingerprint of the settings under which the counts were made."""
    hashing: str = ""
    timezone: str = "UTC"
    sources: dict[str, str] = field(default_factory=dict)
    """The source's column for each stored one, as `feed/name`."""
    labels: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each column of the counts, how many decisions have each spelling."""
    anchor_end: date | None = None
    """The day by which the log had its first 10,000 decisions, which fix the next three."""
    edges: tuple[float, ...] = ()
    median: float | None = None
    is_text: dict[str, bool] = field(default_factory=dict)
    kept_from: date | None = None
    """Retention has removed the rows of earlier days, so their counts are final."""


def load_basis(con: DuckDBPyConnection) -> Basis:
    value = scalar(con, "SELECT value FROM basis")
    return from_json(Basis, value) if value else Basis()


def save_basis(con: DuckDBPyConnection, basis: Basis) -> None:
    value = to_json(basis).decode()
    if value != scalar(con, "SELECT value FROM basis"):
        con.execute("DELETE FROM basis")
        con.execute("INSERT INTO basis VALUES (?)", [value])


def settings_print(monitor: Monitor) -> str:
    """Changes with any setting that the stored columns or the counts depend on."""
    feeds = [(feed.name, feed.joins_on, feed.shape) for feed in feeds_of(monitor)]
    cutoff = monitor.cutoff and (monitor.cutoff.at_least, monitor.cutoff.at_most)
    return fingerprint(feeds, sorted(monitor.bands.items()), cutoff, monitor.timezone)


def require_current(monitor: Monitor, basis: Basis) -> None:
    if basis.settings != settings_print(monitor):
        raise FairkeepError(
            f"the logs of {monitor.name} have not been read under these settings; "
            "run `fairkeep run` first"
        )


def source_columns(monitor: Monitor) -> dict[str, str]:
    return {
        f"{feed.name}/{field.name}": column_key(field.column)
        for feed in feeds_of(monitor)
        for field in feed.plan.fields
    }


def adapt(con: DuckDBPyConnection, monitor: Monitor, basis: Basis) -> bool:
    """Fits the tables to the settings, keeping every row. Says whether all must be recounted."""
    changed = basis.settings != settings_print(monitor)
    if changed:
        _fit_tables(con, monitor)
        basis.settings = settings_print(monitor)
    if basis.timezone != monitor.timezone:
        con.execute(
            "UPDATE decisions SET time = timezone(?, timezone('UTC', instant)) "
            "WHERE instant IS NOT NULL",
            [monitor.timezone],
        )
        basis.timezone = monitor.timezone
    # DuckDB may change its hash function between versions.
    hashing = scalar(con, "SELECT concat(hash('7'), hash(repeat('long id ', 5)))")
    if basis.hashing != hashing:
        for table in TABLES.values():
            con.execute(f"UPDATE {table} SET key = hash(id)")
        if monitor.person:
            con.execute("UPDATE decisions SET person_key = hash(person) WHERE person IS NOT NULL")
        basis.hashing = hashing
    return changed


def _fit_tables(con: DuckDBPyConnection, monitor: Monitor) -> None:
    feeds = {feed.name: feed for feed in feeds_of(monitor)}
    named = {name for feed in feeds.values() for name in feed.stored}
    dropped = False
    for name, table in TABLES.items():
        wanted = feeds[name].stored if name in feeds else {}
        if "person" in wanted:
            wanted["person_key"] = "UBIGINT"
        dropped |= _fit(con, table, wanted, _FIXED | (named if name == "logs" else set()))
    for table in ("counts", "histogram"):
        _fit(con, table, dict.fromkeys(label_fields(monitor), "VARCHAR"), _FIXED_IN_COUNTS)
    for name, feed in feeds.items():
        # Should the settings change back, what was read under them is no longer what is stored.
        query = "UPDATE readings SET shape = '' WHERE feed = ? AND shape <> ?"
        con.execute(query, [name, feed.shape])
    for name in TABLES.keys() - feeds.keys():
        dropped |= bool(scalar(con, f"DELETE FROM {TABLES[name]}"))
        con.execute("DELETE FROM readings WHERE feed = ?", [name])
    if dropped:
        request_scrub(con)


def _fit(con: DuckDBPyConnection, table: str, wanted: dict[str, str], spared: set[str]) -> bool:
    """Adds and drops columns; says whether it dropped any."""
    present = columns_of(con, table)
    for name, kind in wanted.items():
        if name not in present:
            con.execute(f"ALTER TABLE {table} ADD COLUMN {quoted(name)} {kind}")
    unwanted = [name for name in present if name not in wanted and name not in spared]
    for name in unwanted:
        con.execute(f"ALTER TABLE {table} DROP COLUMN {quoted(name)}")
    return bool(unwanted)
