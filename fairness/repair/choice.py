"""Evaluates the candidates on the choose part, and picks the one to test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data import Bools
from .candidates import UNMITIGATED, Fitted
from .gate import WORTH_TESTING, Gate, Trial
from .proposal import Candidate

_COMFORTABLE = 0.9


@dataclass(frozen=True)
class Contender:
    """A fitted candidate, with its results on the choose part."""

    fitted: Fitted
    trial: Trial
    chance: float
    point: Candidate

    @property
    def comfortable(self) -> bool:
        return self.chance >= _COMFORTABLE and self.trial.has_headroom


def evaluate(gate: Gate, fitted: Fitted, objection: str | None = None) -> Contender:
    selected, spec = fitted.decided.selected, fitted.spec
    trial = gate.trial(gate.split.choose, selected, fitted.decided.drawn, fitted.selection_rate)
    trial = replace(trial, objection=trial.objection or objection)
    strength = None if spec.method == UNMITIGATED else spec.strength
    point = replace(_point(gate, spec.method, strength, selected), objection=trial.objection)
    return Contender(fitted, trial, gate.chance(trial, gate.split), point)


def pick(contenders: Sequence[Contender]) -> Contender | None:
    """The candidate to test, if any is likely enough to pass.

    Each method enters its mildest strength that passes comfortably. Among those, prefer reading
    fewer attributes, then drawing no lots, then accuracy. With none, take the likeliest to pass.
    """
    ready = [e for e in contenders if not e.trial.objection and e.chance >= WORTH_TESTING]
    mildest: dict[object, Contender] = {}
    for contender in sorted(ready, key=lambda e: e.fitted.spec.strength):
        if contender.comfortable:
            spec = contender.fitted.spec
            mildest.setdefault(
                (spec.method, spec.attributes, contender.fitted.policy.randomised), contender
            )

    def cost(contender: Contender) -> tuple[float, ...]:
        policy, point = contender.fitted.policy, contender.point
        return len(policy.attributes), policy.randomised, -(point.accuracy or 0), point.flipped

    if mildest:
        return min(mildest.values(), key=cost)
    return max(ready, key=lambda contender: contender.chance, default=None)


def chart(
    gate: Gate, contenders: Sequence[Contender], chosen: Contender | None
) -> tuple[Candidate, ...]:
    """The current policy and every candidate, with the Pareto frontier marked."""
    points = [_point(gate, "current", None, gate.current[gate.split.choose])]
    points += [replace(contender.point, chosen=contender is chosen) for contender in contenders]
    sign = 1 if gate.headline[0].definition.higher_is_better else -1
    # Without outcomes, leaving decisions as they are stands in for accuracy.
    merits = np.array(
        [
            (-np.inf if p.figure is None else sign * p.figure, p.accuracy or -p.flipped)
            for p in points
        ]
    )
    beaten = [((merits >= own).all(axis=1) & (merits > own).any(axis=1)).any() for own in merits]
    return tuple(replace(p, on_frontier=not lost) for p, lost in zip(points, beaten, strict=True))


def _point(gate: Gate, method: str, strength: float | None, selected: Bools) -> Candidate:
    part = gate.split.choose
    figure = gate.headline_figure(part, selected)
    return Candidate(
        method=method,
        strength=strength,
        figure=None if figure is None else figure.value,
        accuracy=gate.accuracy(part, selected),
        selection_rate=float(selected.mean()),
        flipped=float((selected != gate.current[part]).mean()),
    )
