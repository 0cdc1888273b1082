"""Finds kinds of rows that have stopped arriving, although the log is still being delivered."""

from collections.abc import Iterator
from datetime import date

import numpy as np

from .data import UNKNOWN, Bools, Counts, Floats
from .groupings import groupings
from .metrics.intervals import divide
from .metrics.results import BlindSpot
from .tolerance import Tolerance

_FALLS = ((1, 0.1), (3, 0.25))
"""Pairs of (weeks, share): a fall is that many weeks in a row under that share of a slow week."""
_WEEKS_REMEMBERED = 52
_FEWEST_MISSING = 30
_FIX = "Check the export; if the change is real, acknowledge this incident."


def absences(
    counts: Counts, tolerance: Tolerance, matured_until: date | None
) -> Iterator[BlindSpot]:
    """A fall in the volume, in one group, in favorable decisions, or in outcomes that are needed.

    Weeks are counted back from the last day, and those with no rows are skipped.
    """
    day = counts.day.astype("datetime64[D]")
    if day.max() - day.min() < np.timedelta64(7, "D"):
        return
    days, place = np.unique(day, return_inverse=True)
    daily = np.bincount(place, counts.n)
    weeks = _weeks(days)

    volume = np.bincount(weeks, daily) / np.bincount(weeks)
    if (start := _fall(volume, np.bincount(weeks), fewest_weeks=2)) is not None:
        since = _last_usual_day(days, daily, weeks < start)
        usual = days <= np.datetime64(since)
        before, after = (daily[side].mean() for side in (usual, ~usual))
        sentence = f"After {since}, decisions fell from about {before:,.0f} a day to {after:,.0f}."
        yield BlindSpot("volume has fallen", f"{sentence} {_FIX}", since=since)

    def last_day_of(own: np.ndarray, among: Bools | slice = slice(None)) -> date | None:
        """The last usual day of some of the rows, if both their share and number have fallen."""
        if not len(days[among]):
            return None
        week = _weeks(days[among])
        n, total = np.bincount(week, own[among]), np.bincount(week, daily[among])
        start = _fall(divide(n, total), total)
        if start is None or n[start:].mean() > n[:start].mean() / 2:
            return None
        return _last_usual_day(days[among], own[among], week < start)

    for grouping in groupings(counts, main_only=True):
        by_day = grouping.add_up(counts.n, place, len(days))
        for group, own in zip(grouping.groups, by_day, strict=False):
            if since := last_day_of(own):
                sentence = f"After {since}, {group.label} has all but vanished from the decisions."
                yield BlindSpot(f"{group.label} has vanished", f"{sentence} {_FIX}", group, since)

    # A ratio is undefined only when there is no favorable decision at all.
    # In a funnel, the latest people have had time for the first stage alone.
    passed = counts.selected if counts.passed is None else counts.passed > 0
    favorable = np.bincount(place, counts.n * passed)
    if not favorable[weeks == weeks[-1]].any() and (since := last_day_of(favorable)):
        sentence = f"No decision after {since} is favorable, so rates cannot be compared."
        yield BlindSpot("nobody is selected", sentence)

    if counts.outcome is not None and any(each.needs_outcomes for each in tolerance.limits):
        reported = np.bincount(place, counts.n * (counts.outcome != UNKNOWN))
        if since := last_day_of(reported, days <= np.datetime64(matured_until or date.max)):
            sentence = f"Few decisions after {since} have an outcome, or none."
            yield BlindSpot(
                "outcomes have stopped", f"{sentence} If they take longer, set horizon_days."
            )


def _weeks(days: np.ndarray) -> np.ndarray:
    return np.unique(-((days[-1] - days).astype(np.int64) // 7), return_inverse=True)[1]


def _fall(level: Floats, exposure: np.ndarray, fewest_weeks: int = 1) -> int | None:
    """The week from which `level` has stayed far below that of a slow week before it.

    `level * exposure` is a number of rows. More rows must be missing than chance would explain.
    """
    highest_since = np.maximum.accumulate(level[::-1])[::-1]
    for start in np.flatnonzero(highest_since < _FALLS[-1][1] * np.maximum.accumulate(level)):
        if start < fewest_weeks:
            continue
        slow = np.quantile(level[max(start - _WEEKS_REMEMBERED, 0) : start], 0.25, method="lower")
        low = any(
            len(level) - start >= weeks and highest_since[start] < share * slow
            for weeks, share in _FALLS
        )
        if low and slow * exposure[start:].sum() >= _FEWEST_MISSING:
            return int(start)
    return None


def _last_usual_day(days: np.ndarray, rows: np.ndarray, earlier: Bools) -> date:
    return days[earlier & (rows >= rows[earlier].mean() / 2)][-1].item()
