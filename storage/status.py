"""Where a monitor stands, small enough for `fairkeep status` to read at once."""

from dataclasses import dataclass, replace
from datetime import date, datetime

from ..fairness.tolerance import State
from ..settings import Monitor
from .health import FeedHealth
from .ledger import Kind
from .outbox import Undelivered
from .published import read_file, to_json, write_file
from .record import Problem, Record, Stage


@dataclass(frozen=True)
class AlarmStatus:
    """The earliest alarm that is still open."""

    date: date
    """The day of the data on which the evidence crossed the line."""
    summary: str
    cause: str | None = None


@dataclass(frozen=True)
class Reading:
    """What the latest run found."""

    as_of: date
    ran_at: datetime
    state: State
    alarm: AlarmStatus | None
    feed: FeedHealth
    judged_to: date | None
    """The last day of data that incidents reflect; a run as of an earlier day only looks back."""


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


def read_status(monitor: Monitor) -> Status:
    return read_file(Status, monitor.folder / "status.json") or Status()


def publish_status(monitor: Monitor, status: Status) -> None:
    write_file(monitor.folder / "status.json", to_json(status))


def mark_failed(monitor: Monitor, failure: str) -> None:
    """Shows a failure that the store could not record, until the store works again."""
    status = read_status(monitor)
    unrecorded = IncidentStatus("", Problem.FAILURE, monitor.today(), failure, None, None)
    incidents = (*(each for each in status.incidents if each.id), unrecorded)
    publish_status(monitor, replace(status, state=_unwatched(status.state), incidents=incidents))


def _unwatched(state: State) -> State:
    """The last good figures say nothing about today, but a breach stays one."""
    return state if state is State.BREACHED else State.STALE


def summarize(
    record: Record, reading: Reading | None, undelivered: tuple[Undelivered, ...], whole: bool
) -> Status:
    state = reading.state if reading else State.INCONCLUSIVE
    if record.open_incident(Problem.FAILURE):
        state = _unwatched(state)
    attempt = record.last(Kind.WAITING, Kind.NO_SAFE_REPAIR, Kind.PROPOSED, Kind.RESOLVED)
    breach = record.open_incident(Problem.BREACH)
    if breach:
        attempt = breach.last(Kind.WAITING, Kind.NO_SAFE_REPAIR, Kind.PROPOSED)
    unrepaired = attempt and attempt.kind in (Kind.WAITING, Kind.NO_SAFE_REPAIR)
    return Status(
        state=state,
        rows=reading.feed.rows if reading else 0,
        alarm=reading.alarm if reading else None,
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
        as_of=reading.as_of if reading else None,
        ran_at=reading.ran_at if reading else None,
        feed=reading.feed if reading else None,
        undelivered=undelivered,
        intact=whole,
    )
