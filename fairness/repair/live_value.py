"""Whether a live policy has kept the value of the one before it, going by matured outcomes."""

from dataclasses import dataclass

import numpy as np

from ..data import Counts
from ..metrics.confusion import ConfusionCounts, confusion_slots, outcome_codes
from ..metrics.intervals import Z95
from .proposal import Value

_FEWEST_OUTCOMES = 200
_FEWEST_DAYS = 10


@dataclass(frozen=True)
class LiveValue:
    before: float
    now: float
    z: float
    """By how many standard errors `now` lies above the least that is allowed."""
    accepted_only: bool
    """If so, the favorable rate among everyone is taken to be as the proposal estimated."""


def live_value(
    now: Counts, before: Counts | None, proposed: Value | None, max_loss: float
) -> LiveValue | None:
    """None where the outcomes are too few to say. With none `before`, the proposal's counts."""
    base_rate = proposed.base_rate if proposed else None
    old = None if before is None else _value(before, base_rate)
    if old is None and proposed and (stated := proposed.before):
        old = stated.value, (stated.high - stated.value) / Z95, False
    if old is None or old[0] <= 0 or (new := _value(now, base_rate)) is None:
        return None
    kept = 1 - max_loss
    z = (new[0] - kept * old[0]) / np.hypot(new[1], kept * old[1])
    return LiveValue(old[0], new[0], float(z), new[2])


def _value(counts: Counts, base_rate: float | None) -> tuple[float, float, bool] | None:
    """The value, its standard error, and whether `base_rate` stood in for unseen outcomes."""
    days, day = np.unique(counts.day, return_inverse=True)
    slots = confusion_slots(counts.selected, outcome_codes(counts), day)
    daily = ConfusionCounts.of(slots, counts.n, len(days))
    good, n = daily.by_decision.positives, daily.by_decision.known
    whole, known = daily.sum(), n.sum(axis=0)
    if known.sum() < _FEWEST_OUTCOMES or not known[1]:
        return None
    # The value is these weights times the favorable rates of the rejected and of the selected.
    weights, offset = np.array([-1, 1]) * (1 - whole.selected / whole.total), 0.0
    if assumed := bool(whole.selective_outcomes or not known[0]):
        if base_rate is None:
            return None
        weights, offset = np.array([0, 1]), base_rate
    known = np.maximum(known, 1)
    rates, smoothed = good.sum(axis=0) / known, (good.sum(axis=0) + 2) / (known + 4)
    variance = weights**2 @ (smoothed * (1 - smoothed) / known)
    if len(days) >= _FEWEST_DAYS:  # Days may differ by more than chance.
        variance = max(variance, np.square((good - n * rates) @ (weights / known)).sum())
    return float(weights @ rates - offset), float(np.sqrt(variance)), assumed
