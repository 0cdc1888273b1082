"""Where a monitor stands, small enough for `fairkeep status` to read at once."""

from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import TYPE_CHECKING

from ..fairness.tolerance import State
from ..settings import Monitor
from .health import FeedHealth
from .ledger import Kind
from .outbox import Undelivered
from .published import from_json, read_file, to_json, write_file
from .record import ATTEMPTS, Problem, Record, Stage

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@dataclass(frozen=True)
class AlarmStatus:
    """The earliest alarm that is still open."""

    date: date
    """The day of the data on which the evidence crossed the line."""
    summary: str
    cause: str | None = None


@dataclass(frozen=True)
class LastRun:
    """What the latest run found."""

    as_of: date
    ran_at: datetime
    state: State
    alarm: AlarmStatus | None
    feed: FeedHealth
    judged_to: date | None
    """The last day of data that incidents reflect; a run as of an earlier day only looks back."""
    silences: tuple[int, ...] = ()
    """Before each of the latest deliveries, the age in days of the newest decision."""


@dataclass(frozen=True)
class ChangeStatus:
    id: str
    method: str
    state: Stage
    version: str
    proposed: date


@dataclass(frozen=True)
class IncidentStatus:
    id: str
    problem: Problem
    opened: date
    summary: str
    acknowledged_by: str | None
    snoozed_until: date | None


@dataclass(frozen=True)
class Status:
    """One monitor in `fairkeep status`. The defaults describe one that has never run."""

    state: State = State.INCONCLUSIVE
    rows: int = 0
    alarm: AlarmStatus | None = None
    changes: tuple[ChangeStatus, ...] = ()
    incidents: tuple[IncidentStatus, ...] = ()
    """The open ones."""
    retraining: str | None = None
    """Why the latest retraining gave no proposal, while that still matters."""
    as_of: date | None = None
    ran_at: datetime | None = None
    feed: FeedHealth | None = None
    undelivered: tuple[Undelivered, ...] = ()
    intact: bool = True
    """Whether the ledger and the exported policy were as written."""


def save_last_run(con: "DuckDBPyConnection", last_run: LastRun) -> None:
    con.execute("DELETE FROM memos WHERE name = 'reading'")
    con.execute("INSERT INTO memos VALUES ('reading', ?)", [to_json(last_run).decode()])


def load_last_run(con: "DuckDBPyConnection") -> LastRun | None:
    row = con.execute("SELECT value FROM memos WHERE name = 'reading'").fetchone()
    return from_json(LastRun, row[0]) if row else None


def read_status(monitor: Monitor) -> Status:
    return read_file(Status, monitor.folder / "status.json") or Status()


def publish_status(monitor: Monitor, status: Status) -> None:
    write_file(monitor.folder / "status.json", to_json(status))


def mark_failed(monitor: Monitor, failure: str) -> None:
    """Shows a failure that the store could not record, until the store works again."""
    status = read_status(monitor)
    unrecorded = IncidentStatus("", Problem.FAILURE, monitor.today(), failure, None, None)
    incidents = (*(each for each in status.incidents if each.id), unrecorded)
    publish_status(monitor, replace(status, state=unwatched(status.state), incidents=incidents))


def unwatched(state: State) -> State:
    """The last good figures say nothing about today, but a breach stays one."""
    return state if state is State.BREACHED else State.STALE


def summarize(
    record: Record, last_run: LastRun | None, undelivered: tuple[Undelivered, ...], whole: bool
) -> Status:
    state = last_run.state if last_run else State.INCONCLUSIVE
    if record.open_incident(Problem.FAILURE):
        state = unwatched(state)
    attempt = record.last(*ATTEMPTS, Kind.RESOLVED)
    breach = record.open_incident(Problem.BREACH)
    if breach:
        attempt = breach.last(*ATTEMPTS)
    unrepaired = attempt and attempt.kind in (Kind.WAITING, Kind.NO_SAFE_REPAIR)
    return Status(
        state=state,
        rows=last_run.feed.rows if last_run else 0,
        alarm=last_run.alarm if last_run else None,
        changes=tuple(
            ChangeStatus(each.id, each.method, each.state, each.version, each.proposed.as_of)
            for each in record.changes.values()
        ),
        incidents=tuple(
            IncidentStatus(
                id=each.id,
                problem=each.problem,
                opened=each.opened.as_of,
                summary=each.raised.reason,
                acknowledged_by=each.muted.actor if each.muted else None,
                snoozed_until=each.snoozed_until,
            )
            for each in record.incidents.values()
            if each.is_open
        ),
        retraining=attempt.reason if attempt and unrepaired else None,
        as_of=last_run.as_of if last_run else None,
        ran_at=last_run.ran_at if last_run else None,
        feed=last_run.feed if last_run else None,
        undelivered=undelivered,
        intact=whole,
    )
