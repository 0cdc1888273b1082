"""The definitions of fairness, the limits on them, and the states of a monitor."""

from dataclasses import dataclass
from enum import StrEnum
from math import inf
from typing import Literal

from .errors import FairkeepError

MOST_ATTRIBUTES = 6

Rate = Literal["selection_rate", "tpr", "fpr", "mean", "standardized_mean"]
RATE_NAMES: dict[Rate, str] = {
    "selection_rate": "selection rate",
    "tpr": "true positive rate",
    "fpr": "false positive rate",
    "mean": "mean amount",
    "standardized_mean": "mean amount",
}


class Definition(StrEnum):
    """A definition of fairness, named as its key in `tolerance`."""

    SELECTION_RATIO = "selection_ratio"
    DEMOGRAPHIC_PARITY = "demographic_parity"
    EQUAL_OPPORTUNITY = "equal_opportunity"
    EQUALIZED_ODDS = "equalized_odds"
    INDIVIDUAL_FAIRNESS = "individual_fairness"
    MEAN_DIFFERENCE = "mean_difference"
    STANDARDIZED_MEAN_DIFFERENCE = "standardized_mean_difference"

    @property
    def metrics(self) -> tuple[Rate, ...]:
        """The rates that it compares between groups."""
        return _DEFINITIONS[self][0]

    @property
    def words(self) -> str:
        return self.replace("_", " ")

    @property
    def meaning(self) -> str:
        return _DEFINITIONS[self][1]

    @property
    def needs_outcomes(self) -> bool:
        return any(metric in ("tpr", "fpr") for metric in self.metrics)

    @property
    def of_amounts(self) -> bool:
        return self in (Definition.MEAN_DIFFERENCE, Definition.STANDARDIZED_MEAN_DIFFERENCE)

    @property
    def higher_is_better(self) -> bool:
        return self in (Definition.SELECTION_RATIO, Definition.INDIVIDUAL_FAIRNESS)


_DEFINITIONS: dict[str, tuple[tuple[Rate, ...], str]] = {
    "selection_ratio": (("selection_rate",), "the lowest ratio of two groups' selection rates"),
    "demographic_parity": (("selection_rate",), "the largest difference of selection rates"),
    "equal_opportunity": (("tpr",), "the largest difference of true positive rates"),
    "equalized_odds": (
        ("tpr", "fpr"),
        "the largest difference of true, and of false, positive rates",
    ),
    "individual_fairness": ((), "the agreement of decisions among nearest neighbours"),
    "mean_difference": (("mean",), "the largest difference of mean amounts, in their units"),
    "standardized_mean_difference": (
        ("standardized_mean",),
        "the largest difference of mean amounts, in standard deviations",
    ),
}


class State(StrEnum):
    """A monitor's overall status."""

    WITHIN = "within"
    BREACHED = "breached"
    INCONCLUSIVE = "inconclusive"
    STALE = "stale"


@dataclass(frozen=True)
class Tolerance:
    """The limit for each definition; one left at None is not checked."""

    selection_ratio: float | None = None
    demographic_parity: float | None = None
    equal_opportunity: float | None = None
    equalized_odds: float | None = None
    individual_fairness: float | None = None
    mean_difference: float | None = None
    standardized_mean_difference: float | None = None

    def __post_init__(self) -> None:
        if not self.limits:
            raise FairkeepError(f"a tolerance needs at least one of: {', '.join(Definition)}")
        for definition, limit in self.limits.items():
            if definition.of_amounts and not 0 < limit < inf:
                raise FairkeepError(f"{definition} must be above 0, not {limit}")
            if not definition.of_amounts and not 0 < limit < 1:
                raise FairkeepError(f"{definition} must lie between 0 and 1, not {limit}")

    @property
    def limits(self) -> dict[Definition, float]:
        return {name: getattr(self, name) for name in Definition if getattr(self, name) is not None}


FOUR_FIFTHS = Tolerance(selection_ratio=0.8)


def default_tolerance(*, decided: bool, amount: bool) -> Tolerance:
    """Four fifths for a decision; for an amount, what Cohen calls a small effect."""
    return Tolerance(
        selection_ratio=0.8 if decided else None,
        standardized_mean_difference=0.2 if amount else None,
    )
