"""Compares a night's findings with the ledger: opens, follows and resolves incidents."""

import re
from datetime import UTC, date, datetime

from ..fairness.tolerance import State
from ..settings import Monitor
from ..storage.exclusions import REFUSED
from ..storage.health import FeedHealth, Refusal
from ..storage.ledger import Kind
from ..storage.queries import delivery_days, feed_health
from ..storage.record import ATTEMPTS, HEADLINES, Incident, Problem, Stage
from ..storage.status import AlarmStatus, LastRun, save_last_run, unwatched
from .breaches import follow_breaches, individual_sentence
from .measure import Judgement
from .recording import Recorder, recording
from .rhythm import patience, silences
from .verify import policy_faults
from .versions import NEEDS_DECISIONS, unapproved_in_use

_TROUBLES_NAMED = 5


def record_night(monitor: Monitor, as_of: date, judged: Judgement | None, chosen: bool) -> None:
    """Stores the night's state, with its incidents and alerts, in one transaction.

    A `chosen` day that lies before data already judged is a look back, and touches no incident.
    """
    with recording(monitor, as_of) as recorder:
        recorder.note_settings()
        feed = feed_health(recorder.con, monitor, end=as_of)
        seen = silences(recorder.last_run, feed.last_day)
        allowed = patience(monitor, *delivery_days(recorder.con, as_of), seen)
        silent = feed.last_day and (as_of - feed.last_day).days > allowed
        state = judged.figures.watch.state if judged else State.INCONCLUSIVE
        alarm = _alarm_status(judged)
        spots = judged.figures.watch.blind_spots if judged else ()
        judged_to = recorder.last_run.judged_to if recorder.last_run else None
        track(recorder, Problem.ERASURE, _erasures(feed))
        if not (chosen and judged_to and as_of < judged_to):
            judged_to = feed.last_day
            # A review may have started another era since the figures were computed.
            if judged and judged.figures.era == recorder.record.era(as_of):
                follow_breaches(recorder, judged)
            stopped = (
                f"The last decision is dated {feed.last_day}, and nothing later is being checked. "
                "If the log always comes this late, raise stale_after_days."
            )
            track(recorder, Problem.STALE, {"stopped": stopped} if silent else {})
            # A refused file has an incident of its own.
            blind = {spot.cause: spot.sentence for spot in spots if spot.cause != REFUSED}
            track(recorder, Problem.BLIND, blind)
            track(recorder, Problem.UNAPPROVED, unapproved_in_use(recorder, feed.last_day))
            if not recorder.record.open_incident(Problem.BREACH):
                track(recorder, Problem.RETRAINING, {})  # There is nothing left to retrain for.
            track(recorder, Problem.ALTERED, _alterations(recorder))
            track(recorder, Problem.REFUSED, _refusals(feed))
            _remind(recorder, alarm)
        last_run = LastRun(
            as_of=as_of,
            ran_at=datetime.now(UTC).replace(microsecond=0),
            state=unwatched(state) if silent else state,
            alarm=alarm,
            feed=feed,
            judged_to=judged_to,
            silences=seen,
        )
        save_last_run(recorder.con, last_run)


def record_outcome(
    monitor: Monitor, problem: Problem, as_of: date | None, failure: str | None
) -> None:
    """Notes that a flow failed for this monitor, or that it worked."""
    with recording(monitor, as_of) as recorder:
        track(recorder, problem, {_gist(failure): failure} if failure else {})
        if failure and (incident := recorder.record.open_incident(problem)):
            _remind_of(recorder, incident, failure)


def track(recorder: Recorder, problem: Problem, troubles: dict[str, str]) -> None:
    """Keeps one incident open while there are troubles, which are sentences by their cause.

    A new cause is news. The same one on another day, or in another file, is not.
    """
    incident = recorder.record.open_incident(problem)
    began, ended = HEADLINES[problem]
    told = incident.all(Kind.OPENED, Kind.WORSENED) if incident else []
    known = {cause for entry in told for cause in entry.details["causes"]}
    if news := [sentence for cause, sentence in troubles.items() if cause not in known]:
        reason, causes = " ".join(news[:_TROUBLES_NAMED]), list(troubles)
        if incident:
            entry = recorder.note(Kind.WORSENED, reason, incident=incident.id, causes=causes)
        else:
            entry = recorder.open(problem, reason, causes=causes)
        recorder.alert(entry, began, *news[:_TROUBLES_NAMED])
    elif incident and not troubles:
        entry = recorder.note(Kind.RESOLVED, f"{ended.capitalize()}.", incident=incident.id)
        recorder.alert(entry, ended, f"This resolves {incident.id}.")


