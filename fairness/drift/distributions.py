"""Each group's scores as the histograms hold them, and on common bins for a chart."""

from dataclasses import dataclass
from math import ceil, floor, log2, sqrt

import numpy as np

from ..attributes import FEWEST_ROWS
from ..data import Counts, Floats
from ..groupings import groupings
from ..metrics.results import SMALL_CELL, Group
from .results import ScoreShift

_MOST_BINS = 24
_MOST_ROWS = 10_000
_TAIL = 0.005


@dataclass(frozen=True)
class Distribution:
    """The mean score in each of a group's bins, rising, and the decisions in each."""

    values: Floats
    n: Floats
    people: int
    missing: float
    """The share of the group's decisions that have no score."""

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.n))

    @property
    def variance(self) -> float:
        return float(np.average((self.values - self.mean) ** 2, weights=self.n))

    def at(self, ranks: Floats) -> Floats:
        return self.values[np.searchsorted(self.n.cumsum(), ranks, side="right")]

    def as_rows(self) -> Floats:
        """A score for each decision; where they are many, for evenly spaced ones."""
        size = min(int(self.n.sum()), _MOST_ROWS)
        return self.at((np.arange(size) + 0.5) * self.n.sum() / size)

    def ends(self) -> Floats:
        """The range of the scores, without those of the few people at either extreme."""
        tail = max(FEWEST_ROWS - 1, _TAIL * self.n.sum())
        return self.at(np.array([tail, self.n.sum() - 1 - tail]))

    def shares(self, edges: Floats) -> tuple[float, ...]:
        """The share in each bin, given their lower edges. The end bins are open."""
        bins = np.searchsorted(edges[1:], self.values, side="right")
        return tuple((np.bincount(bins, self.n, len(edges)) / self.n.sum()).tolist())


def by_group(histogram: Counts) -> dict[Group, Distribution]:
    """For each attribute's groups, except very small ones."""
    if histogram.score is None or histogram.score_bin is None:
        return {}
    scored, found = np.isfinite(histogram.score), {}
    for grouping in groupings(histogram, main_only=True):
        for place, group in enumerate(grouping.groups):
            own = grouping.codes == place
            rows = np.flatnonzero(own & scored)
            if (people := int(histogram.first[rows].sum())) < SMALL_CELL:
                continue
            _, bins = np.unique(histogram.score_bin[rows], return_inverse=True)
            n = np.bincount(bins, histogram.n[rows]).astype(float)
            means = np.bincount(bins, histogram.n[rows] * histogram.score[rows]) / n
            order, missing = np.argsort(means), float(1 - n.sum() / histogram.n[own].sum())
            found[group] = Distribution(means[order], n[order], people, missing)
    return found


def score_shifts(then: Counts, now: Counts) -> tuple[tuple[float, ...], tuple[ScoreShift, ...]]:
    """The lower edges of bins that span both windows, and each group's scores in them."""
    earlier = by_group(then)
    pairs = {
        group: (earlier[group], late) for group, late in by_group(now).items() if group in earlier
    }
    if not pairs:
        return (), ()
    edges = _edges([side for pair in pairs.values() for side in pair])
    found = []
    for group, (early, late) in pairs.items():
        spread = sqrt((early.variance + late.variance) / 2)
        effect = (late.mean - early.mean) / spread if spread > 1e-9 * abs(early.mean) else None
        shares = early.shares(edges), late.shares(edges)
        found.append(ScoreShift(group, *shares, early.mean, late.mean, effect))
    return tuple(edges.tolist()), tuple(found)


def _edges(distributions: list[Distribution]) -> Floats:
    """Multiples of a power of two, so that no stored bin is split and no edge tells a score."""
    ends = np.concatenate([each.ends() for each in distributions])
    low, high = ends.min(), ends.max()
    spread = high - low if high - low > 1e-9 * abs(high) else abs(high) or 1
    width = 2.0 ** ceil(log2(spread / _MOST_BINS))
    if (ends % 1 == 0).all() and high - low > 1:  # Whole numbers, such as deciles.
        width = max(width, 1)
    first = floor(low / width)
    return np.arange(first, max(floor(high / width), first + 1) + 1) * width
