"""What scores show per group: scoring rates, AUC, calibration, and error rates still to come."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np

from ..data import Counts, Floats, Ints
from ..groupings import Grouping, groupings
from .intervals import Bounds, complement, divide, rate
from .rates import NEGATIVE, PENDING, POSITIVE, UNREPORTED, Tally, one_sided, outcome_slots
from .results import CalibrationBin, Estimate, Group

_FINE_BINS = 500
_COARSE_BINS = 10
_ENOUGH_OUTCOMES = 200
"""To calibrate by; with fewer, scores that are probabilities are taken at their word."""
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
    slots: Ints
    median: float
    rising: bool
    """Whether high scores are the favorable ones, going by the decisions."""

    @classmethod
    def of(cls, histogram: Counts, matured_until: date | None) -> Self | None:
        if histogram.score is None:
            return None
        usable = np.isfinite(histogram.score) & (histogram.n > 0)
        if not usable.any():
            return None
        counts, score = histogram.take(usable), histogram.score[usable]
        means = divide(*(np.bincount(counts.selected, w, 2) for w in (score * counts.n, counts.n)))
        slots = outcome_slots(counts, matured_until)
        return cls(counts, score, slots, median(score, counts.n), not means[1] < means[0])

    def by_group(self) -> dict[Group, dict[str, Any]]:
        """The fields of `GroupFigures` that come from scores."""
        counts = self.counts
        ahead = self.score > self.median if self.rising else self.score < self.median
        graded = counts.outcome is not None
        bins = [score_bins(self.score, counts.n, n) for n in (_FINE_BINS, _COARSE_BINS) if graded]
        fields: dict[Group, dict[str, Any]] = {}
        for grouping in groupings(counts):
            tally = Tally.of(grouping, counts, 4 * ahead.astype(np.int64)).pooled()
            rates = tally.rates("selection_rate")
            ratios = complement(tally.shortfalls("selection_rate", tally.major, relative=True))
            sums = grouping.add_up(self.score * counts.n, self.slots, 8)[:-1].sum(axis=1)
            against = self._against_outcomes(grouping, *bins) if graded else None
            for place, group in enumerate(grouping.groups):
                fields[group] = (against[place] if against else {}) | {
                    "mean_score": float(sums[place] / tally.sizes[place]),
                    "scoring_rate": rates.estimate(place),
                    "scoring_ratio": ratios.estimate(place),
                }
        return fields

    def _cube(
        self, grouping: Grouping, weights: Floats | Ints, bins: tuple[Ints, Floats]
    ) -> Floats:
        """Shape (groups, bins, 2, 4)."""
        size = len(bins[1])
        return grouping.add_up(weights, self.slots + 8 * bins[0], 8 * size)[:-1].reshape(
            -1, size, 2, 4
        )

    def _against_outcomes(
        self, grouping: Grouping, fine: tuple[Ints, Floats], coarse: tuple[Ints, Floats]
    ) -> list[dict[str, Any]]:
        counts = self.counts
        probabilities = self.score.min() >= 0 and self.score.max() <= 1
        chance = self.score if self.rising else 1 - self.score
        every, first, scores, chances = (
            self._cube(grouping, weights, coarse)
            for weights in (counts.n, counts.first, self.score * counts.n, chance * counts.n)
        )
        measurable = ~one_sided(every.sum(axis=1))
        ranked, ranked_first = (
            self._cube(grouping, weights, fine).sum(axis=2)[:, :: 1 if self.rising else -1]
            for weights in (counts.n, counts.first)
        )
        auc = _auc(ranked, ranked_first.sum(axis=1))
        by_bin = Tally(every, first, every.sum())
        known = every[..., :UNREPORTED].sum(axis=(2, 3))
        bin_scores = divide(scores[..., :UNREPORTED].sum(axis=(2, 3)), known)
        bin_rates = by_bin.rates("base_rate")
        whole = Tally(every.sum(axis=1), first.sum(axis=1), every.sum())
        promised = divide(chances[..., :UNREPORTED].sum(axis=(1, 2, 3)), known.sum(axis=1))
        gap = Bounds(*(part - promised for part in whole.rates("base_rate")))
        tpr, fpr = _estimated_rates(
            every, chances if probabilities else None, bool(measurable.all())
        )

        def curve(place: int) -> tuple[CalibrationBin, ...]:
            found = ((at, bin_rates.estimate((place, at))) for at in range(known.shape[1]))
            return tuple(
                CalibrationBin(float(bin_scores[place, at]), int(known[place, at]), outcome_rate)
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


def _auc(ranked: Floats, first: Floats) -> Bounds:
    """From (groups, bins, outcomes), with Newcombe's (2006) score interval, which holds at 1."""
    negatives, positives = ranked[..., NEGATIVE], ranked[..., POSITIVE]
    wins = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    value = divide(wins, positives.sum(axis=1) * negatives.sum(axis=1))
    pairs = first[:, NEGATIVE] * first[:, POSITIVE]
    others = (first[:, NEGATIVE] + first[:, POSITIVE]) / 2 - 1

    def bounds(at: Floats) -> Bounds:
        # The variance is that of a rate with this many trials.
        n = pairs / np.maximum(1 + others * ((1 - at) / (2 - at) + at / (1 + at)), 1)
        return rate(value * n, n)

    low = high = value
    for _ in range(5):
        low, high = bounds(low).low, bounds(high).high
    return Bounds(value, low, high)


def _estimated_rates(
    every: Floats, chances: Floats | None, measurable: bool
) -> tuple[Floats, Floats]:
    """The TPR and FPR expected of the decisions without an outcome, from cubes by score bin."""
    waiting = every[..., UNREPORTED] + every[..., PENDING]
    positives, known = every[..., POSITIVE], every[..., POSITIVE] + every[..., NEGATIVE]
    if measurable and known.sum() >= _ENOUGH_OUTCOMES:
        # A group's own record in each bin, drawn toward everyone's where it is thin.
        common = (positives.sum(axis=0) + positives.sum() / known.sum()) / (known.sum(axis=0) + 1)
        expected = waiting * (positives + _PRIOR_PEOPLE * common) / (known + _PRIOR_PEOPLE)
    elif chances is not None:
        expected = chances[..., UNREPORTED] + chances[..., PENDING]
        if not measurable:
            # Outcomes that will never come are not pending.
            waiting, expected = every[..., PENDING], chances[..., PENDING]
    else:
        expected = np.full_like(waiting, np.nan)
    good, bad = expected.sum(axis=1), (waiting - expected).sum(axis=1)
    return divide(good[:, 1], good.sum(axis=1)), divide(bad[:, 1], bad.sum(axis=1))


def _plain(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
