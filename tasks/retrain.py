"""Tries the permitted mitigations on the latest decisions, and records what came of it."""

import sys
from dataclasses import dataclass, replace
from datetime import date, timedelta
from importlib import import_module
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from ..fairness.data import UNKNOWN, Decisions
from ..fairness.errors import FairkeepError
from ..fairness.groupings import without_old_segments
from ..fairness.metrics.results import Group
from ..fairness.mitigations.catalog import MITIGATIONS
from ..fairness.policy.policy import VERSION_LENGTH
from ..fairness.repair.proposal import MAX_ROWS, Attempt, Repair, RepairVerdict, Rules, worth_trying
from ..ledger.events import (
    Attempted,
    NoSafeRepair,
    Problem,
    Proposed,
    Rejected,
    RolledBack,
    SettingsChanged,
    Waiting,
    WentLive,
)
from ..ledger.record import Incident, Record
from ..ledger.recording import recording
from ..ledger.review import Signature
from ..ledger.transitions import Stage
from ..settings import Monitor
from ..storage.actors import SYSTEM
from ..storage.last_run import LastRun, load_last_run
from ..storage.policies import load_policy, policy_folder, save_policy
from ..storage.queries import load_counts, load_decisions
from ..storage.store import open_store
from .declaration import HOUR, context, task
from .period import matured_until

DEPLOYMENT = "fairkeep"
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
    """What one attempt works from. It is read from the ledger, and holds no row."""

    request: RetrainRequest
    incident: str | None
    last_run: LastRun
    period_start: date | None
    current_sha256: str | None
    """Of the policy in use, if Fairkeep made it."""
    onset: date | None
    alarmed: tuple[Group, ...]
    """The groups that the alarm names, references included."""
    attempts: tuple[Attempt, ...]
    usable_rows: int


@dataclass(frozen=True)
class SearchResult:
    repair: Repair
    """Without its policy, which is on disk."""
    sha256: str | None


@task("check for retraining")
def retraining_due(monitor: Monitor) -> str | None:
    """A key for the attempt that the open breach now calls for, if it calls for one."""
    with open_store(monitor) as con:
        record, last_run = _read(con, monitor)
        incident = _breach_to_repair(con, monitor, record, last_run)
    if incident is None:
        return None
    return f"{incident.id}-{incident.entries[-1].seq}-{last_run.as_of}-{last_run.feed.rows}"


@task("start retraining")
def start_deployment(monitor: Monitor, key: str) -> str:
    """Has Prefect run the retraining flow, once for each key."""
    from prefect.deployments import run_deployment
    from prefect.exceptions import ObjectNotFound

    try:
        run_deployment(
            f"retrain/{DEPLOYMENT}",
            parameters={"monitor": monitor.name, "reason": "", "requested_by": SYSTEM},
            idempotency_key=key,
            timeout=0,
            as_subflow=False,
        )
    except ObjectNotFound:
        raise FairkeepError(
            f"retrain/{DEPLOYMENT} is not deployed; run `prefect deploy --all`"
        ) from None
    return "Retraining has started."


@task("plan")
def plan(monitor: Monitor, request: RetrainRequest) -> RetrainJob | None:
    """None where Fairkeep itself asks and nothing is due any more."""
    if request.method and request.method not in monitor.remedies:
        raise FairkeepError(
            f"{monitor.name} does not list {request.method!r} in remedies; add it there first"
        )
    if not monitor.remedies:
        raise FairkeepError(f"{monitor.name} only watches; list a method in its remedies")
    with open_store(monitor) as con:
        record, last_run = _read(con, monitor)
        if request.by == SYSTEM and not _breach_to_repair(con, monitor, record, last_run):
            return None
        usable_rows = _usable_rows(con, monitor, last_run.as_of)
    if not last_run.feed.rows:
        raise FairkeepError(f"{monitor.name} has no decisions up to {last_run.as_of} to learn from")
    period, current = record.period(last_run.as_of), record.deciding(last_run.as_of)
    incident = record.open_incident(Problem.BREACH)
    recorded = incident.alarms(period) if incident and last_run.alarm else []
    alarms = [entry.alarm for entry in recorded if entry.alarm]
    # Of several checks in the incident, the last run says which is the earliest still in breach.
    standing = [each for each in alarms if last_run.alarm and each.date == last_run.alarm.date]
    alarm = next(reversed(standing or alarms), None)
    return RetrainJob(
        request=request,
        incident=incident.id if incident else None,
        last_run=last_run,
        period_start=period.start,
        current_sha256=current.sha256 if current else None,
        onset=alarm.onset if alarm else None,
        alarmed=(alarm.reference, alarm.group, *alarm.others) if alarm else (),
        attempts=_attempts(record),
        usable_rows=usable_rows,
    )


def _latest(con: DuckDBPyConnection, monitor: Monitor, start: date | None, end: date) -> Decisions:
    """Where outcomes take months, the latest rows have none, so matured ones are loaded too."""
    matured = matured_until(monitor, end)
    if matured is None or (start and matured < start):
        return load_decisions(con, monitor, start=start, end=end, limit=MAX_ROWS)
    matured_rows = load_decisions(con, monitor, start=start, end=matured, limit=MAX_ROWS)
    later = matured + timedelta(days=1)
    return matured_rows.followed_by(
        load_decisions(con, monitor, start=later, end=end, limit=MAX_ROWS)
    )


