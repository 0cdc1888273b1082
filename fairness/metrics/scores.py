"""What scores show per group: scoring rates, AUC, calibration, and estimated error rates."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..data import Counts, Floats, Ints
from ..groupings import Grouping, groupings
from .confusion import ConfusionCounts, confusion_slots, outcome_codes
from .intervals import Bounds, complement, divide, rate
from .rates import GroupCounts
from .results import CalibrationBin, Estimate, Group

_FINE_BINS = 500
_COARSE_BINS = 10
_ENOUGH_OUTCOMES = 200
"""The outcomes needed to calibrate. With fewer, probability scores are used as they are."""
_PRIOR_PEOPLE = 10


def score_bins(scores: Floats, weights: Ints, most: int) -> tuple[Ints, Floats]:
    """Each score's bin, and the bins' lower edges: one per distinct score, or else quantiles."""
    distinct, place = np.unique(scores, return_inverse=True)
    if len(distinct) <= most:
        return place, distinct
    sizes = np.bincount(place, weights)
    quantile = (sizes.cumsum() - sizes) * most // sizes.sum()
    _, starts, merged = np.unique(quantile, return_index=True, return_inverse=True)
    return merged[place], distinct[starts]


@dataclass(frozen=True)
class Scores:
    """The decisions that have a score."""

    counts: Counts
    score: Floats
    outcomes: NDArray[np.int8]
    position: Floats
    """What is compared with the median: the bin, so that it counts alike for every group."""
    median: float
    rising: bool
    """Whether high scores are the favorable ones. Unless it is given, the decisions tell."""

    @classmethod
    def of(
        cls,
        histogram: Counts,
        matured_until: date | None,
        middle: float | None,
        rising: bool | None,
    ) -> Self | None:
        if histogram.score is None:
            return None
        usable = np.isfinite(histogram.score) & (histogram.n > 0)
        if not usable.any():
            return None
        counts, score = histogram.take(usable), histogram.score[usable]
        if rising is None:
            sums = (np.bincount(counts.selected, w, 2) for w in (score * counts.n, counts.n))
            rejected, selected = divide(*sums)
            rising = not selected < rejected
        position = score if counts.score_bin is None else counts.score_bin
        middle = median(position, counts.n) if middle is None else middle
        return cls(counts, score, outcome_codes(counts, matured_until), position, middle, rising)

    def by_group(self) -> dict[Group, dict[str, Any]]:
        """The fields of `GroupFigures` that come from scores."""
        counts = self.counts
        ahead = self.position > self.median if self.rising else self.position < self.median
        slots = confusion_slots(ahead, self.outcomes)
        has_outcomes = counts.outcome is not None
        bins = [self._bins(most) for most in (_FINE_BINS, _COARSE_BINS) if has_outcomes]
        fields: dict[Group, dict[str, Any]] = {}
        for grouping in groupings(counts):
            pooled = GroupCounts.of(grouping, counts, slots).pooled()
            rates = pooled.rates("selection_rate")
            ratios = complement(pooled.shortfalls("selection_rate", pooled.major, relative=True))
            scores = ConfusionCounts.by_group(grouping, slots, self.score * counts.n)[0].total
            against = self._against_outcomes(grouping, *bins) if has_outcomes else None
            for place, group in enumerate(grouping.groups):
                fields[group] = (against[place] if against else {}) | {
                    "scored": round(pooled.sizes[place]),
                    "mean_score": float(scores[place] / pooled.sizes[place]),
                    "scoring_rate": rates.estimate(place),
                    "scoring_ratio": ratios.estimate(place),
                }
        return fields

    def _bins(self, most: int) -> tuple[Ints, int]:
        """Each row's `confusion_slots` by score bin, and the number of bins."""
        bins, edges = score_bins(self.score, self.counts.n, most)
        return confusion_slots(self.counts.selected, self.outcomes, bins), len(edges)

    def _against_outcomes(
        self, grouping: Grouping, fine: tuple[Ints, int], coarse: tuple[Ints, int]
    ) -> list[dict[str, Any]]:
        counts, (slots, bins) = self.counts, coarse
        probabilities = self.score.min() >= 0 and self.score.max() <= 1
        chance = self.score if self.rising else 1 - self.score
        by_bin = GroupCounts.of(grouping, counts, slots, bins)
        scores, chances = (
            ConfusionCounts.by_group(grouping, slots, values * counts.n, bins)[:, :-1]
            for values in (self.score, chance)
        )
        pooled, known = by_bin.pooled(), by_bin.every.known
        measurable = ~pooled.selective_outcomes
        ranked = ConfusionCounts.by_group(grouping, fine[0], counts.n, fine[1])
        auc = _auc(ranked[:: 1 if self.rising else -1, :-1], pooled.first)
        bin_scores, bin_rates = divide(scores.known, known), by_bin.rates("base_rate")
        predicted = divide(chances.sum().known, pooled.every.known)
        gap = Bounds(*(part - predicted for part in pooled.rates("base_rate")))
        tpr, fpr = _estimated_rates(
            by_bin.every, chances if probabilities else None, bool(measurable.all())
        )

        def curve(place: int) -> tuple[CalibrationBin, ...]:
            found = ((at, bin_rates.estimate((at, place))) for at in range(bins))
            return tuple(
                CalibrationBin(float(bin_scores[at, place]), int(known[at, place]), outcome_rate)
                for at, outcome_rate in found
                if outcome_rate
            )

        def measured(place: int) -> dict[str, Estimate | tuple[CalibrationBin, ...] | None]:
            return {
                "auc": auc.estimate(place),
                "calibration_gap": gap.estimate(place) if probabilities else None,
                "calibration": curve(place) if grouping.is_main else (),
            }

        return [
            (measured(place) if measurable[place] else {})
            | {"estimated_tpr": _plain(tpr[place]), "estimated_fpr": _plain(fpr[place])}
            for place in range(len(grouping.groups))
        ]


