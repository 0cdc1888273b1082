"""Follows a breach in the ledger: its alarms, and whether the repair worked."""

from dataclasses import replace
from datetime import date, timedelta

from ..fairness.detection.results import Alarm, Detection
from ..fairness.metrics.results import Group, Verdict
from ..fairness.tolerance import Definition, State
from ..storage.figures import Figures, Window
from ..storage.ledger import Entry, Kind
from ..storage.published import from_plain, to_plain
from ..storage.record import Incident, Problem, Stage
from .measure import Judgement
from .recording import Recorder

_GROUPS_NAMED = 3
_OVER = "the breach is over"


def follow_breaches(recorder: Recorder, judged: Judgement) -> None:
    """Brings the ledger to where nightly runs would have, however many nights have passed."""
    figures, watch = judged.figures, judged.figures.watch
    verified = _verify(recorder, judged)
    incident = recorder.record.open_incident(Problem.BREACH)
    # Endings first, since a later alarm is another incident.
    if incident and (ending := _ending(recorder, incident, figures, verified)):
        _resolve(recorder, incident, *ending)
    elif verified:
        recorder.alert(verified, f"{verified.change} is verified", verified.reason)
    for alarm in watch.alarms:
        if alarm.cleared:
            _note_past(recorder, figures, alarm)
    for alarm in watch.open_alarms:
        _raise(recorder, judged, alarm.definition, alarm.sentence, alarm)
    if sentence := individual_sentence(watch):
        _raise(recorder, judged, Definition.INDIVIDUAL_FAIRNESS, sentence, None)


def _verify(recorder: Recorder, judged: Judgement) -> Entry | None:
    figures, alarms = judged.figures, judged.figures.watch.alarms
    change = recorder.record.changes.get(figures.era.change or "")
    if not (change and change.state is Stage.LIVE):
        return None
    held = figures.span
    if figures.watch.blind_spots:
        return None
    if alarms and all(alarm.was_within for alarm in alarms):  # It worked until new drift came.
        held = Window(held.start, min(alarm.onset for alarm in alarms) - timedelta(days=1))
    elif judged.policy_state is not State.WITHIN:
        return None
    if held.end <= held.start:
        return None
    reason = f"Its decisions were within tolerance from {held}."
    return recorder.note(Kind.VERIFIED, reason, change=change.id, until=held.end)


def _ending(
    recorder: Recorder, incident: Incident, figures: Figures, verified: Entry | None
) -> tuple[str, str, date] | None:
    """The title, reason and last day with which the incident ends, if it does."""
    watch, today = figures.watch, figures.span.end
    raised = _alarm_entries([incident], figures)
    ended = [alarm for entry in raised if (alarm := _ended(entry, watch))]
    blind = recorder.record.open_incident(Problem.BLIND)
    if watch.blind_spots and not (blind and blind.muted):
        return None  # The gap may only have moved to the rows that are not counted.
    if not raised:  # A new policy has restarted the detector, and has to prove itself.
        if verified:
            until = date.fromisoformat(verified.details["until"])
            return _OVER, f"{verified.change} is verified. {verified.reason}", until
        proven = watch.state is State.WITHIN and today > figures.span.start
        return (_OVER, "Every check is within tolerance again.", today) if proven else None
    if len(ended) == len(raised):
        last = max(ended, key=lambda alarm: alarm.cleared or today)
        return _OVER, _how_it_ended(last), last.cleared or today
    if watch.state is State.BREACHED:
        return None
    plain = Definition.INDIVIDUAL_FAIRNESS
    if plain in {entry.details["definition"] for entry in raised}:
        for check in (check for check in watch.checks if check.definition is plain):
            within = check.verdict is Verdict.WITHIN
            return (_OVER, "Like people get like decisions again.", today) if within else None
    settings, why = recorder.record.last(Kind.SETTINGS), "Corrected or late rows no longer show it."
    if settings and settings.seq > incident.raised.seq:
        why = f"The settings no longer raise it. {settings.reason}"
    return "the alarm was withdrawn", why, today


def _ended(entry: Entry, watch: Detection) -> Alarm | None:
    """The recorded alarm as it now stands, if it has cleared."""
    if entry.details["alarm"] is None:
        return None
    told = from_plain(Alarm, entry.details["alarm"])
    alike = (alarm for alarm in watch.alarms if alarm.definition is told.definition)
    return next((alarm for alarm in alike if alarm.cleared and told.date <= alarm.cleared), None)


def _how_it_ended(alarm: Alarm) -> str:
    if alarm.departed:
        pair = f"{alarm.group.label} or {alarm.reference.label}"
        return f"By {alarm.cleared}, {pair} had long been absent from the decisions."
    return f"It was back within tolerance by {alarm.cleared}."


def _resolve(recorder: Recorder, incident: Incident, title: str, reason: str, until: date) -> None:
    recorder.supersede("The breach ended without it.")
    entry = recorder.note(Kind.RESOLVED, reason, incident=incident.id, until=until)
    recorder.alert(entry, title, reason, f"This resolves {incident.id}.")


def individual_sentence(watch: Detection) -> str | None:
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
    told = [entry for entry in told if not _ended(entry, figures.watch)]
    known = [from_plain(Group, group) for entry in told for group in entry.details["groups"]]
    standing = (alarm, *alarm.joined) if alarm else ()
    fresh = [one for one in standing if not any(map(one.group.is_part_of, known))]
    change = recorder.record.changes.get(figures.era.change or "")
    failed = change and change.state is Stage.LIVE and judged.policy_state is State.BREACHED
    if told and not fresh and not failed:
        return
    recorder.supersede("It was tested before this alarm.")
    id = incident.id if incident else recorder.open(Problem.BREACH, sentence).incident
    explained = alarm and alarm is figures.watch.open_alarms[0] and (not told or alarm in fresh)
    cause = figures.explanation.sentence if explained and figures.explanation else None
    news = [one.sentence for one in fresh[:_GROUPS_NAMED]] or [sentence]
    if more := len(fresh[_GROUPS_NAMED:]):
        news.append(f"Further groups in breach: {more}.")
    entry = _note_alarm(recorder, figures, id, definition, news[0], alarm, cause)
    title = "the breach has spread" if told else "fairness breach"
    if change and failed:
        entry = recorder.note(Kind.INEFFECTIVE, sentence, incident=id, change=change.id)
        title = f"{change.id} did not work, and the breach is open again"
    recorder.alert(entry, title, *news, cause or "", f"This is incident {id}.")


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
    reason = _how_it_ended(alarm)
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
        alarm=alarm and replace(alarm, joined=()),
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
