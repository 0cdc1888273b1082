"""How base rates, scores and reweighing weights have moved. These are context, never breaches."""

from collections.abc import Iterator, Sequence
from datetime import date
from math import asin, log, sqrt

import numpy as np

from ..cells import Cells
from ..data import Counts, Floats
from ..groupings import groupings
from ..metrics.confusion import ConfusionCounts, confusion_slots, outcome_codes
from ..metrics.intervals import Bounds, difference, divide
from ..metrics.rates import GroupCounts
from ..metrics.results import SMALL_CELL, Group
from ..metrics.scores import score_bins
from ..mitigations.reweighing import kamiran_calders
from ..policy.parameters import Weight
from .results import BaseRateShift, ScoreShift, Shifts, WeightShift

# A notable shift must be both significant and large: at high volume any shift is significant.
_Z = 3.3
_SMALLEST_H = 0.1
_SMALLEST_DISTANCE = 0.05
_SMALLEST_WEIGHT_CHANGE = 0.05
_SHOWN_BINS = 20
_FINE_BINS = 200


def shifts(
    then: Counts,
    now: Counts,
    *,
    weights: Sequence[Weight] | None = None,
    matured_until: date | None = None,
) -> Shifts:
    """Compares two histograms, for each attribute's groups except very small ones.

    `weights` are the live policy's; without any, those that `then` would give stand in.
    """
    edges, scores = _score_shifts(then, now)
    return Shifts(
        base_rates=tuple(_base_rate_shifts(then, now, matured_until)),
        scores=scores,
        score_bins=edges,
        weights=tuple(_weight_shifts(then, now, weights, matured_until)),
    )


def _base_rates(counts: Counts, matured_until: date | None) -> dict[Group, tuple[Bounds, float]]:
    slots = confusion_slots(counts.selected, outcome_codes(counts, matured_until))
    found = {}
    for grouping in groupings(counts, main_only=True):
        pooled = GroupCounts.of(grouping, counts, slots).pooled()
        rates, (_, n) = pooled.rates("base_rate"), pooled.trials("base_rate", first=True)
        for place in np.flatnonzero(n >= SMALL_CELL):
            found[grouping.groups[place]] = (
                Bounds(*(part[place] for part in rates)),
                float(n[place]),
            )
    return found


def _base_rate_shifts(then: Counts, now: Counts, until: date | None) -> Iterator[BaseRateShift]:
    earlier = _base_rates(then, until)
    for group, (late, late_n) in _base_rates(now, until).items():
        if group not in earlier:
            continue
        early, early_n = earlier[group]
        before, after, change = (one.estimate() for one in (early, late, difference(late, early)))
        if before and after and change:
            h = 2 * (asin(sqrt(after.value)) - asin(sqrt(before.value)))
            notable = abs(h) >= max(_SMALLEST_H, _Z * sqrt(1 / early_n + 1 / late_n))
            yield BaseRateShift(group, before, after, change, h, notable)


def _score_shifts(then: Counts, now: Counts) -> tuple[tuple[float, ...], tuple[ScoreShift, ...]]:
    if then.score is None or now.score is None:
        return (), ()
    sides = [
        (counts.take(usable), score[usable], (score if low is None else low)[usable])
        for counts, score, low in (
            (then, then.score, then.score_bin),
            (now, now.score, now.score_bin),
        )
        if (usable := np.isfinite(score) & (counts.n > 0)).any()
    ]
    if len(sides) < 2:
        return (), ()
    lows = np.concatenate([low for _, _, low in sides])
    _, fine = score_bins(lows, np.concatenate([counts.n for counts, _, _ in sides]), _FINE_BINS)
    # Equal widths for the chart, unless the scores take few values.
    even = np.linspace(fine[0], fine[-1], _SHOWN_BINS, endpoint=False)
    shown = fine if len(fine) <= _SHOWN_BINS else np.unique(fine[np.searchsorted(fine, even)])
    earlier, later = (_distributions(*side, fine) for side in sides)
    starts = np.searchsorted(fine, shown)
    found = []
    for group in (group for group in later if group in earlier):
        (early, *moments_then), (late, *moments_now) = earlier[group], later[group]
        means, variances, people = zip(moments_then, moments_now, strict=True)
        spread = sqrt(sum(variances) / 2)
        distance = float(np.abs((late - early).cumsum()).max())
        chance = _Z * 0.6 * sqrt(sum(1 / n for n in people))  # Kolmogorov's 0.1% point
        found.append(
            ScoreShift(
                group,
                tuple(np.add.reduceat(early, starts).tolist()),
                tuple(np.add.reduceat(late, starts).tolist()),
                means[0],
                means[1],
                (means[1] - means[0]) / spread if spread > 1e-9 * abs(means[0]) else None,
                distance,
                distance >= max(_SMALLEST_DISTANCE, chance),
            )
        )
    return tuple(shown.tolist()), tuple(found)


def _distributions(
    counts: Counts, score: Floats, low: Floats, edges: Floats
) -> dict[Group, tuple[Floats, float, float, float]]:
    """Each group's share in each bin, its mean, its variance and its first decisions."""
    bins, centre = np.searchsorted(edges, low, side="right") - 1, score[0]
    found = {}
    for grouping in groupings(counts, main_only=True):
        n, first, total, squares = (
            grouping.add_up(weights, bins, len(edges))
            for weights in (
                counts.n,
                counts.first,
                counts.n * (score - centre),
                counts.n * (score - centre) ** 2,
            )
        )
        for place, group in enumerate(grouping.groups):
            size = n[place].sum()
            if first[place].sum() < SMALL_CELL:
                continue
            mean = total[place].sum() / size
            variance = max(float(squares[place].sum() / size - mean**2), 0)
            found[group] = (
                n[place] / size,
                float(mean + centre),
                variance,
                float(first[place].sum()),
            )
    return found


def _weights(counts: Counts, until: date | None) -> dict[tuple[Group, bool], tuple[float, float]]:
    """The reweighing weight of each cell and outcome, and the variance of its logarithm."""
    cells = Cells.of(counts.groups)
    slots = confusion_slots(counts.selected, outcome_codes(counts, until), cells.code)
    every, first = (ConfusionCounts.of(slots, n, len(cells)) for n in (counts.n, counts.first))
    if every.sum().selective_outcomes:
        return {}
    n, people = (np.column_stack([x.negatives, x.positives]) for x in (every, first))
    weights, variances = kamiran_calders(n), divide(1 - n / (every.known[:, None] + 1), people)
    # Sorting puts the cells with unknown attributes last.
    examples = counts.groups.iloc[cells.example].reset_index(drop=True)
    order = examples.sort_values(list(examples.columns)).index
    return {
        (Group(cells.by[cell]), bool(label)): (weights[cell, label], variances[cell, label])
        for label in (0, 1)
        for cell in order
        if people[cell, label] >= SMALL_CELL
    }


def _weight_shifts(
    then: Counts, now: Counts, weights: Sequence[Weight] | None, until: date | None
) -> Iterator[WeightShift]:
    if now.outcome is None:
        return
    current = _weights(now, until)
    # A policy does not record its sample size, so assume that its variance equals today's.
    earlier = {
        key: (weight.balancing, current[key][1])
        for weight in weights or ()
        if (key := (Group(weight.by), weight.favorable)) in current
    }
    for key, (old, old_variance) in (earlier if weights else _weights(then, until)).items():
        if key in current and key[0].by:
            new, variance = current[key]
            least = max(_SMALLEST_WEIGHT_CHANGE, _Z * sqrt(variance + old_variance))
            yield WeightShift(*key, old, new, abs(log(new / old)) >= least)
