"""Rates and gaps as functions of confusion counts."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np

from ..data import UNKNOWN, Bools, Counts, Floats, Ints
from ..groupings import Grouping
from .intervals import Z95, Bounds, complement, difference, divide, rate, ratio, z_score

# A cube's last two axes are the decision (1 is selected) and the outcome, which is one of these.
NEGATIVE, POSITIVE, UNREPORTED, PENDING = range(4)

SMALL_PERCENT = 2
"""A group with a lower share of the rows is small."""
ENOUGH_PEOPLE = 100
"""A small group is a reference only with this many."""


def _total(cube: Floats) -> Floats:
    return np.einsum("...ij->...", cube)


METRICS: dict[str, Callable[[Floats], tuple[Floats, Floats]]] = {
    "selection_rate": lambda c: (_total(c[..., 1:, :]), _total(c)),
    "base_rate": lambda c: (_total(c[..., 1:2]), _total(c[..., :2])),
    "tpr": lambda c: (c[..., 1, POSITIVE], _total(c[..., 1:2])),
    "fpr": lambda c: (c[..., 1, NEGATIVE], _total(c[..., :1])),
    "precision": lambda c: (c[..., 1, POSITIVE], _total(c[..., 1:, :2])),
    "accuracy": lambda c: (c[..., 1, POSITIVE] + c[..., 0, NEGATIVE], _total(c[..., :2])),
    "outcome_coverage": lambda c: (_total(c[..., :2]), _total(c[..., :PENDING])),
}
"""Each rate's hits and trials."""

NEEDS_BOTH_SIDES = frozenset({"base_rate", "tpr", "fpr", "accuracy"})
"""The rates that mislead unless outcomes are known alike for the selected and the others."""


def outcome_slots(counts: Counts, matured_until: date | None) -> Ints:
    """Each row's place in the last two axes of a cube, flattened."""
    outcome = np.full(len(counts), UNKNOWN) if counts.outcome is None else counts.outcome
    slots = np.where(outcome == UNKNOWN, UNREPORTED, outcome).astype(np.int64)
    if matured_until is not None:
        slots[counts.day > np.datetime64(matured_until)] = PENDING
    return slots + 4 * counts.selected


def one_sided(cube: Floats) -> Bools:
    """Whether outcomes are reported at clearly different rates for the two decisions."""
    known = cube[..., NEGATIVE] + cube[..., POSITIVE]
    coverage = rate(known, known + cube[..., UNREPORTED], z=3)
    less, more = coverage.value.min(axis=-1), coverage.value.max(axis=-1)
    certain = coverage.high.min(axis=-1) < coverage.low.max(axis=-1)
    return (less < 0.5 * more) | (certain & (less < 0.9 * more))


def may_be_reference(sizes: Floats, rows: Floats) -> Bools:
    return is_major(sizes, rows) | (sizes >= ENOUGH_PEOPLE)


def is_major(sizes: Floats, rows: Floats) -> Bools:
    """Not small, along the last axis of `sizes`. Where every group is, the largest stands in."""
    large = 100 * sizes >= SMALL_PERCENT * np.expand_dims(rows, -1)
    first_largest = np.zeros_like(large)
    if sizes.shape[-1]:
        np.put_along_axis(first_largest, sizes.argmax(axis=-1, keepdims=True), True, axis=-1)
    return (large | first_largest) & (sizes > 0)


@dataclass(frozen=True)
class Tally:
    """A grouping's decisions as cubes of shape (periods, groups, 2, 4), or without the periods."""

    every: Floats
    first: Floats
    """Only these are evidence."""
    rows: Floats
    """All decisions of each period, with those whose group is unknown."""

    @classmethod
    def of(cls, grouping: Grouping, counts: Counts, slots: Ints, periods: int = 1) -> Self:
        """`slots` holds each row's `outcome_slots`, plus 8 times its period."""
        every, first = (
            grouping.add_up(weights, slots, 8 * periods).reshape(-1, periods, 2, 4).swapaxes(0, 1)
            for weights in (counts.n, counts.first)
        )
        return cls(every[:, :-1], first[:, :-1], _total(every).sum(axis=1))

    def pooled(self, periods: slice = slice(None), groups: list[int] | None = None) -> "Tally":
        """The given periods as one."""
        taken = periods, slice(None) if groups is None else groups
        return Tally(
            self.every[taken].sum(axis=0), self.first[taken].sum(axis=0), self.rows[periods].sum()
        )

    @cached_property
    def sizes(self) -> Floats:
        return _total(self.every)

    @cached_property
    def one_sided(self) -> Bools:
        return one_sided(self.every)

    @cached_property
    def references(self) -> Bools:
        return may_be_reference(self.sizes, self.rows)

    @cached_property
    def major(self) -> Bools:
        return is_major(self.sizes, self.rows)

    def trials(self, metric: str, *, first: bool = False) -> tuple[Floats, Floats]:
        """A rate's hits and trials; none where it is not measurable."""
        hits, n = METRICS[metric](self.first if first else self.every)
        usable = ~self.one_sided if metric in NEEDS_BOTH_SIDES else True
        return hits * usable, n * usable

    def rates(self, metric: str) -> Bounds:
        return _holding(rate(*self.trials(metric, first=True)), divide(*self.trials(metric)))

    def gaps(self, metric: str, references: Ints, *, relative: bool, z: float = Z95) -> Bounds:
        """Each group's gap to each of the references, with shape (..., groups, references).

        `z` widens only the lower bound, which is the one that a search for the largest gap
        flatters. A group's gap to itself is 0, provided that there is another to compare.
        """
        shown, evidence = divide(*self.trials(metric)), self.trials(metric, first=True)

        def between(rates: Bounds) -> Bounds:
            own = Bounds(*(part[..., None] for part in rates))
            other = Bounds(*(part[..., None, references] for part in rates))
            return complement(ratio(own, other)) if relative else difference(other, own)

        def bounded(z: float) -> Bounds:
            value, low, high = rate(*evidence, z=z)
            # With no first decisions the bounds are 0 and 1, and any centre will do.
            return between(Bounds(np.where(np.isnan(value), 0.5 + 0 * shown, value), low, high))

        plain = bounded(Z95)
        own, other = shown[..., None], shown[..., None, references]
        value = 1 - divide(own, other) if relative else other - own
        gaps = _holding(plain._replace(low=(plain if z == Z95 else bounded(z)).low), value)
        itself = np.arange(shown.shape[-1])[:, None] == references
        company = np.isfinite(shown).sum(axis=-1)[..., None, None] > 1
        own_gap = np.where(company, value, np.nan)
        return Bounds(*(np.where(itself, own_gap, part) for part in gaps))

    def shortfalls(self, metric: str, among: Bools, *, relative: bool) -> Bounds:
        """Each group's gap to the highest rate `among` some, whichever of them truly has it."""
        references = np.flatnonzero(among)
        z = z_score(comparisons=len(references) - 1)
        return largest(self.gaps(metric, references, relative=relative, z=z))


def largest(gaps: Bounds, among: Bools | bool = True) -> Bounds:
    """The largest gap along the last axis, and its interval."""
    parts = (np.where(among, part, np.nan) for part in gaps)
    return Bounds(*(np.fmax.reduce(part, axis=-1, initial=np.nan) for part in parts))


def pair_count(groups: int, references: int) -> int:
    """How many two-sided comparisons a grouping holds."""
    return references * (references - 1) // 2 + references * (groups - references)


def _holding(bounds: Bounds, value: Floats) -> Bounds:
    return Bounds(value, np.fmin(bounds.low, value), np.fmax(bounds.high, value))
