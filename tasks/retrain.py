"""Tries the permitted remedies on the latest decisions, and records what came of it."""

import sys
from dataclasses import dataclass
from datetime import date, timedelta
from importlib import import_module
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from ..fairness.data import UNKNOWN, Decisions, Spread
from ..fairness.detection.results import Alarm
from ..fairness.errors import FairkeepError
from ..fairness.groupings import without_old_segments
from ..fairness.mitigations.catalog import MITIGATIONS
from ..fairness.policy.policy import VERSION_LENGTH
from ..fairness.repair.proposal import MAX_ROWS, Attempt, Repair, RepairVerdict, Rules, worth_trying
from ..settings import Monitor
from ..storage.figures import read_figures
from ..storage.ledger import SYSTEM, Kind, stored_links
from ..storage.policies import load_policy, policy_folder, save_policy
from ..storage.published import from_plain
from ..storage.queries import load_counts, load_decisions
from ..storage.record import ATTEMPTS, Change, Incident, Problem, Record, Stage
from ..storage.status import LastRun, load_last_run
from ..storage.store import open_store
from .measure import matured_until
from .recording import recording
from .review import Signature

UNNAMED = "unnamed"


@dataclass(frozen=True)
class RetrainRequest:
    """Who asks for a retraining, and why. By default it is Fairkeep, for the open breach."""

    by: str = SYSTEM
    reason: str = ""
    method: str | None = None

    def __post_init__(self) -> None:
        if self.by != SYSTEM:
            Signature(self.by or UNNAMED, self.reason)


@dataclass(frozen=True, kw_only=True)
class RetrainJob:
    """What one attempt works from."""

    monitor: Monitor
    request: RetrainRequest
    incident: Incident | None
    last_run: LastRun
    alarm: Alarm | None
    attempts: tuple[Attempt, ...]
    current: Change | None
    usable_rows: int
    decisions: Decisions


def retraining_due(monitor: Monitor) -> str | None:
    """A key for the attempt that the open breach now calls for, if it calls for one."""
    with open_store(monitor) as con:
        record, last_run = _read(con, monitor)
        incident = _calling(con, monitor, record, last_run)
    if incident is None:
        return None
    return f"{incident.id}-{incident.entries[-1].seq}-{last_run.as_of}-{last_run.feed.rows}"


def prepare(monitor: Monitor, request: RetrainRequest) -> RetrainJob | None:
    """None where Fairkeep itself asks and nothing is due any more."""
    if request.method and request.method not in monitor.remedies:
        raise FairkeepError(
            f"{monitor.name} does not list {request.method!r} in remedies; add it there first"
        )
    if not monitor.remedies:
        raise FairkeepError(f"{monitor.name} only watches; list a method in its remedies")
    with open_store(monitor) as con:
        record, last_run = _read(con, monitor)
        if request.by == SYSTEM and not _calling(con, monitor, record, last_run):
            return None
        if not last_run.feed.rows:
            raise FairkeepError(
                f"{monitor.name} has no decisions up to {last_run.as_of} to learn from"
            )
        era = record.era(last_run.as_of)
        incident = record.open_incident(Problem.BREACH)
        figures = read_figures(monitor)
        alarms = figures.watch.open_alarms if figures and figures.era == era else ()
        return RetrainJob(
            monitor=monitor,
            request=request,
            incident=incident,
            last_run=last_run,
            alarm=alarms[0] if alarms else None,
            attempts=_attempts(record),
            current=record.changes.get(era.change or ""),
            usable_rows=_usable_rows(con, monitor, last_run.as_of),
            decisions=without_old_segments(
                _latest(con, monitor, era.start, last_run.as_of), monitor.window_days
            ),
        )


def _latest(con: DuckDBPyConnection, monitor: Monitor, start: date | None, end: date) -> Decisions:
    """Where outcomes take months, the latest rows have none, so matured ones are loaded too."""
    matured = matured_until(monitor, end)
    if matured is None or (start and matured < start):
        return load_decisions(con, monitor, start=start, end=end, limit=MAX_ROWS)
    ripe = load_decisions(con, monitor, start=start, end=matured, limit=MAX_ROWS)
    later = matured + timedelta(days=1)
    return ripe.followed_by(load_decisions(con, monitor, start=later, end=end, limit=MAX_ROWS))


def search(job: RetrainJob, spread: Spread = map) -> Repair:
    """Fits the candidates and puts the chosen one through the gate. It holds no lock."""
    from ..fairness.repair.repairing import repair

    monitor, alarm = job.monitor, job.alarm
    estimator = _estimator(monitor)
    rules = Rules(
        tolerance=monitor.tolerance,
        remedies=(job.request.method,) if job.request.method else monitor.remedies,
        legal_basis=monitor.legal_basis,
        max_accuracy_loss=monitor.max_accuracy_loss,
        selection_rate=monitor.selection_rate,
        bands=monitor.bands,
        missing=monitor.missing,
        id_column=monitor.id or "id",
        score_column=monitor.score,
        matured_until=matured_until(monitor, job.last_run.as_of),
    )
    previous = job.current and load_policy(
        policy_folder(monitor.policies, job.current.sha256), sha256=job.current.sha256
    )
    return repair(
        job.decisions,
        rules,
        since=alarm.onset if alarm else None,
        attempts=job.attempts,
        alarmed=(alarm.reference, *alarm.outstanding) if alarm else (),
        previous=previous,
        estimator=estimator,
        spread=spread,
    )


