"""What a monitor promises, and where it can stand."""

from dataclasses import dataclass
from enum import StrEnum

from .errors import FairkeepError


class Definition(StrEnum):
    """A definition of fairness, named as its key in `tolerance`."""

    SELECTION_RATIO = "selection_ratio"
    DEMOGRAPHIC_PARITY = "demographic_parity"
    EQUAL_OPPORTUNITY = "equal_opportunity"
    EQUALIZED_ODDS = "equalized_odds"
    INDIVIDUAL_FAIRNESS = "individual_fairness"

    @property
    def needs_outcomes(self) -> bool:
        return self in (Definition.EQUAL_OPPORTUNITY, Definition.EQUALIZED_ODDS)


class State(StrEnum):
    """Where a monitor stands."""

    WITHIN = "within"
    BREACHED = "breached"
    INCONCLUSIVE = "inconclusive"
    STALE = "stale"


@dataclass(frozen=True)
class Tolerance:
    """The limit for each definition; one left at None is not checked."""

    selection_ratio: float | None = None
    """Lowest ratio of two groups' selection rates (disparate impact)."""
    demographic_parity: float | None = None
    """Largest difference of selection rates."""
    equal_opportunity: float | None = None
    """Largest difference of true positive rates."""
    equalized_odds: float | None = None
    """Largest difference of true positive rates, and of false positive rates."""
    individual_fairness: float | None = None
    """Lowest agreement between a decision and those of its nearest neighbours."""

    def __post_init__(self) -> None:
        if not self.limits:
            raise FairkeepError(f"a tolerance needs at least one of: {', '.join(Definition)}")
        for definition, limit in self.limits.items():
            if not 0 < limit < 1:
                raise FairkeepError(f"{definition} must lie between 0 and 1, not {limit}")

    @property
    def limits(self) -> dict[Definition, float]:
        return {name: getattr(self, name) for name in Definition if getattr(self, name) is not None}


FOUR_FIFTHS = Tolerance(selection_ratio=0.8)
