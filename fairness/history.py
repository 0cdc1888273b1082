"""Each check's figure over time, for charts."""

from datetime import date
from math import ceil

import numpy as np

from .data import Counts
from .families import families
from .intervals import Bounds, z_score
from .metrics import Tally, claims, largest, outcome_slots, pair_count
from .results import History, Point, Series
from .tolerance import Tolerance

_MOST_PERIODS = 120
_FEWEST_PERIODS = 12
_ENOUGH_DECISIONS = 500


def history(counts: Counts, tolerance: Tolerance, *, matured_until: date | None = None) -> History:
    """The largest gap of each attribute in each period that has decisions.

    Periods are days, or whole weeks where days would be too many or too thin. The last one ends
    on the last day, so that the newest point is a full one.
    """
    if not counts.n.sum():
        return History(1, ())
    day = counts.day.astype("datetime64[D]")
    age = (day.max() - day).astype(np.int64)
    length = _period_days(np.unique(age), int(counts.n.sum()))
    back, period_of_row = np.unique(-(age // length), return_inverse=True)
    ends = day.max() + (back * length).astype("timedelta64[D]")
    starts = np.maximum(ends - np.timedelta64(length - 1, "D"), day.min())
    slots = outcome_slots(counts, matured_until) + 8 * period_of_row

    series = []
    for family in families(counts, main_only=True):
        if not family.groups:
            continue
        tally = Tally.of(family, counts, slots, len(ends))
        references = np.flatnonzero(tally.pooled().references)
        # One person in a thin period would otherwise set its figure.
        shown = np.flatnonzero(tally.pooled().sizes) if len(references) < 2 else references
        z = z_score(comparisons=pair_count(len(shown), len(references)))
        for claim in claims(tolerance):
            gaps = tally.gaps(claim.metric, references, relative=claim.relative, z=z)
            by_group = Bounds(*(part[:, shown] for part in largest(gaps)))
            figures = claim.figure(largest(by_group))
            worst = shown[np.nan_to_num(by_group.value, nan=-np.inf).argmax(axis=1)]
            n = tally.trials(claim.metric)[1].sum(axis=1)
            points = []
            for at, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
                figure = figures.estimate(at)
                group = family.groups[worst[at]] if figure else None
                points.append(Point(start, end, int(n[at]), figure, group))
            attribute = family.attributes[0]
            series.append(
                Series(claim.definition, claim.metric, claim.limit, attribute, tuple(points))
            )
    return History(length, tuple(series))


def _period_days(ages: np.ndarray, decisions: int) -> int:
    most = min(_MOST_PERIODS, max(decisions // _ENOUGH_DECISIONS, _FEWEST_PERIODS))
    length = 1
    # Only periods with data count, so that one stray date does not coarsen the rest.
    while len(np.unique(ages // length)) > most:
        length = 7 * ceil(length * 1.2 / 7)
    return length
