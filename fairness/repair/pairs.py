"""The pairs of groups that the gate compares, and their margins under any set of decisions."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..cells import coded, number_cells
from ..data import Bools, Decisions, Floats
from ..groupings import groupings
from ..metrics.confusion import METRICS, ConfusionCounts, confusion_slots, outcome_codes
from ..metrics.intervals import Bounds, gap, rate, z_score
from ..metrics.limits import Limit
from ..metrics.rates import SMALL_PERCENT, largest, may_be_reference
from ..metrics.results import Estimate

SMALL_SHARE = SMALL_PERCENT / 100
ONE_GROUP = "No attribute has two groups of 2% or more of the rows, so no repair can be confirmed."


class GroupPairs:
    """Each group against each other group of its grouping that may be a reference.

    The groups of all groupings are in one list. Pair `i` compares the group `low[i]` with the
    reference `high[i]`, so two large groups make two pairs.
    """

    def __init__(self, rows: Decisions) -> None:
        self._outcomes = outcome_codes(rows)
        columns = [coded(values) for _, values in rows.groups.items()]
        if rows.segment is not None:
            columns.append(coded(rows.segment))
        # Rows are counted by cell and cells by group: one pass, however many groupings there are.
        self._cell, example = number_cells(columns, len(rows))
        self.groupings = list(groupings(rows.take(example)))
        self.groups = [group for grouping in self.groupings for group in grouping.groups]
        sizes = [len(grouping.groups) for grouping in self.groupings]
        self.grouping = np.repeat(np.arange(len(sizes)), sizes)
        """Each group's place in `groupings`."""
        self._cell_count = len(example)
        self._members = self._membership()

        n = self._members @ np.bincount(self._cell)
        self.share = n / np.bincount(self.grouping, n)[self.grouping]
        """Each group's share of its grouping."""
        blocks = zip(
            self.groupings, np.split(np.arange(len(n)), np.cumsum(sizes)[:-1]), strict=True
        )
        pairs = [
            (low, high)
            for grouping, members in blocks
            for high in members[may_be_reference(n[members], n[members].sum(), grouping.named)]
            for low in members[members != high]
        ]
        self.low, self.high = np.array(pairs, dtype=int).reshape(-1, 2).T

    @property
    def comparable(self) -> bool:
        return bool((self.share >= SMALL_SHARE)[self.low].any())

    def count(
        self, part: slice, selected: Bools, weights: np.ndarray | None = None
    ) -> ConfusionCounts:
        """Each group's sums over a part of the rows, under the given decisions for that part."""
        slots = confusion_slots(selected, self._outcomes[part], self._cell[part])
        return ConfusionCounts.of(slots, weights, self._cell_count).merged(self._members)

    def members(self, group: int) -> Bools:
        """Whether each row is in the group."""
        return self._members[[group]].toarray()[0, self._cell] > 0

    def margins(self, limit: Limit, counts: ConfusionCounts) -> tuple[Floats, Floats]:
        """Each pair's margin and its standard error, which follows Agresti and Caffo (2000)."""
        hits, n = METRICS[limit.metric](counts)
        smoothed = (hits + 1) / (n + 2)
        rates = np.where(n > 0, hits / np.maximum(n, 1), smoothed)
        error = self.standard_error(limit, smoothed * (1 - smoothed) / np.maximum(n, 0.01))
        return limit.margin(rates[self.low], rates[self.high]), error

    def standard_error(self, limit: Limit, variance: Floats) -> Floats:
        """Of each pair's margin, given the variance of each group's rate."""
        return np.sqrt(variance[self.low] + limit.slope**2 * variance[self.high])

    def worst(
        self, limits: Sequence[Limit], counts: ConfusionCounts, among: Bools
    ) -> Estimate | None:
        """The lowest ratio or widest gap `among` some pairs, for the limits of one definition."""
        z = z_score(comparisons=len(limits) * int(among.sum()) // 2)
        found = []
        for limit in limits:
            hits, n = METRICS[limit.metric](counts)
            own, reference = (rate(hits[g], n[g], z) for g in (self.low[among], self.high[among]))
            found.append(gap(own, reference, relative=limit.relative))
        gaps = np.concatenate(found, axis=1)
        widest = largest(Bounds(*gaps), np.isfinite(gaps.sum(axis=0)))
        return limits[0].figure(Bounds(*np.clip(widest, 0, 1))).estimate()

    def _membership(self) -> sparse.csr_array:
        """Shape (groups, cells), with 1 where the cell lies in the group."""
        entries, start = [], 0
        for grouping in self.groupings:
            inside = np.array([start + grouping.codes, np.arange(self._cell_count)[grouping.rows]])
            entries.append(inside[:, grouping.codes < len(grouping.groups)])
            start += len(grouping.groups)
        group, cell = np.concatenate(entries, axis=1)
        return sparse.csr_array(
            (np.ones(len(cell)), (group, cell)), shape=(start, self._cell_count)
        )