@task("search", timeout_seconds=12 * HOUR)
def search(monitor: Monitor, job: RetrainJob) -> SearchResult:
    """Fits the candidates, puts the chosen one through the gate, and saves it if it passes."""
    from ..fairness.repair.repairing import repair

    with open_store(monitor) as con:
        decisions = _latest(con, monitor, job.period_start, job.last_run.as_of)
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
    sha256, previous = job.current_sha256, None
    if sha256:
        previous = load_policy(policy_folder(monitor.policies, sha256), sha256=sha256)
    found = repair(
        without_old_segments(decisions, monitor.window_days),
        rules,
        since=job.onset,
        attempts=job.attempts,
        alarmed=job.alarmed,
        previous=previous,
        estimator=estimator,
        executor=context().executor,
    )
    saved = save_policy(found.policy, monitor.policies)[1] if found.policy else None
    return SearchResult(replace(found, policy=None), saved)


@task("propose")
def propose(monitor: Monitor, job: RetrainJob, result: SearchResult) -> str:
    """Records a proposal, or why there is none yet, and says which in a sentence."""
    request, alarm, found = job.request, job.last_run.alarm, result.repair
    why = " ".join(found.reasons)
    if found.repeated:
        return f"Nothing has changed since the last attempt. {why}"
    attempted: dict[str, Any] = {
        "actor": request.by or UNNAMED,
        "incident": job.incident,
        "attempt": found.attempt,
        "usable_rows": job.usable_rows,
        "trigger": request.reason or (alarm.summary if alarm else ""),
    }
    with recording(monitor, job.last_run.as_of) as recorder:
        if found.verdict is RepairVerdict.WAITING:
            recorder.note(Waiting(reason=why, candidates=found.candidates, **attempted))
            return f"No proposal yet. {why}"
        if not (result.sha256 and found.report):
            incident = recorder.record.incidents.get(job.incident or "")
            recorded = incident and incident.last(NoSafeRepair)
            entry = recorder.note(
                NoSafeRepair(reason=why, candidates=found.candidates, **attempted)
            )
            if incident and not (recorded and recorded.seq > incident.raised.seq):
                recorder.alert(entry, "no safe repair found", *found.reasons)
            return f"No safe repair found. {why}"
        id = f"{monitor.name}-c{len(recorder.record.changes) + 1}"
        recorder.supersede(f"{id} is newer.")
        proposal = Proposed(
            reason=found.report.why,
            change=id,
            method=found.report.method,
            sha256=result.sha256,
            version=result.sha256[:VERSION_LENGTH],
            requested_by=request.by,
            cause=alarm and alarm.cause,
            last_day=job.last_run.feed.last_day or job.last_run.as_of,
            report=found.report,
            **attempted,
        )
        review = f"Nothing changes until a person approves: fairkeep approve {id} --reason TEXT"
        recorder.alert(recorder.note(proposal), f"{id} awaits review", proposal.reason, review)
        return f"Proposed {id}. {proposal.reason}"


def _read(con: DuckDBPyConnection, monitor: Monitor) -> tuple[Record, LastRun]:
    last_run = load_last_run(con)
    if last_run is None:
        raise FairkeepError(f"{monitor.name} has not run yet; start with `fairkeep run`")
    return Record.load(con), last_run


def _breach_to_repair(
    con: DuckDBPyConnection, monitor: Monitor, record: Record, last_run: LastRun
) -> Incident | None:
    """The open breach, if nobody is acting on it and there is enough new data to try (again)."""
    incident = record.open_incident(Problem.BREACH)
    looking_back = last_run.judged_to and last_run.as_of < last_run.judged_to
    if not (incident and monitor.remedies and last_run.alarm) or looking_back:
        return None
    last, settings = incident.last(Attempted), record.last(SettingsChanged)
    declined = incident.last(Rejected, RolledBack)
    if declined and declined.seq > max(incident.raised.seq, last.seq if last else 0):
        return None
    current = record.deciding(last_run.as_of)
    on_trial = current and current.state is Stage.LIVE
    answers = record.changes_in(Stage.PROPOSED, Stage.APPROVED)
    if on_trial or any(change.proposed.incident == incident.id for change in answers):
        return None
    if last is None or last.seq < incident.raised.seq or (settings and last.seq < settings.seq):
        return incident
    new_rows = _usable_rows(con, monitor, last_run.as_of) - last.usable_rows
    return incident if worth_trying([last.attempt], new_rows) else None


def _usable_rows(con: DuckDBPyConnection, monitor: Monitor, as_of: date) -> int:
    """All decisions; or, where every mitigation waits for outcomes, those up to the last known."""
    counts = load_counts(con, monitor, end=as_of)
    judged_on_them = any(definition.needs_outcomes for definition in monitor.tolerance.limits)
    waits = judged_on_them or all(MITIGATIONS[name].reads_outcomes for name in monitor.remedies)
    if counts.outcome is None or not waits:
        return int(counts.n.sum())
    matured_rows = counts.day <= np.datetime64(matured_until(monitor, as_of) or as_of)
    known = counts.day[matured_rows & (counts.outcome != UNKNOWN)]
    return int(counts.n[counts.day <= known.max()].sum()) if len(known) else 0


def _attempts(record: Record) -> tuple[Attempt, ...]:
    """Every attempt, by anyone, since the last fresh start: they share the gate's error rate."""
    incident = record.open_incident(Problem.BREACH)
    starts = [record.last(WentLive, RolledBack), incident and incident.opened]
    after = max((entry.seq for entry in starts if entry), default=0)
    return tuple(entry.attempt for entry in record.all(Attempted) if entry.seq > after)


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
