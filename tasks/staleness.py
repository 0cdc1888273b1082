"""Learns how long a feed is usually silent, so that a monthly one is not stale every month."""

from collections.abc import Sequence
from datetime import date
from itertools import pairwise
from statistics import median_low

from ..ledger.status import LastRun
from ..settings import Monitor

_REMEMBERED = 7


def silences(last_run: LastRun | None, last_day: date | None) -> tuple[int, ...]:
    """The silences seen so far, with the one that tonight's delivery has ended, if any."""
    if last_run is None:
        return ()
    before = last_run.feed.last_day
    if not (before and last_day and last_day > before and before == last_run.judged_to):
        return last_run.silences
    return (*last_run.silences, (last_run.as_of - before).days + 1)[-_REMEMBERED:]


def days_until_stale(
    monitor: Monitor, days: Sequence[date], file_ends: Sequence[date], seen: Sequence[int]
) -> int:
    """The age in days past which the newest decision shows that the feed has stopped."""
    if "stale_after_days" in monitor.model_fields_set:
        return monitor.stale_after_days
    between_days, between_files = (
        _usual([(later - earlier).days for earlier, later in pairwise(each)])
        for each in (days, file_ends)
    )
    if days and all(day.day == 1 for day in days[-_REMEMBERED:]):
        between_days *= 2  # A month or a year is dated by its first day, and comes after its last.
    usual = max(between_days, between_files, _usual(seen))
    return max(monitor.stale_after_days, usual + max(3, usual // 3))


def _usual(gaps: Sequence[int]) -> int:
    """The length of most of the latest gaps, if two or more agree. One outage is no rhythm."""
    latest = gaps[-_REMEMBERED:]
    middle = median_low(latest or [1])
    alike = [gap for gap in latest if abs(gap - middle) <= middle / 4]
    return max(alike) if len(alike) >= max(2, len(latest) / 2) else 1
