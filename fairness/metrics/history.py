"""Each check's figure over time, for charts."""

from collections.abc import Sequence
from datetime import date
from math import ceil

import numpy as np

from ..data import Bools, Counts, Ints
from ..detection.results import Alarm
from ..groupings import Grouping, all_groupings
from ..tolerance import Tolerance
from .confusion import confusion_slots, outcome_codes
from .intervals import Bounds, z_score
from .limits import Limit, limits_of
from .rates import GroupCounts, largest, pair_count
from .results import History, Point, Series

_MOST_PERIODS = 120
_FEWEST_PERIODS = 12
_ENOUGH_DECISIONS = 500


def history(
    counts: Counts,
    tolerance: Tolerance,
    *,
    matured_until: date | None = None,
    alarms: Sequence[Alarm] = (),
) -> History:
    """The largest gap of each attribute in each period that has decisions.

    Periods are days, or whole weeks where days would be too many or too thin; the last one ends
    on the last day. Intersections, segments and groups under 2% appear only through `alarms`,
    since their noise would otherwise set every figure.
    """
    if not counts.n.sum():
        return History(1, ())
    day = counts.day.astype("datetime64[D]")
    age = (day.max() - day).astype(np.int64)
    length = _period_days(np.unique(age), int(counts.n.sum()))
    # The oldest period takes in the few days that are left over.
    oldest = max(round((age.max() + 1) / length) - 1, 0)
    back, period_of_row = np.unique(-np.minimum(age // length, oldest), return_inverse=True)
    ends = day.max() + (back * length).astype("timedelta64[D]")
    starts = np.append(day.min(), ends[1:] - np.timedelta64(length - 1, "D"))
    periods = list(zip(starts.tolist(), ends.tolist(), strict=True))
    slots = confusion_slots(counts.selected, outcome_codes(counts, matured_until), period_of_row)

    series = []
    alarmed, ahead = {alarm.group for alarm in alarms}, {alarm.reference for alarm in alarms}
    for grouping in all_groupings(counts, main_only=not alarms):
        named = np.array([group in alarmed for group in grouping.groups], dtype=bool)
        if grouping.groups and (grouping.is_main or named.any()):
            by_period = GroupCounts.of(grouping, counts, slots, len(periods))
            large = by_period.pooled().major | [group in ahead for group in grouping.groups]
            series += [
                _series(limit, grouping, by_period, large, named, periods)
                for limit in limits_of(tolerance)
                if grouping.is_judged_by(limit.definition)
            ]
    return History(length, tuple(series))


def _series(
    limit: Limit,
    grouping: Grouping,
    by_period: GroupCounts,
    eligible: Bools,
    named: Bools,
    periods: list[tuple[date, date]],
) -> Series:
    references = np.flatnonzero(eligible if grouping.named is None else grouping.named)
    shown = np.flatnonzero(eligible | named | (eligible.sum() < 2))
    z = z_score(comparisons=pair_count(len(shown), len(references)))
    gaps = by_period.gaps(limit.metric, references, relative=limit.relative, z=z)
    by_group = Bounds(*(part[:, shown] for part in largest(gaps)))
    figures = limit.figure(largest(by_group))
    worst = shown[np.nan_to_num(by_group.value, nan=-np.inf).argmax(axis=1)]
    n = by_period.people(limit.metric).sum(axis=1)
    points = []
    for at, (start, end) in enumerate(periods):
        figure = figures.estimate(at)
        group = grouping.groups[worst[at]] if figure else None
        points.append(Point(start, end, int(n[at]), figure, group))
    name = grouping.groups[0].grouping
    return Series(limit.definition, limit.metric, limit.value, name, tuple(points))


def _period_days(ages: Ints, decisions: int) -> int:
    most = min(_MOST_PERIODS, max(decisions // _ENOUGH_DECISIONS, _FEWEST_PERIODS))
    length = 1
    # Only periods with data count, so that one stray date does not coarsen the rest.
    while len(np.unique(ages // length)) > most:
        length = 7 * ceil(length * 1.2 / 7)
    return length
