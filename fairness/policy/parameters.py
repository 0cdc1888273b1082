"""A policy's weights and thresholds, as plain values."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Weight:
    """The training weight of each row with this group and outcome. An unlisted row weighs 1."""

    by: dict[str, str]
    """An attribute that is left out was missing."""
    favorable: bool
    weight: float
    balancing: float
    """The Kamiran-Calders weight at the time; `weight` is this to the power of the strength."""


@dataclass(frozen=True)
class Threshold:
    """Selects a score that reaches `score`, and with some `chance` one that reaches `draw_from`."""

    by: dict[str, str]
    """Empty for the common rule."""
    score: float | None
    """None where no score is enough by itself."""
    draw_from: float | None = None
    chance: float = 0.0


@dataclass(frozen=True)
class Parameters:
    """A policy's figures that a reviewer compares."""

    weights: tuple[Weight, ...] = ()
    thresholds: tuple[Threshold, ...] = ()
