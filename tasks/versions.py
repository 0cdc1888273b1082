"""Tells from the logs' version column which policy is really deciding."""

from datetime import date, timedelta

import numpy as np

from ..fairness.data import Bools, Counts
from ..fairness.labels import label_key
from ..fairness.metrics.results import SMALL_CELL
from ..settings import Monitor
from ..storage.ledger import SYSTEM, Kind
from ..storage.queries import load_counts
from ..storage.record import IN_FORCE, Change, Stage
from .recording import Recorder, recording

NEEDS_DECISIONS = (
    "Under a new policy the score alone no longer says who was selected. Log each decision, and "
    "name that column as `decision` in place of any `cutoff`; only then can the change go live."
)


def carries(counts: Counts, change: Change | None) -> Bools:
    """The rows whose version column names the change, by its version or its id."""
    if counts.version is None or change is None:
        return np.zeros(len(counts), dtype=bool)
    names = {label_key(change.version), label_key(change.id)}
    return counts.version.isin(
        [name for name in counts.version.categories if label_key(name) in names]
    )


def notice_live(monitor: Monitor, as_of: date) -> None:
    """Marks an approved change live from the first day on which it made most of the decisions.

    A smoke test or a small trial must not restart the detector while the old policy decides.
    """
    if not (monitor.version and monitor.decision):
        return
    with recording(monitor, as_of) as recorder:
        for change in recorder.record.changes_in(Stage.APPROVED):
            start = recorder.record.eras[-1].start
            counts = load_counts(recorder.con, monitor, start=start, end=as_of)
            days, place = np.unique(counts.day, return_inverse=True)
            own = carries(counts, change)
            days = days[np.bincount(place, counts.n * (2 * own - 1)) >= 0]
            if len(days) and counts.n[own].sum() >= SMALL_CELL:
                reason = f"The logs carry version {change.version}."
                recorder.note(Kind.LIVE, reason, change=change.id, on=days.min().item())


def unapproved_in_use(recorder: Recorder, last_day: date | None) -> dict[str, str]:
    """Who decided on the log's last day without approval, or was live and did not decide."""
    record = recorder.record
    approved = {change.version for change in record.changes_in(*IN_FORCE)}
    others = [change for change in record.changes.values() if change.version not in approved]
    if not (recorder.monitor.version and last_day and record.changes):
        return {}
    counts = load_counts(recorder.con, recorder.monitor, start=last_day, end=last_day)
    found = {}
    live = record.changes.get(record.era(last_day).change or "")
    seen_live = live and live.state is Stage.LIVE and live.all(Kind.LIVE)[-1].actor == SYSTEM
    if live and seen_live and not carries(counts, live).any():
        found[live.id] = f"{live.id} went live, but made none of the decisions on {last_day}."
    for change in others:
        # Withdrawing a policy takes a serving system a moment, so the next day is let pass.
        withdrawn = change.last(Kind.ROLLED_BACK, Kind.SUPERSEDED)
        lately = withdrawn and last_day <= withdrawn.as_of + timedelta(days=1)
        if carries(counts, change).any() and not lately:
            state = change.state.replace("_", " ")
            found[change.id] = f"{change.id} is {state}, yet it made decisions on {last_day}."
    return found
