"""The named sums behind every rate in an audit, the alarm and the gate.

The sums are floats and the rows may have any weights, so the same type also holds sums of scores
or of probabilities.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..data import UNKNOWN, Bools, Floats, Ints, Table
from ..groupings import Grouping
from .intervals import rate

_NEGATIVE, _POSITIVE, _UNREPORTED, _PENDING = range(4)
SLOTS = 8
"""Two decisions times four outcomes."""


def outcome_codes(table: Table, matured_until: date | None = None) -> NDArray[np.int8]:
    """Whether each row's outcome is negative, positive, unreported, or not yet matured."""
    codes = np.full(len(table), _UNREPORTED, dtype=np.int8)
    if table.outcome is not None:
        np.copyto(codes, table.outcome, where=table.outcome != UNKNOWN)
    if matured_until is not None:
        codes[table.day > np.datetime64(matured_until)] = _PENDING
    return codes


def confusion_slots(selected: Bools, outcomes: NDArray[np.int8], bins: Ints | int = 0) -> Ints:
    """Which sum each row adds to, given its `outcome_codes` and its bin, such as its day."""
    return (outcomes + np.int8(4) * selected).astype(np.int64) + SLOTS * bins


def with_selected(slots: Ints, selected: Bools) -> Ints:
    """The same rows' slots, had they other decisions."""
    return (slots & ~4) + 4 * selected


class OutcomeCounts(NamedTuple):
    """Sums by outcome."""

    negatives: Floats
    positives: Floats
    unreported: Floats
    """Matured, but with no outcome in the log."""
    pending: Floats

    @property
    def known(self) -> Floats:
        return self.negatives + self.positives


@dataclass(frozen=True)
class ConfusionCounts:
    """An array of confusion matrices that also count the rows with no outcome.

    Indexing and `sum` work on the leading axes, whose shape every named sum has.

    >>> slots = confusion_slots(np.array([True, True, False]), np.int8([1, 0, 1]))
    >>> x = ConfusionCounts.of(slots, weights=np.array([1.5, 1, 0.5]))
    >>> (x.true_positives / x.positives).tolist()
    [0.75]
    """

    table: Floats
    """Shape (..., 2, 4): rejected or selected, by outcome code."""

    @classmethod
    def of(cls, slots: Ints, weights: np.ndarray | None = None, bins: int = 1) -> Self:
        """Shape (bins,), from each row's `confusion_slots`."""
        sums = np.bincount(slots, weights, bins * SLOTS)
        return cls(sums.astype(float, copy=False).reshape(bins, 2, 4))

    @classmethod
    def by_group(cls, grouping: Grouping, slots: Ints, weights: np.ndarray, bins: int = 1) -> Self:
        """Shape (bins, groups + 1). The extra group holds the rows whose group is unknown."""
        sums = grouping.add_up(weights, slots, bins * SLOTS)
        return cls(sums.reshape(-1, bins, 2, 4).swapaxes(0, 1))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.table[index])

    def sum(self, axis: int = 0) -> Self:
        return type(self)(self.table.sum(axis=axis))

    def merged(self, members: Any) -> Self:
        """Adds bins up into sets. `members` is a matrix, perhaps sparse, of shape (sets, bins)."""
        return type(self)((members @ self.table.reshape(-1, SLOTS)).reshape(-1, 2, 4))

    @property
    def total(self) -> Floats:
        return np.einsum("...ij->...", self.table)  # Several times faster than `sum` here.

    @property
    def selected(self) -> Floats:
        return np.einsum("...j->...", self.table[..., 1, :])

    @property
    def true_positives(self) -> Floats:
        return self.table[..., 1, _POSITIVE]

    @property
    def false_positives(self) -> Floats:
        return self.table[..., 1, _NEGATIVE]

    @property
    def true_negatives(self) -> Floats:
        return self.table[..., 0, _NEGATIVE]

    @property
    def false_negatives(self) -> Floats:
        return self.table[..., 0, _POSITIVE]

    @property
    def positives(self) -> Floats:
        return self.true_positives + self.false_negatives

    @property
    def negatives(self) -> Floats:
        return self.false_positives + self.true_negatives

    @property
    def known(self) -> Floats:
        """The rows that have an outcome."""
        return self.positives + self.negatives

    @property
    def matured(self) -> Floats:
        """The rows that are old enough to have an outcome."""
        return self.known + self.table[..., _UNREPORTED].sum(axis=-1)

    @property
    def by_decision(self) -> OutcomeCounts:
        """With a further last axis, for the rejected and the selected."""
        return OutcomeCounts(*(self.table[..., code] for code in range(4)))

    @property
    def selective_outcomes(self) -> Bools:
        """Whether outcomes are reported at such different rates for the two decisions that error
        rates would mislead: one is under half of the other, or clearly under nine tenths of it."""
        x = self.by_decision
        coverage = rate(x.known, x.known + x.unreported, z=3)
        less, more = coverage.value.min(axis=-1), coverage.value.max(axis=-1)
        certain = coverage.high.min(axis=-1) < coverage.low.max(axis=-1)
        return (less < 0.5 * more) | (certain & (less < 0.9 * more))


METRICS: dict[str, Callable[[ConfusionCounts], tuple[Floats, Floats]]] = {
    "selection_rate": lambda x: (x.selected, x.total),
    "base_rate": lambda x: (x.positives, x.known),
    "tpr": lambda x: (x.true_positives, x.positives),
    "fpr": lambda x: (x.false_positives, x.negatives),
    "precision": lambda x: (x.true_positives, x.true_positives + x.false_positives),
    "accuracy": lambda x: (x.true_positives + x.true_negatives, x.known),
    "outcome_coverage": lambda x: (x.known, x.matured),
}
"""Each rate's hits and trials."""

NEEDS_BOTH_SIDES = frozenset({"base_rate", "tpr", "fpr", "accuracy"})
"""The rates that are not measurable where outcomes are selective."""
