"""Finds what a feed that still flows no longer lets the checks see."""

from datetime import date

import numpy as np
import pandas as pd

from ..fairness.data import UNKNOWN, Bools, Counts
from ..fairness.results import SMALL_CELL
from ..settings import Monitor


def blind_spots(counts: Counts, monitor: Monitor, matured_until: date | None) -> dict[str, str]:
    """For each column that has gone silent, a sentence that says so."""
    found, last = {}, counts.day.max()
    for name in monitor.groups:
        codes = pd.Categorical(counts.groups[name]).codes
        latest = codes[np.where(codes >= 0, counts.day, np.datetime64(date.min)).argmax()]
        # A comparison needs someone outside the group that was seen last.
        if since := _silent_since(counts, (codes >= 0) & (codes != latest), last, monitor):
            found[name] = f"After {since}, {name} is missing or the same for every decision."
        elif since := _turned_unknown(counts, codes, monitor):
            found[name] = f"After {since}, one group of {name} seems to be logged as unknown."
    if since := _silent_since(counts, counts.selected, last, monitor):
        found[""] = f"No decision after {since} is favorable, so rates cannot be compared."
    judged_on_outcomes = any(each.needs_outcomes for each in monitor.tolerance.limits)
    if monitor.outcome and counts.outcome is not None and judged_on_outcomes:
        due = min(last, np.datetime64(matured_until or date.max))
        if since := _silent_since(counts, counts.outcome != UNKNOWN, due, monitor):
            found[monitor.outcome.column] = (
                f"No decision after {since} has an outcome; if they take longer, set horizon_days."
            )
    return found


def _turned_unknown(counts: Counts, codes: np.ndarray, monitor: Monitor) -> date | None:
    """The day after which a group vanished while the unknown grew by about its share."""
    for code in np.unique(codes[codes >= 0]) if (codes < 0).any() else ():
        if since := _silent_since(counts, codes == code, counts.day.max(), monitor):
            later = counts.day > np.datetime64(since)
            own, before, after = (
                np.average(rows[side], weights=counts.n[side])
                for rows, side in ((codes == code, ~later), (codes < 0, ~later), (codes < 0, later))
            )
            if after - before > own / 2:
                return since
    return None


def _silent_since(
    counts: Counts, heard: Bools, due: np.datetime64, monitor: Monitor
) -> date | None:
    """The last day with such rows, where that is long ago and too many are lacking for chance."""
    if not heard.any():
        return None
    since = counts.day[heard].max()
    earlier = counts.day <= since
    later = counts.n[~earlier & (counts.day <= due)].sum()
    lacking = later * counts.n[heard].sum() / counts.n[earlier].sum()
    overdue = due - since > np.timedelta64(monitor.stale_after_days, "D")
    return since.item() if overdue and lacking >= SMALL_CELL else None