def median(scores: Floats, weights: Ints) -> float:
    """As if each score were repeated by its weight."""
    order = np.argsort(scores)
    below = weights[order].cumsum()
    middle = np.searchsorted(below, [(below[-1] - 1) // 2, below[-1] // 2], side="right")
    return float(scores[order[middle]].mean())


def _auc(ranked: ConfusionCounts, first: ConfusionCounts) -> Bounds:
    """From counts of shape (rising score bins, groups), with Newcombe's (2006) score interval."""
    negatives, positives = ranked.negatives, ranked.positives
    wins = (positives * (negatives.cumsum(axis=0) - negatives / 2)).sum(axis=0)
    value = divide(wins, positives.sum(axis=0) * negatives.sum(axis=0))
    pairs, others = first.negatives * first.positives, first.known / 2 - 1

    def bounds(at: Floats) -> Bounds:
        # The variance is that of a rate with this many trials.
        n = pairs / np.maximum(1 + others * ((1 - at) / (2 - at) + at / (1 + at)), 1)
        return rate(value * n, n)

    low = high = value
    for _ in range(5):
        low, high = bounds(low).low, bounds(high).high
    return Bounds(value, low, high)


def _estimated_rates(
    counts: ConfusionCounts, chances: ConfusionCounts | None, measurable: bool
) -> tuple[Floats, Floats]:
    """The TPR and FPR expected of the decisions without an outcome.

    `counts` and the sums of predicted `chances` have shape (score bins, groups).
    """
    x = counts.by_decision
    waiting = x.unreported + x.pending
    if measurable and x.known.sum() >= _ENOUGH_OUTCOMES:
        # A group's own outcome rate in each bin, shrunk toward everyone's where it has few rows.
        everyone = counts.sum(axis=1)[:, None].by_decision
        common = (everyone.positives + x.positives.sum() / x.known.sum()) / (everyone.known + 1)
        expected = waiting * (x.positives + _PRIOR_PEOPLE * common) / (x.known + _PRIOR_PEOPLE)
    elif chances is None:
        expected = np.full_like(waiting, np.nan)
    elif measurable:
        expected = chances.by_decision.unreported + chances.by_decision.pending
    else:
        # Where outcomes are selective, the unreported ones will never arrive.
        waiting, expected = x.pending, chances.by_decision.pending
    good, bad = expected.sum(axis=0), (waiting - expected).sum(axis=0)
    return divide(good[:, 1], good.sum(axis=1)), divide(bad[:, 1], bad.sum(axis=1))


def _plain(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
