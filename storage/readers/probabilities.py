"""Reads each row's probabilities of the groups, from columns or from surname and ZIP code."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ...fairness.bisg import bisg
from ...fairness.data import Floats
from ...fairness.shares import completed, scale_of
from .batches import RawBatch
from .columns import column_key
from .numbers import NumberParser
from .values import normalized

AREA_BAND = "area band"
_TELLING_ROWS = 50


def probability_column(group: str) -> str:
    return f"probability {column_key(group)}"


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
    shares, wrong = completed(given / _scale(given, columns[0], numbers), groups)
    faults = {
        f"{name} is not a number": words.is_valid()
        for name, (_, words) in zip(columns, read, strict=True)
    }
    return _arrays(shares), faults | {cause: pa.array(rows) for cause, rows in wrong.items()}


def _scale(given: Floats, column: str, numbers: NumberParser) -> int:
    """It is settled as a decimal mark is: once in a file, and for a few rows by the other files."""
    if (key := f"scale of {column}") not in numbers.shown:
        known, scale = given[~np.isnan(given).all(axis=1)], scale_of(given)
        if len(known) < _TELLING_ROWS:
            add_up = known.shape[1] > 1 and np.allclose(np.nansum(known, axis=1), scale, 0.03)
            return scale if add_up else int(numbers.usual.get(key, scale))
        numbers.shown[key] = str(scale)
    return int(numbers.shown[key])


def _arrays(shares: Floats) -> list[pa.Array]:
    return [pa.array(column, from_pandas=True) for column in np.ascontiguousarray(shares.T)]
