"""How base rates, scores and reweighing weights have moved. These are context, never breaches."""

from collections.abc import Iterator, Sequence
from datetime import date
from math import asin, log, sqrt

import numpy as np

from ..cells import Cells
from ..data import Counts
from ..groupings import groupings
from ..metrics.confusion import ConfusionCounts, confusion_slots, outcome_codes
from ..metrics.intervals import Bounds, difference, divide
from ..metrics.rates import GroupCounts
from ..metrics.results import SMALL_CELL, Group
from ..mitigations.reweighing import kamiran_calders
from ..policy.parameters import Weight
from .distributions import score_shifts
from .results import BaseRateShift, Shifts, WeightShift

# A notable shift must be both significant and large: at high volume any shift is significant.
_Z = 3.3
_SMALLEST_H = 0.1
_SMALLEST_WEIGHT_CHANGE = 0.05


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
    edges, scores = score_shifts(then, now)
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
        rates, n = pooled.rates("base_rate"), pooled.trials("base_rate", first=True).n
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
    if now.outcome is None or not now.schema.decided:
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
