"""Every tolerance between groups in one form: `low >= factor * high - slack`, for some rate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from ..data import Bools, Floats
from ..tolerance import Definition, Tolerance

Rate = Literal["selection_rate", "tpr", "fpr"]

_RATES: dict[Definition, tuple[Rate, ...]] = {
    Definition.SELECTION_RATIO: ("selection_rate",),
    Definition.DEMOGRAPHIC_PARITY: ("selection_rate",),
    Definition.EQUAL_OPPORTUNITY: ("tpr",),
    Definition.EQUALIZED_ODDS: ("tpr", "fpr"),
}


@dataclass(frozen=True)
class Limit:
    """How far apart two groups' values of one rate may lie."""

    definition: Definition
    rate: Rate
    factor: float
    slack: float

    def margin(self, low: Floats, high: Floats) -> Floats:
        """Negative where the pair is outside the limit."""
        return low - self.factor * high + self.slack

    def tightened(self, share: float) -> Self:
        """The limit that lies this share of the way to exact parity."""
        factor = self.factor + share * (1 - self.factor)
        return replace(self, factor=factor, slack=self.slack * (1 - share))


def limits_for(definition: Definition, value: float) -> list[Limit]:
    factor, slack = (value, 0.0) if definition is Definition.SELECTION_RATIO else (1.0, value)
    return [Limit(definition, rate, factor, slack) for rate in _RATES.get(definition, ())]


def limits_of(tolerance: Tolerance) -> list[Limit]:
    return [limit for pair in tolerance.limits.items() for limit in limits_for(*pair)]


def rates_of(limits: Sequence[Limit]) -> list[Rate]:
    """The rates that the limits are about; the selection rate where there are none."""
    return list(dict.fromkeys(limit.rate for limit in limits)) or ["selection_rate"]


def counted(rate: Rate, outcome: np.ndarray) -> Bools:
    """The rows over which a rate is taken."""
    if rate == "selection_rate":
        return np.ones(len(outcome), dtype=bool)
    return outcome == (1 if rate == "tpr" else 0)
