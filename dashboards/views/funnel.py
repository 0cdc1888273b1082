"""How each group thins out from stage to stage, and at which stage it falls behind."""

from dataclasses import dataclass

from ...fairness.metrics.results import GroupFigures, Measurement
from .heat_map import level

_MOST_GROUPS = 8


@dataclass(frozen=True)
class FunnelBar:
    """One group at one stage. The shares are of all who entered the funnel."""

    name: str
    figures: GroupFigures
    reached: float
    passed: float
    level: str


@dataclass(frozen=True)
class Funnel:
    attribute: str
    stages: dict[str, list[FunnelBar]]
    left_out: int


def funnels(measurement: Measurement, limit: float) -> list[Funnel]:
    """One for each attribute. Passing shares multiply, so those still in process do no harm."""
    found = []
    for attribute in dict.fromkeys(name for each in measurement.stages for name in each.by):
        rows = [each for each in measurement.stages if attribute in each.by]
        entered = sorted((each for each in rows if each.stage == rows[0].stage), key=lambda g: -g.n)
        left = {each.by[attribute]: 1.0 for each in entered[:_MOST_GROUPS]}
        stages: dict[str, list[FunnelBar]] = {}
        for each in rows:
            if (name := each.by[attribute]) in left and each.selection_rate:
                passed = left[name] * each.selection_rate.value
                bar = FunnelBar(name, each, left[name], passed, level(each, limit))
                stages.setdefault(str(each.stage), []).append(bar)
                left[name] = passed
        found.append(Funnel(attribute, stages, len(entered) - len(left)))
    return found