def conclude(job: RetrainJob, result: Repair) -> str:
    """Records a proposal, or why there is none yet, and says which in a sentence."""
    monitor, request, alarm = job.monitor, job.request, job.last_run.alarm
    why = " ".join(result.reasons)
    if result.repeated:
        return f"Nothing has changed since the last attempt. {why}"
    saved = result.policy and save_policy(result.policy, monitor.policies)
    with recording(monitor, job.last_run.as_of) as recorder:
        record = recorder.record
        facts: dict[str, Any] = {
            "actor": request.by or UNNAMED,
            "incident": job.incident.id if job.incident else None,
            "attempt": result.attempt,
            "usable_rows": job.usable_rows,
            "trigger": request.reason or (alarm.summary if alarm else ""),
        }
        if not (saved and result.report):
            waiting = result.verdict is RepairVerdict.WAITING
            kind = Kind.WAITING if waiting else Kind.NO_SAFE_REPAIR
            told = job.incident and job.incident.last(kind)
            entry = recorder.note(kind, why, candidates=list(result.candidates), **facts)
            if job.incident and not waiting and not (told and told.seq > job.incident.raised.seq):
                recorder.alert(entry, "no safe repair found", *result.reasons)
            return f"{'No proposal yet' if waiting else 'No safe repair found'}. {why}"
        id = f"{monitor.name}-c{len(record.changes) + 1}"
        recorder.supersede(f"{id} is newer.")
        report, sha256 = result.report, saved[1]
        entry = recorder.note(
            Kind.PROPOSED,
            report.why,
            change=id,
            method=report.method,
            sha256=sha256,
            version=sha256[:VERSION_LENGTH],
            requested_by=request.by,
            cause=alarm and alarm.cause,
            last_day=job.last_run.feed.last_day,
            report=report,
            **facts,
        )
        review = f"Nothing changes until a person approves: fairkeep approve {id} --reason TEXT"
        recorder.alert(entry, f"{id} awaits review", report.why, review)
        return f"Proposed {id}. {report.why}"


def _read(con: DuckDBPyConnection, monitor: Monitor) -> tuple[Record, LastRun]:
    last_run = load_last_run(con)
    if last_run is None:
        raise FairkeepError(f"{monitor.name} has not run yet; start with `fairkeep run`")
    return Record.of(stored_links(con)), last_run


def _calling(
    con: DuckDBPyConnection, monitor: Monitor, record: Record, last_run: LastRun
) -> Incident | None:
    """The open breach, if nobody is acting on it and there is enough new data to try (again)."""
    incident = record.open_incident(Problem.BREACH)
    looking_back = last_run.judged_to and last_run.as_of < last_run.judged_to
    if not (incident and monitor.remedies and last_run.alarm) or looking_back:
        return None
    last, settings = incident.last(*ATTEMPTS), record.last(Kind.SETTINGS)
    declined = incident.last(Kind.REJECTED, Kind.ROLLED_BACK)
    if declined and declined.seq > max(incident.raised.seq, last.seq if last else 0):
        return None
    current = record.changes.get(record.era(last_run.as_of).change or "")
    on_trial = current and current.state is Stage.LIVE
    answers = record.changes_in(Stage.PROPOSED, Stage.APPROVED)
    if on_trial or any(change.proposed.incident == incident.id for change in answers):
        return None
    if last is None or last.seq < incident.raised.seq or (settings and last.seq < settings.seq):
        return incident
    attempt = from_plain(Attempt, last.details["attempt"])
    new_rows = _usable_rows(con, monitor, last_run.as_of) - last.details["usable_rows"]
    return incident if worth_trying([attempt], new_rows) else None


def _usable_rows(con: DuckDBPyConnection, monitor: Monitor, as_of: date) -> int:
    """All decisions; or, where every remedy waits for outcomes, those up to the last one known."""
    counts = load_counts(con, monitor, end=as_of)
    judged_on_them = any(definition.needs_outcomes for definition in monitor.tolerance.limits)
    waits = judged_on_them or all(MITIGATIONS[name].reads_outcomes for name in monitor.remedies)
    if counts.outcome is None or not waits:
        return int(counts.n.sum())
    ripe = counts.day <= np.datetime64(matured_until(monitor, as_of) or as_of)
    known = counts.day[ripe & (counts.outcome != UNKNOWN)]
    return int(counts.n[counts.day <= known.max()].sum()) if len(known) else 0


def _attempts(record: Record) -> tuple[Attempt, ...]:
    """Every attempt, by anyone, since the last fresh start: they share the gate's error rate."""
    incident = record.open_incident(Problem.BREACH)
    starts = [record.last(Kind.LIVE, Kind.ROLLED_BACK), incident and incident.opened]
    after = max((entry.seq for entry in starts if entry), default=0)
    made = (entry for entry in record.entries if entry.kind in ATTEMPTS and entry.seq > after)
    return tuple(from_plain(Attempt, entry.details["attempt"]) for entry in made)


def _estimator(monitor: Monitor) -> Any:
    """The team's own estimator, from a module that is installed or lies beside the settings."""
    if monitor.estimator is None:
        return None
    module, name = monitor.estimator.split(":")
    if str(monitor.root) not in sys.path:
        sys.path.append(str(monitor.root))
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise FairkeepError(
            f"estimator = {monitor.estimator!r} cannot be loaded ({error}); "
            "put the module beside fairkeep.toml"
        ) from None
    return found() if isinstance(found, type) or not hasattr(found, "fit") else found
