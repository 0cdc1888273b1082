"""Compares any set of decisions across all groups and intersections of the same rows."""

from collections.abc import Sequence

import numpy as np

from ..cells import Cells
from ..data import UNKNOWN, Bools, Decisions, Floats
from ..groupings import groupings
from ..metrics import intervals
from ..metrics.limits import Limit, rows_behind
from ..metrics.rates import ENOUGH_PEOPLE, SMALL_PERCENT
from ..metrics.results import Estimate, Group
from ..tolerance import Rate

SMALL_SHARE = SMALL_PERCENT / 100
_SEGMENT = "\0segment"


class Comparisons:
    """Each group against each other group of its grouping that is large enough to be a reference.

    Pair `i` sets the group `low[i]` against `high[i]`; both orders of two large groups are pairs.
    """

    def __init__(self, rows: Decisions) -> None:
        self.outcome = np.full(len(rows), UNKNOWN) if rows.outcome is None else rows.outcome
        frame = (
            rows.groups if rows.segment is None else rows.groups.assign(**{_SEGMENT: rows.segment})
        )
        self._cells = Cells.of(frame)
        # One row stands for its cell, so a total costs one pass however many groupings there are.
        sample = np.zeros(len(self._cells), dtype=int)
        sample[self._cells.code] = np.arange(len(rows))
        self.groupings = list(groupings(rows.take(sample)))
        self.groups: list[Group] = []
        members = []
        for grouping in self.groupings:
            inside = np.array(
                [np.arange(len(sample))[grouping.rows], grouping.codes + len(self.groups)]
            )
            members.append(inside[:, grouping.codes < len(grouping.groups)])
            self.groups += grouping.groups
        self._member_cell, self._member_group = np.concatenate(members, axis=1)
        sizes = [len(grouping.groups) for grouping in self.groupings]
        self.grouping = np.repeat(np.arange(len(sizes)), sizes)
        n = self.total(slice(None))
        self.share = n / np.bincount(self.grouping, n)[self.grouping]
        pairs = [
            (low, high)
            for high in np.flatnonzero((self.share >= SMALL_SHARE) | (n >= ENOUGH_PEOPLE))
            for low in np.flatnonzero(self.grouping == self.grouping[high])
            if low != high
        ]
        self.low, self.high = np.array(pairs, dtype=int).reshape(-1, 2).T

    def total(self, part: slice, values: np.ndarray | None = None) -> Floats:
        """Each group's sum of the part's values, or its count of rows."""
        cells = np.bincount(self._cells.code[part], values, len(self._cells))
        sums = np.bincount(self._member_group, cells[self._member_cell], len(self.groups))
        return sums.astype(float)

    def counts(self, rate: Rate, part: slice, selected: np.ndarray) -> tuple[Floats, Floats]:
        """Each group's numerator and denominator of the rate."""
        among = rows_behind(rate, self.outcome[part])
        return self.total(part, selected * among), self.total(part, among)

    def margins(self, limit: Limit, part: slice, selected: Bools) -> tuple[Floats, Floats]:
        """Each pair's margin and its standard error, which follows Agresti and Caffo (2000)."""
        hits, n = self.counts(limit.metric, part, selected)
        steadied = (hits + 1) / (n + 2)
        rate = np.where(n > 0, hits / np.maximum(n, 1), steadied)
        error = self.pair_error(limit, steadied * (1 - steadied) / np.maximum(n, 0.01))
        return limit.margin(rate[self.low], rate[self.high]), error

    def pair_error(self, limit: Limit, variance: Floats) -> Floats:
        return np.sqrt(variance[self.low] + limit.slope**2 * variance[self.high])

    def worst(
        self, limits: Sequence[Limit], part: slice, selected: Bools, pairs: Bools
    ) -> Estimate | None:
        """The lowest ratio or widest gap among the pairs, for the limits of one definition."""
        z = intervals.z_score(comparisons=len(limits) * int(pairs.sum()) // 2)
        is_ratio = limits[0].relative
        found = []
        for limit in limits:
            hits, n = self.counts(limit.metric, part, selected)
            low, high = (
                intervals.rate(hits[g], n[g], z) for g in (self.low[pairs], self.high[pairs])
            )
            found.append(
                intervals.ratio(low, high) if is_ratio else intervals.difference(high, low)
            )
        figures = np.concatenate(found, axis=1)
        figures = figures[:, np.isfinite(figures).all(axis=0)]
        if not figures.size:
            return None
        extreme = figures.min(axis=1) if is_ratio else figures.max(axis=1)
        return Estimate(*np.clip(extreme, 0, 1).tolist())
