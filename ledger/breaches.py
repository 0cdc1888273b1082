"""Records what the detector has found that the ledger does not know yet.

The detector replays the whole policy period each night, so late rows can move an alarm's dates.
Alarms therefore have no lasting ids, and the ledger is asked three questions about each check:

1. Has the breach that is on record ended? Then resolve its incident.
2. Did a breach come and go on days that no incident covers? Then record it as a past one.
3. Is a group in breach now that the open incident does not name? Then raise an alarm.
"""

from dataclasses import dataclass, replace
from datetime import date

from ..fairness.detection.results import REPEATS, Alarm, Detection
from ..fairness.metrics.results import Check, Verdict
from ..fairness.tolerance import Definition, State
from ..storage.figures import Figures, Window
from .events import AlarmRaised, Ineffective, Noticed, Problem, Resolved, SettingsChanged, Verified
from .record import Change, Incident
from .recording import Recorder
from .transitions import Stage
from .trials import change_on_trial, judge_change

_GROUPS_NAMED = 3


@dataclass(frozen=True)
class _Ending:
    reason: str
    until: date
    title: str = "the breach is over"


def record_breaches(recorder: Recorder, figures: Figures, policy: Detection | None) -> None:
    """Brings the ledger to where nightly runs would have, however many nights have passed.

    `policy` is what was detected in the decisions of the period's own policy, if it made any.
    """
    detection = figures.watch
    on_trial = change_on_trial(recorder, figures) if policy else None
    verified = on_trial and policy and judge_change(recorder, on_trial, figures, policy)

    incident = recorder.record.open_incident(Problem.BREACH)
    if incident and (ending := _ending(recorder, incident, figures, verified)):
        recorder.supersede("The breach ended without it.")
        entry = recorder.note(
            Resolved(reason=ending.reason, incident=incident.id, until=ending.until)
        )
        recorder.alert(entry, ending.title, ending.reason, f"This resolves {incident.id}.")
    elif verified:
        recorder.alert(verified, f"{verified.change} is verified", verified.reason)

    for alarm in detection.alarms:
        if alarm.cleared and not _is_on_record(recorder, figures, alarm):
            _record_past(recorder, figures, alarm)

    failed = on_trial if policy and policy.state is State.BREACHED else None
    for alarm in detection.open_alarms:
        _raise(recorder, figures, _entry(figures, alarm), alarm, failed)
    if sentence := individual_sentence(detection):
        _raise(recorder, figures, _entry(figures, None, sentence), None, failed)
    _give_notices(recorder, figures)


def _give_notices(recorder: Recorder, figures: Figures) -> None:
    """Once for each check and group under a policy."""
    given = {
        (entry.notice.definition, entry.notice.group)
        for entry in recorder.record.all(Noticed)
        if entry.era == figures.era
    }
    for notice in figures.watch.notices:
        if (notice.definition, notice.group) not in given:
            entry = recorder.note(Noticed(reason=notice.sentence, era=figures.era, notice=notice))
            advice = "This opens no incident and starts no retraining."
            recorder.alert(entry, "a real gap that may be a breach", notice.sentence, advice)


def individual_sentence(detection: Detection) -> str | None:
    """Individual fairness is a plain threshold, so it is breached without an alarm of its own."""
    check = _individual_check(detection)
    if check is None or check.verdict is not Verdict.OUTSIDE:
        return None
    return (
        "Similar people get different decisions: agreement with the nearest neighbours is "
        f"{check.figure}, against a limit of {check.limit:g}."
    )


def _individual_check(detection: Detection) -> Check | None:
    checks = {check.definition: check for check in detection.checks}
    return checks.get(Definition.INDIVIDUAL_FAIRNESS)


# 1. Has the breach ended?


def _ending(
    recorder: Recorder, incident: Incident, figures: Figures, verified: Verified | None
) -> _Ending | None:
    detection, today = figures.watch, figures.span.end
    blind = recorder.record.open_incident(Problem.BLIND)
    if detection.blind_spots and not (blind and blind.muted):
        return None  # The gap may only have moved to the rows that are not counted.
    recorded = incident.alarms(figures.era)
    if not recorded:  # A new policy has restarted the detector, and has to prove itself.
        if verified:
            return _Ending(f"{verified.change} is verified. {verified.reason}", verified.until)
        change = recorder.record.changes.get(figures.era.change or "")
        if change and change.state is Stage.UNPROVEN and _seems_within(detection):
            reason = (
                f"Under {change.id} every figure is inside its limit, though not yet proven so."
            )
            return _Ending(reason, today, "the breach is no longer seen")
        proven = detection.state is State.WITHIN and today > figures.span.start
        return _Ending("Every check is within tolerance again.", today) if proven else None
    cleared = [alarm for entry in recorded if (alarm := _cleared_since(entry, detection))]
    if len(cleared) == len(recorded):
        last = max(cleared, key=lambda alarm: alarm.cleared or today)
        return _Ending(_how_it_ended(last), last.cleared or today)
    if detection.state is State.BREACHED:
        return None
    if any(entry.alarm is None for entry in recorded) and (check := _individual_check(detection)):
        within = check.verdict is Verdict.WITHIN
        return _Ending("Similar people get similar decisions again.", today) if within else None
    why = "Corrected or late rows no longer show it."
    if (settings := recorder.record.last(SettingsChanged)) and settings.seq > incident.raised.seq:
        why = f"The settings no longer raise it. {settings.reason}"
    return _Ending(why, today, "the alarm was withdrawn")


