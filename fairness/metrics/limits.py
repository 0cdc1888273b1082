"""Every tolerance between groups in one form, for the checks, the alarm and the repair alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..data import Bools, Floats
from ..tolerance import Definition, Rate, Tolerance
from .intervals import Bounds, complement


@dataclass(frozen=True)
class Limit:
    """Claims that each group's rate is at least `slope * reference's rate - offset`.

    A *gap* is 1 minus the ratio of the two rates, or their difference: larger is always worse.
    """

    definition: Definition
    metric: Rate
    value: float

    @property
    def relative(self) -> bool:
        return self.definition is Definition.SELECTION_RATIO

    @property
    def slope(self) -> float:
        return self.value if self.relative else 1.0

    @property
    def offset(self) -> float:
        return 0.0 if self.relative else self.value

    @property
    def largest_gap(self) -> float:
        return 1 - self.value if self.relative else self.value

    def figure(self, gap: Bounds) -> Bounds:
        """The gap in the units of `value`."""
        return complement(gap) if self.relative else gap

    def margin(self, low: Floats, high: Floats) -> Floats:
        """Negative where the pair of rates is outside the limit."""
        return low - self.slope * high + self.offset

    def tightened(self, share: float) -> Self:
        """The limit that lies this share of the way to exact parity."""
        if self.relative:
            return replace(self, value=self.value + share * (1 - self.value))
        return replace(self, value=self.value * (1 - share))


def limits_for(definition: Definition, value: float) -> list[Limit]:
    return [Limit(definition, metric, value) for metric in definition.metrics]


def limits_of(tolerance: Tolerance) -> list[Limit]:
    """What a tolerance says about groups."""
    return [limit for pair in tolerance.limits.items() for limit in limits_for(*pair)]


def rates_of(limits: Sequence[Limit]) -> list[Rate]:
    """The rates that the limits are about; the selection rate where there are none."""
    return list(dict.fromkeys(limit.metric for limit in limits)) or ["selection_rate"]


def rows_behind(metric: Rate, outcome: np.ndarray) -> Bools:
    """The rows over which a rate is taken."""
    if metric == "selection_rate":
        return np.ones(len(outcome), dtype=bool)
    return outcome == (1 if metric == "tpr" else 0)
