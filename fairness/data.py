"""The two shapes of data that the statistics read: single decisions, and counts of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import union_categoricals

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Missing = tuple[str, ...] | None
"""A monitor's own spellings of no value; None for the usual ones."""
Executor = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""An executor: `map`, or an equivalent that runs on a cluster and keeps the order."""

UNKNOWN = -1
"""In `outcome` and `recommended`, beside 1 for favorable and 0 for not."""
IGNORED = -2
"""A value that the user has said is no decision, such as a withdrawal."""


def quarter_of(days: NDArray[np.datetime64]) -> Ints:
    return days.astype("datetime64[M]").astype(np.int64) // 3


def week_of(days: NDArray[np.datetime64]) -> Ints:
    """Numbers the weeks, which begin on Mondays and with each quarter."""
    return (days.astype(np.int64) + 3) // 7 + quarter_of(days)


@dataclass(frozen=True, kw_only=True)
class Table:
    """Columns of equal length. An optional one is None where the monitor does not name it."""

    day: NDArray[np.datetime64]
    """`datetime64[D]`, cut in the monitor's time zone."""
    groups: pd.DataFrame
    """One categorical column of text per attribute, banded and spelt one way; NaN is unknown."""
    selected: Bools
    outcome: NDArray[np.int8] | None = None
    recommended: NDArray[np.int8] | None = None
    version: pd.Categorical | None = None
    segment: pd.Categorical | None = None
    score: Floats | None = None
    """As logged, NaN where missing. In a histogram, the mean score of the row's bin."""

    def __len__(self) -> int:
        return len(self.selected)

    @property
    def before_overrides(self) -> Bools:
        """What the policy recommended; the decision itself where that is not logged."""
        if self.recommended is None:
            return self.selected
        return np.where(self.recommended == UNKNOWN, self.selected, self.recommended == 1)

    def take(self, rows: Bools | NDArray[np.integer] | slice) -> Self:
        """The given rows, as a table of the same kind."""
        taken = {}
        for field in fields(self):
            column = getattr(self, field.name)
            if isinstance(column, pd.DataFrame):
                taken[field.name] = column.iloc[rows].reset_index(drop=True)
            elif column is not None:
                taken[field.name] = column[rows]
        return replace(self, **taken)

    def followed_by(self, *others: Self) -> Self:
        """These rows and then the others', which have the same columns."""
        joined = {}
        for field in fields(self):
            parts = [getattr(table, field.name) for table in (self, *others)]
            if field.name == "groups":
                joined["groups"] = pd.DataFrame(
                    {name: union_categoricals([p[name] for p in parts]) for name in self.groups}
                )
            elif isinstance(parts[0], pd.DataFrame):
                joined[field.name] = pd.concat(parts, ignore_index=True)
            elif isinstance(parts[0], pd.Categorical):
                joined[field.name] = union_categoricals(parts)
            elif parts[0] is not None:
                joined[field.name] = np.concatenate(parts)
        return replace(self, **joined)


@dataclass(frozen=True, kw_only=True)
class Counts(Table):
    """Each row stands for `n` identical decisions. Rows may repeat and come in any order."""

    n: Ints
    first: Ints
    """How many of the `n` are a person's first decision; only those count as evidence."""
    weekly: Ints | None = None
    """How many are a person's first of their calendar week. None where people are not named."""
    score_bin: Floats | None = None
    """In a histogram, the lower edge of the row's score bin."""


@dataclass(frozen=True, kw_only=True)
class Decisions(Table):
    """One row a decision, in order of time and then id."""

    id: NDArray[np.object_]
    features: pd.DataFrame
    """Float columns and text columns; NaN is missing."""
    person: NDArray[np.object_] | None = None


@dataclass(frozen=True)
class Excluded:
    """Rows that were delivered and are in no figure, all for one cause."""

    cause: str
    """As in "their decision is empty". It contains no text from a file."""
    fix: str
    rows: Counts
    """The excluded rows, with the columns that could be read."""
    decided: bool
    """Whether `rows.selected` is known. If not, the rows are all favorable or all unfavorable."""