def _seems_within(detection: Detection) -> bool:
    return not detection.open_alarms and all(
        check.figure and not check.is_past(check.figure) for check in detection.checks
    )


def _cleared_since(entry: AlarmRaised, detection: Detection) -> Alarm | None:
    """The first alarm of the entry's check that has cleared since the entry's day."""
    for alarm in detection.alarms:
        same_check = alarm.definition is entry.definition
        if same_check and entry.alarm and alarm.cleared and alarm.cleared >= entry.alarm.date:
            return alarm
    return None


def _how_it_ended(alarm: Alarm) -> str:
    if alarm.departed:
        pair = f"{alarm.group.label} or {alarm.reference.label}"
        return f"By {alarm.cleared}, {pair} had long been absent from the decisions."
    if alarm.ended:
        return f"The gap had closed by {alarm.cleared}. {alarm.sentence}"
    return f"It was back within tolerance by {alarm.cleared}."


# 2. Did a breach come and go between two runs, as in a backfill?


def _is_on_record(recorder: Recorder, figures: Figures, alarm: Alarm) -> bool:
    """Whether an incident about the same check covers any of the alarm's days."""
    days = Window(alarm.date, alarm.cleared or date.max)
    return any(
        days.overlaps(Window(entry.alarm.onset, incident.last_day))
        for incident in recorder.record.incidents_of(Problem.BREACH)
        for entry in incident.alarms(figures.era)
        if entry.alarm and entry.definition is alarm.definition
    )


def _record_past(recorder: Recorder, figures: Figures, alarm: Alarm) -> None:
    id = recorder.open(Problem.BREACH, alarm.sentence).incident
    recorder.note(replace(_entry(figures, alarm), incident=id))
    reason = _how_it_ended(alarm)
    entry = recorder.note(Resolved(reason=reason, incident=id, until=alarm.cleared))
    recorder.alert(entry, "a past breach", "" if alarm.ended else alarm.sentence, reason)


# 3. Is a group in breach that the team has not been told of?


def _raise(
    recorder: Recorder,
    figures: Figures,
    found: AlarmRaised,
    alarm: Alarm | None,
    on_trial: Change | None,
) -> None:
    """Records and announces an open alarm, if it is news or shows that a live policy has failed."""
    incident = recorder.record.open_incident(Problem.BREACH)
    recorded = [
        entry
        for entry in (incident.alarms(figures.era) if incident else [])
        if entry.definition is found.definition and not _cleared_since(entry, figures.watch)
    ]
    named = [group for entry in recorded for group in entry.groups]
    in_breach = (alarm, *alarm.joined) if alarm else ()
    fresh = [each for each in in_breach if not any(map(each.group.is_part_of, named))]
    failed = on_trial if on_trial and on_trial.allows(Ineffective) else None
    if recorded and not fresh and not failed:
        return

    news = [each.sentence for each in fresh[:_GROUPS_NAMED]] or [found.reason]
    if more := len(fresh[_GROUPS_NAMED:]):
        news.append(f"Further groups in breach: {more}.")
    explained = alarm and alarm is figures.watch.open_alarms[0] and (not recorded or alarm in fresh)
    explanation = figures.explanation if explained else None
    cause = explanation.sentence if explanation else None

    recorder.supersede("It was tested before this alarm.")
    id = incident.id if incident else recorder.open(Problem.BREACH, found.reason).incident
    entry = recorder.note(
        replace(found, reason=news[0], incident=id, cause=cause, explanation=explanation)
    )
    title = "the breach has spread" if recorded else "fairness breach"
    if failed:
        entry = recorder.note(Ineffective(reason=found.reason, incident=id, change=failed.id))
        how = "was only a partial repair" if failed.report.partial else "did not work"
        title = f"{failed.id} {how}, and the breach is open again"
    doubt = REPEATS if figures.watch.repeats else ""
    recorder.alert(entry, title, *news, cause or "", doubt, f"This is incident {id}.")


def _entry(figures: Figures, alarm: Alarm | None, sentence: str = "") -> AlarmRaised:
    return AlarmRaised(
        reason=alarm.sentence if alarm else sentence,
        definition=alarm.definition if alarm else Definition.INDIVIDUAL_FAIRNESS,
        era=figures.era,
        window=figures.span,
        groups=(alarm.group, *alarm.others) if alarm else (),
        alarm=alarm and replace(alarm, joined=()),
        cause=None,
        explanation=None,
    )
