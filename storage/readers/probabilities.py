"""Reads each row's probabilities of the groups, from columns or from surname and ZIP code."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ...fairness.bisg import bisg
from ...fairness.data import Floats
from .batches import RawBatch
from .columns import column_key
from .numbers import NumberParser
from .values import normalized

AREA_BAND = "area band"
REST = "Other"
"""The group that has whatever probability the columns leave."""
_TELLING_ROWS = 50


def probability_column(group: str) -> str:
    return f"probability {column_key(group)}"


def with_rest(groups: Sequence[str]) -> tuple[str, ...]:
    """The groups, with the one that takes the rest last. The user may have named it."""
    named = [group for group in groups if column_key(group) != column_key(REST)]
    return (*named, next((group for group in groups if group not in named), REST))


def read_bisg(raw: RawBatch, columns: Sequence[str], tables: str | None) -> list[pa.Array]:
    """A column for each race, and then the band. The surname and ZIP code go no further."""
    surnames, zips = (normalized(raw.columns[c], c).to_pandas().rename(c) for c in columns)
    probabilities, band = bisg(surnames, zips, tables)
    return [*_arrays(probabilities), pa.array(band)]


def read_probabilities(
    raw: RawBatch, columns: Sequence[str], groups: int, numbers: NumberParser
) -> tuple[list[pa.Array], dict[str, pa.Array]]:
    """A column for each group, adding up to 1 or all null; and the bad rows, by cause."""
    read = [numbers.read(raw.columns[name], name, raw.delimiter) for name in columns]
    given = np.column_stack([each.to_numpy(zero_copy_only=False) for each, _ in read])
    given /= _scale(given, columns[0], numbers)
    blank, total = np.isnan(given), np.nansum(given, axis=1)
    given = np.nan_to_num(given)
    coarse = (np.abs(given - given.round(2)) < 1e-7).all(axis=1)
    rounding = len(columns) * np.where(coarse, 0.005, 0.0005) + 1e-9
    rest = np.where(total < 1 - rounding, 1 - total, 0)
    faults = {
        f"{name} is not a number": words.is_valid().to_numpy(zero_copy_only=False)
        for name, (_, words) in zip(columns, read, strict=True)
    } | {
        "a probability is negative": (given < 0).any(axis=1),
        "the probabilities add up to more than 1": total > 1 + len(columns) * 0.005 + 1e-9,
        "some of the probabilities are empty": blank.any(axis=1) & ~blank.all(axis=1) & (rest > 0),
    }
    shares = np.zeros((len(given), groups))
    shares[:, : len(columns)] = given
    shares[:, -1] += rest
    shares[blank.all(axis=1) | np.any(list(faults.values()), axis=0)] = np.nan
    shares /= shares.sum(axis=1, keepdims=True)
    return _arrays(shares), {cause: pa.array(rows) for cause, rows in faults.items()}


def _scale(given: Floats, column: str, numbers: NumberParser) -> int:
    """100 for percentages. It is settled as a decimal mark is: a few rows follow other files."""
    key = f"scale of {column}"
    known = given[~np.isnan(given).all(axis=1)]
    if key not in numbers.shown:
        above, totals = (known > 1).any(axis=1).sum(), np.nansum(known, axis=1)
        scale = "100" if above > max(np.isclose(totals, 1, 0.03).sum(), len(known) / 10) else "1"
        if len(known) < _TELLING_ROWS:
            add_up = known.shape[1] > 1 and np.allclose(totals, int(scale), 0.03)
            return int(scale if add_up else numbers.usual.get(key, scale))
        numbers.shown[key] = scale
    return int(numbers.shown[key])


def _arrays(shares: Floats) -> list[pa.Array]:
    return [pa.array(column, from_pandas=True) for column in np.ascontiguousarray(shares.T)]
