"""Tells from the logs' version column which policy is really deciding."""

from datetime import date, timedelta

import numpy as np

from ..fairness.data import Bools, Counts
from ..fairness.labels import label_key
from ..fairness.metrics.results import SMALL_CELL
from ..ledger.events import RolledBack, Superseded, WentLive
from ..ledger.incidents import Trouble
from ..ledger.record import Change
from ..ledger.recording import Recorder, recording
from ..ledger.transitions import IN_FORCE, UNDECIDED, Stage
from ..settings import Monitor
from ..storage.actors import SYSTEM
from ..storage.queries import load_counts
from .declaration import task


def carries(counts: Counts, change: Change | None) -> Bools:
    """The rows whose version column names the change, by its version or its id."""
    if counts.version is None or change is None:
        return np.zeros(len(counts), dtype=bool)
    names = {label_key(change.version), label_key(change.id)}
    return counts.version.isin(
        [name for name in counts.version.categories if label_key(name) in names]
    )


def decided_by(counts: Counts, change: Change | None, start: date | None) -> Bools:
    """The rows from `start` on that the change decided, as far as the version column tells.

    A team may log a name of its own for it. So where no row carries the change, only a version
    that was in use before `start` is another policy's.
    """
    since = counts.day >= np.datetime64(start or date.min)
    if (carrying := since & carries(counts, change)).any():
        return carrying
    if change is None or counts.version is None or since.all():
        return since
    codes = counts.version.codes
    earlier = codes[counts.day == counts.day[~since].max()]
    return since & ~np.isin(codes, earlier[earlier >= 0])


@task("follow changes")
def follow_changes(monitor: Monitor, as_of: date) -> list[WentLive]:
    """Marks an approved change live from the first day on which it made most of the decisions.

    A smoke test or a small trial must not restart the detector while the old policy decides.
    """
    if not (monitor.version and monitor.decision):
        return []
    noted = []
    with recording(monitor, as_of) as recorder:
        for change in recorder.record.changes_in(Stage.APPROVED):
            start = recorder.record.periods[-1].start
            counts = load_counts(recorder.con, monitor, start=start, end=as_of)
            days, place = np.unique(counts.day, return_inverse=True)
            own = carries(counts, change)
            days = days[np.bincount(place, counts.n * (2 * own - 1)) >= 0]
            if len(days) and counts.n[own].sum() >= SMALL_CELL:
                reason = f"The logs carry version {change.version}."
                live = WentLive(reason=reason, change=change.id, on=days.min().item())
                noted.append(recorder.note(live))
    return noted


def unapproved_in_use(recorder: Recorder, last_day: date | None) -> list[Trouble]:
    """Who decided on the log's last day without approval, or was live and did not decide."""
    record = recorder.record
    approved = {change.version for change in record.changes_in(*IN_FORCE)}
    others = [change for change in record.changes.values() if change.version not in approved]
    if not (recorder.monitor.version and last_day and record.changes):
        return []
    counts = load_counts(recorder.con, recorder.monitor, start=last_day, end=last_day)
    found = []
    live = record.deciding(last_day)
    if live and live.state in UNDECIDED and _is_idle(recorder, live, counts, last_day):
        sentence = (
            f"{live.id} went live, but made none of the decisions on {last_day}. Have the serving "
            f"system load it and log version {live.version}, or roll it back."
        )
        found.append(Trouble(sentence, live.id))
    for change in others:
        # A serving system needs time to drop a withdrawn policy, so it has a day's grace.
        withdrawn = change.last(RolledBack, Superseded)
        lately = withdrawn and last_day <= withdrawn.as_of + timedelta(days=1)
        if carries(counts, change).any() and not lately:
            state = change.state.replace("_", " ")
            sentence = f"{change.id} is {state}, yet it made decisions on {last_day}."
            found.append(Trouble(sentence, change.id))
    return found


def _is_idle(recorder: Recorder, change: Change, latest: Counts, last_day: date) -> bool:
    if change.all(WentLive)[-1].actor == SYSTEM:
        return not carries(latest, change).any()
    counts = load_counts(recorder.con, recorder.monitor, end=last_day)
    decided = decided_by(counts, change, recorder.record.period(last_day).start)
    return not decided[counts.day == np.datetime64(last_day)].any()
