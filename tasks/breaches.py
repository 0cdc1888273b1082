"""Follows a breach in the ledger: its alarms, and whether the repair worked."""

from datetime import date

from ..fairness.alarm.results import Alarm, Watch
from ..fairness.results import Group, Verdict
from ..fairness.tolerance import Definition, State
from ..storage.figures import Figures
from ..storage.ledger import Entry, Kind
from ..storage.published import from_plain, to_plain
from ..storage.record import Incident, Problem, Stage
from .measure import Judgement
from .recording import Recorder

_GROUPS_NAMED = 5


def follow_breaches(recorder: Recorder, judged: Judgement) -> None:
    figures, watch = judged.figures, judged.figures.watch
    for alarm in watch.alarms:
        if alarm.cleared:
            _note_past(recorder, figures, alarm)
    for alarm in watch.open_alarms:
        _raise(recorder, judged, alarm.definition, alarm.sentence, alarm)
    if sentence := individual_sentence(watch):
        _raise(recorder, judged, Definition.INDIVIDUAL_FAIRNESS, sentence, None)

    change = recorder.record.changes.get(figures.era.change or "")
    later_night = figures.era.start and figures.span.end > figures.era.start
    verified = None
    if (
        change
        and change.state is Stage.LIVE
        and later_night
        and judged.policy_state is State.WITHIN
    ):
        reason = f"Every check has been within tolerance from {figures.span}."
        verified = recorder.note(Kind.VERIFIED, reason, change=change.id)

    incident = recorder.record.open_incident(Problem.BREACH)
    if incident and (reason := _why_over(incident, figures, bool(verified or later_night))):
        for unneeded in recorder.record.changes_in(Stage.PROPOSED):
            if unneeded.proposed.incident == incident.id:
                recorder.note(Kind.SUPERSEDED, "The breach ended without it.", change=unneeded.id)
        entry = recorder.note(Kind.RESOLVED, reason, incident=incident.id, until=figures.span.end)
        worked = f"{verified.change} is verified." if verified else ""
        recorder.alert(entry, "the breach is over", reason, worked, f"This resolves {incident.id}.")
    elif verified:
        recorder.alert(verified, f"{verified.change} is verified", verified.reason)


def individual_sentence(watch: Watch) -> str | None:
    """Individual fairness is a plain threshold, so it is breached without an alarm of its own."""
    for check in watch.checks:
        if check.definition is Definition.INDIVIDUAL_FAIRNESS and check.verdict is Verdict.OUTSIDE:
            return (
                f"Like people get unlike decisions: agreement with the nearest neighbours is "
                f"{check.figure}, against a limit of {check.limit:g}."
            )
    return None


def _raise(
    recorder: Recorder,
    judged: Judgement,
    definition: Definition,
    sentence: str,
    alarm: Alarm | None,
) -> None:
    """Records and announces an open alarm, unless the open incident has already told of it."""
    figures = judged.figures
    incident = recorder.record.open_incident(Problem.BREACH)
    told = _alarm_entries([incident] if incident else [], figures, definition)
    groups = (alarm.group, *alarm.others) if alarm else ()
    known = [from_plain(Group, group) for entry in told for group in entry.details["groups"]]
    fresh = [group for group in groups if not any(_inside(group, other) for other in known)]
    change = recorder.record.changes.get(figures.era.change or "")
    failed = change and change.state is Stage.LIVE and judged.policy_state is State.BREACHED
    if told and not fresh and not failed:
        return
    id = incident.id if incident else recorder.open(Problem.BREACH, sentence).incident
    first = alarm is not None and alarm is figures.watch.open_alarms[0]
    cause = figures.explanation.sentence if first and figures.explanation else None
    entry = _note_alarm(recorder, figures, id, definition, sentence, alarm, cause)
    title = "the breach has spread" if told else "fairness breach"
    if change and failed:
        entry = recorder.note(Kind.INEFFECTIVE, sentence, incident=id, change=change.id)
        title = f"{change.id} did not work, and the breach is open again"
    others = [group.label for group in (fresh if told else groups[1:])]
    more = f", and {len(others) - _GROUPS_NAMED} more" if len(others) > _GROUPS_NAMED else ""
    recorder.alert(
        entry,
        title,
        sentence,
        f"Also affected: {'; '.join(others[:_GROUPS_NAMED])}{more}." if others else "",
        cause or "",
        f"This is incident {id}.",
    )


def _note_past(recorder: Recorder, figures: Figures, alarm: Alarm) -> None:
    """Records a breach that began and ended between two runs, as in a backfill."""
    breaches = [
        each for each in recorder.record.incidents.values() if each.problem is Problem.BREACH
    ]
    for incident in breaches:
        resolved = incident.last(Kind.RESOLVED)
        until = date.fromisoformat(resolved.details["until"]) if resolved else date.max
        # Late rows can move an alarm's dates, so any overlap means that it is the same one.
        for entry in _alarm_entries([incident], figures, alarm.definition):
            began = from_plain(Alarm, entry.details["alarm"]).onset
            if alarm.date <= until and began <= (alarm.cleared or date.max):
                return
    id = recorder.open(Problem.BREACH, alarm.sentence).incident
    _note_alarm(recorder, figures, id, alarm.definition, alarm.sentence, alarm, None)
    reason = f"It was back within tolerance by {alarm.cleared}."
    entry = recorder.note(Kind.RESOLVED, reason, incident=id, until=alarm.cleared)
    recorder.alert(entry, "a past breach", alarm.sentence, reason)


def _note_alarm(
    recorder: Recorder,
    figures: Figures,
    incident: str | None,
    definition: Definition,
    sentence: str,
    alarm: Alarm | None,
    cause: str | None,
) -> Entry:
    return recorder.note(
        Kind.ALARM,
        sentence,
        incident=incident,
        definition=definition,
        era=figures.era,
        window=figures.span,
        groups=[alarm.group, *alarm.others] if alarm else [],
        alarm=alarm,
        cause=cause,
        explanation=figures.explanation if cause else None,
    )


def _alarm_entries(
    incidents: list[Incident], figures: Figures, definition: Definition | None = None
) -> list[Entry]:
    """The incidents' alarms in the era of these figures, of one check or of all."""
    return [
        entry
        for incident in incidents
        for entry in incident.all(Kind.ALARM)
        if entry.details["era"] == to_plain(figures.era)
        and definition in (None, entry.details["definition"])
    ]


def _inside(group: Group, other: Group) -> bool:
    """Whether the group is the other one or a part of it, and so no news."""
    names = {(name, value.casefold()) for name, value in group.by.items()}
    wider = {(name, value.casefold()) for name, value in other.by.items()}
    return wider <= names and other.segment in (None, group.segment)


def _why_over(incident: Incident, figures: Figures, settled: bool) -> str | None:
    watch = figures.watch
    raised = {entry.details["definition"] for entry in _alarm_entries([incident], figures)}
    if watch.state is State.BREACHED:
        return None
    if not raised:  # A new policy has restarted the detector, and has to prove itself.
        proven = watch.state is State.WITHIN and settled
        return "Every check is within tolerance under the new policy." if proven else None
    for check in watch.checks:
        doubtful = check.verdict is not Verdict.WITHIN and check.definition in raised
        if doubtful and check.definition is Definition.INDIVIDUAL_FAIRNESS:
            return None
    if watch.alarms or raised == {Definition.INDIVIDUAL_FAIRNESS}:
        return "Later decisions are back within tolerance."
    return "Corrected or late rows, or changed settings, have withdrawn the alarm."
