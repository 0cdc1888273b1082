"""Opens and resolves the incidents that are not breaches, and reminds the team of open ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from .events import Attempted, Problem, Proposed, Reminded, Resolved, Worsened
from .record import Change, Incident
from .recording import Recorder
from .review import NEEDS_DECISIONS
from .status import HEADLINES
from .transitions import Stage

_TROUBLES_NAMED = 5


@dataclass(frozen=True)
class Trouble:
    """One cause of an incident. Its code and fields identify it, whatever the sentence says."""

    sentence: str
    code: str
    fields: tuple[object, ...] = ()

    @property
    def identity(self) -> str:
        return ": ".join(map(str, (self.code, *self.fields)))


def track(recorder: Recorder, problem: Problem, troubles: Sequence[Trouble]) -> None:
    """Keeps one incident open while there are troubles, and alerts once for each."""
    incident = recorder.record.open_incident(problem)
    began, ended = HEADLINES[problem]
    known = incident.causes() if incident else set()
    if news := [each.sentence for each in troubles if each.identity not in known][:_TROUBLES_NAMED]:
        reason, causes = " ".join(news), tuple(each.identity for each in troubles)
        if incident:
            entry = recorder.note(Worsened(reason=reason, incident=incident.id, causes=causes))
        else:
            entry = recorder.open(problem, reason, causes)
        recorder.alert(entry, began, *news)
    elif incident and not troubles:
        entry = recorder.note(Resolved(reason=f"{ended.capitalize()}.", incident=incident.id))
        recorder.alert(entry, ended, f"This resolves {incident.id}.")


def remind(recorder: Recorder, alarm: str) -> None:
    """Sends the reminders that are due. `alarm` is tonight's sentence about the breach, or ""."""
    record = recorder.record
    waiting = record.changes_in(Stage.PROPOSED, Stage.APPROVED)
    for change in waiting:
        _remind_of_change(recorder, change, alarm)
    answered = {change.proposed.incident for change in waiting}
    for incident in record.incidents.values():
        # A failure is reminded of when it happens again, since tonight may be the end of it.
        failure = incident.problem in (Problem.FAILURE, Problem.RETRAINING)
        if not incident.is_open or incident.id in answered or failure:
            continue
        if incident.problem is not Problem.BREACH:
            remind_of(recorder, incident, incident.raised.reason)
        elif alarm:  # With no alarm, a repair is live and only needs more nights of data.
            attempt = incident.last(Attempted)
            stuck = attempt.reason if attempt and not isinstance(attempt, Proposed) else ""
            remind_of(recorder, incident, alarm, stuck)


def remind_of(recorder: Recorder, incident: Incident, *lines: str) -> None:
    recorded = incident.last(Reminded, Proposed, type(incident.raised)) or incident.raised
    if incident.muted and recorded.seq < incident.muted.seq:
        due = incident.snoozed_until and recorder.as_of >= incident.snoozed_until
    else:
        due = _overdue(recorder, recorded.as_of) and incident.state is not Stage.ACKNOWLEDGED
    if due:
        entry = recorder.note(Reminded(reason="Still open.", incident=incident.id))
        quiet = f"To stop reminders: fairkeep acknowledge {incident.id} --reason TEXT"
        title = f"still open since {incident.opened.as_of}: {HEADLINES[incident.problem][0]}"
        recorder.alert(entry, title, *lines, quiet)


def _remind_of_change(recorder: Recorder, change: Change, alarm: str) -> None:
    incident = recorder.record.incidents.get(change.proposed.incident or "")
    until = incident.snoozed_until if incident else None
    if not _overdue(recorder, change.entries[-1].as_of) or (until and recorder.as_of < until):
        return
    title = "is approved but not live"
    if change.state is Stage.PROPOSED:
        title, advice = "still awaits review", "Approve or reject it."
    elif not recorder.monitor.decision:
        advice = NEEDS_DECISIONS
    elif incident and not incident.is_open:
        advice = (
            f"The breach that it answered is over. Run `fairkeep live {change.id}` if it is being "
            "served, and otherwise roll it back."
        )
    else:
        advice = (
            f"Have the serving system load it and log version {change.version}, or run "
            f"`fairkeep live {change.id}` if it already does."
        )
    entry = recorder.note(Reminded(reason=f"{change.id} {title}.", change=change.id))
    breach = alarm if incident and incident.is_open else ""
    recorder.alert(entry, f"{change.id} {title}", breach, advice)


def _overdue(recorder: Recorder, since: date) -> bool:
    # Either way round, so that one run with a mistyped later date does not end all reminders.
    return abs(recorder.as_of - since).days >= recorder.monitor.alerts.remind_days
