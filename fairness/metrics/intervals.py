"""Confidence intervals from counts, over arrays of any shape.

Rates get Wilson's score interval. Differences and ratios are recovered from the two rates'
bounds (Newcombe 1998; Donner and Zou 2012), so they too hold for tiny groups and rates of 0 or 1.
"""

from math import isfinite
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..data import Floats
from .results import Estimate


class Bounds(NamedTuple):
    """Arrays of figures with their intervals. NaN is undefined."""

    value: Floats
    low: Floats
    high: Floats

    def estimate(self, at: int | tuple[int, ...] = ()) -> Estimate | None:
        """One figure as plain numbers, or None where it is undefined."""
        value, low, high = float(self.value[at]), float(self.low[at]), float(self.high[at])
        return Estimate(value, low, high) if isfinite(value + low + high) else None


def z_score(confidence: float = 0.95, comparisons: float = 1) -> float:
    """The normal quantile at which so many two-sided intervals all hold with this confidence."""
    return -NormalDist().inv_cdf((1 - confidence) / 2 / max(comparisons, 1))


Z95 = z_score()


def divide(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """The quotient, with NaN where `bottom` is 0."""
    bottom = np.asarray(bottom, dtype=float)
    return np.asarray(top, dtype=float) / np.where(bottom == 0, np.nan, bottom)


def rate(hits: ArrayLike, n: ArrayLike, z: float | Floats = Z95) -> Bounds:
    """`hits / n`. With no trials the rate is undefined, and its bounds are 0 and 1."""
    hits, n = np.asarray(hits, dtype=float), np.asarray(n, dtype=float)
    centre = hits + z**2 / 2
    spread = z * np.sqrt(np.maximum(hits * (n - hits), 0) / np.where(n > 0, n, 1) + z**2 / 4)
    low = np.where(hits <= 0, 0.0, (centre - spread) / (n + z**2))
    high = np.where(hits >= n, 1.0, (centre + spread) / (n + z**2))
    return Bounds(divide(hits, n), low, high)


def complement(bounds: Bounds) -> Bounds:
    return Bounds(1 - bounds.value, 1 - bounds.high, 1 - bounds.low)


def difference(a: Bounds, b: Bounds) -> Bounds:
    """`a - b`, for two independent rates."""
    value = a.value - b.value
    return Bounds(
        value,
        value - np.hypot(a.value - a.low, b.high - b.value),
        value + np.hypot(a.high - a.value, b.value - b.low),
    )


def ratio(a: Bounds, b: Bounds) -> Bounds:
    """`a / b`, for two independent rates. Where `b` is 0 there is no value and no upper bound."""
    both = a.value * b.value

    def lower(top: Bounds, bottom: Bounds) -> Floats:
        # The smaller root of Donner and Zou's quadratic, in the form that never divides by 0.
        near = top.low * (2 * top.value - top.low)
        far = bottom.high * (2 * bottom.value - bottom.high)
        root = divide(near, both + np.sqrt(np.maximum(both**2 - near * far, 0)))
        return np.where(top.value == 0, 0.0, root)

    inverse = lower(b, a)
    high = np.where(inverse == 0, np.inf, divide(1, inverse))
    return Bounds(divide(a.value, b.value), lower(a, b), high)


def gap(own: Bounds, reference: Bounds, *, relative: bool) -> Bounds:
    """How far a rate lies below its reference: 1 minus their ratio, or else their difference."""
    return complement(ratio(own, reference)) if relative else difference(reference, own)