def _gist(cause: str) -> str:
    """A cause without its counts, dates and line numbers."""
    return re.sub(r"\d[\d,.]*", "#", cause)


def _alterations(recorder: Recorder) -> dict[str, str]:
    found = {"ledger": recorder.faults} | {
        id: policy_faults(recorder.monitor, change)
        for id, change in recorder.record.changes.items()
    }
    return {
        part: f"`fairkeep verify` fails: {faults[0]}." for part, faults in found.items() if faults
    }


def _erasures(feed: FeedHealth) -> dict[str, str]:
    by_day: dict[date, list[str]] = {}
    for what, day in feed.leaving.items():
        by_day.setdefault(day, []).append(what)
    return {
        f"{day}: {things}": f"On {day}, {' and '.join(things)} will be erased for good. To keep "
        "the data, change the settings back before then."
        for day, things in by_day.items()
    }


def _refusals(feed: FeedHealth) -> dict[str, str]:
    by_cause: dict[str, list[Refusal]] = {}
    for refusal in feed.refused:
        by_cause.setdefault(_gist(refusal.cause), []).append(refusal)
    return {
        cause: f"{first.file}{f' and {len(more):,} more' if more else ''}: {first.cause}."
        for cause, (first, *more) in by_cause.items()
    }


def _alarm_status(judged: Judgement | None) -> AlarmStatus | None:
    if judged is None:
        return None
    if alarms := judged.figures.watch.open_alarms:
        cause = judged.figures.explanation
        return AlarmStatus(alarms[0].date, alarms[0].sentence, cause and cause.sentence)
    sentence = individual_sentence(judged.figures.watch)
    return AlarmStatus(judged.figures.span.end, sentence) if sentence else None


def _remind(recorder: Recorder, alarm: AlarmStatus | None) -> None:
    record = recorder.record
    tonight = alarm.summary if alarm else ""
    chased = set()
    for change in record.changes_in(Stage.PROPOSED, Stage.APPROVED):
        incident = record.incidents.get(change.proposed.incident or "")
        chased.add(incident and incident.id)
        until = incident.snoozed_until if incident else None
        if not _overdue(recorder, change.entries[-1].as_of) or (until and recorder.as_of < until):
            continue
        if change.state is Stage.PROPOSED:
            title, advice = "still awaits review", "Approve or reject it."
        else:
            title = "is approved but not live"
            advice = (
                f"Have the serving system load it and log version {change.version}, or run "
                f"`fairkeep live {change.id}` if it already does."
            )
            if incident and not incident.is_open:
                advice = (
                    f"The breach that it answered is over. Run `fairkeep live {change.id}` if it "
                    "is being served, and otherwise roll it back."
                )
            advice = advice if recorder.monitor.decision else NEEDS_DECISIONS
        entry = recorder.note(Kind.REMINDED, f"{change.id} {title}.", change=change.id)
        recorder.alert(
            entry, f"{change.id} {title}", tonight if incident and incident.is_open else "", advice
        )
    for incident in list(record.incidents.values()):
        # A failure is reminded of when it happens again, since tonight may be the end of it.
        failure = incident.problem in (Problem.FAILURE, Problem.RETRAINING)
        if not incident.is_open or incident.id in chased or failure:
            continue
        if incident.problem is not Problem.BREACH:
            _remind_of(recorder, incident, incident.raised.reason)
        elif alarm:  # With none, its repair is live and needs more nights, not people.
            attempt = incident.last(*ATTEMPTS)
            stuck = attempt.reason if attempt and attempt.kind is not Kind.PROPOSED else ""
            _remind_of(recorder, incident, tonight, stuck)


def _remind_of(recorder: Recorder, incident: Incident, *lines: str) -> None:
    told = incident.last(Kind.REMINDED, Kind.PROPOSED, incident.raised.kind) or incident.raised
    if incident.muted and told.seq < incident.muted.seq:
        due = incident.snoozed_until and recorder.as_of >= incident.snoozed_until
    else:
        due = _overdue(recorder, told.as_of) and not (incident.muted and not incident.snoozed_until)
    if due:
        entry = recorder.note(Kind.REMINDED, "Still open.", incident=incident.id)
        quiet = f"To stop reminders: fairkeep acknowledge {incident.id} --reason TEXT"
        title = f"still open since {incident.opened.as_of}: {HEADLINES[incident.problem][0]}"
        recorder.alert(entry, title, *lines, quiet)


def _overdue(recorder: Recorder, since: date) -> bool:
    # Either way round, so that one run with a mistyped later date does not end all reminders.
    return abs(recorder.as_of - since).days >= recorder.monitor.alerts.remind_days
