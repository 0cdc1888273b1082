"""Numbers the combinations of groups that a mitigation tells apart."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..data import Floats, Ints
from ..labels import as_groups


def group_frame(groups: Any) -> pd.DataFrame:
    """One group a row, or a table with a column per attribute, as categorical columns."""
    if not isinstance(groups, pd.DataFrame):
        groups = pd.DataFrame(groups if np.ndim(groups) == 2 else {"group": pd.Series(groups)})
    return pd.DataFrame(
        {str(name): as_groups(values, attribute=True) for name, values in groups.items()}
    )


@dataclass(frozen=True)
class Cells:
    """Each row's cell, or -1 where it is in none; and each cell's groups, less unknown ones."""

    code: Ints
    by: list[dict[str, str]]

    @classmethod
    def of(cls, groups: pd.DataFrame, *, smallest: int = 1, known_only: bool = False) -> Self:
        code = np.zeros(len(groups), dtype=np.int64)
        cells: list[dict[str, str]] = [{}]
        for name, values in groups.items():
            levels = [None, *values.cat.categories]
            code = code * len(levels) + values.cat.codes.to_numpy() + 1
            present = np.bincount(code) > 0
            code = (np.cumsum(present) - 1)[code]
            parts = (divmod(int(joined), len(levels)) for joined in np.flatnonzero(present))
            cells = [cells[old] | ({str(name): levels[new]} if new else {}) for old, new in parts]
        kept = np.bincount(code, minlength=len(cells)) >= smallest
        if known_only:
            kept &= np.array([len(by) == groups.shape[1] for by in cells], dtype=bool)
        if not kept.all():
            code = np.where(kept, np.cumsum(kept) - 1, -1)[code]
        return cls(code, [by for by, keep in zip(cells, kept, strict=True) if keep])

    def __len__(self) -> int:
        return len(self.by)

    def total(self, values: np.ndarray | None = None) -> Floats:
        """The sum of the values in each cell, or its count of rows."""
        return np.bincount(self.code + 1, values, len(self) + 1)[1:].astype(float)

    def mean(self, values: np.ndarray, among: np.ndarray | None = None) -> Floats:
        """The mean in each cell over the rows `among`; the overall mean for a cell with none."""
        among = np.ones(len(values)) if among is None else among.astype(float)
        overall = values @ among / max(among.sum(), 1)
        n = self.total(among)
        return np.where(n > 0, self.total(values * among) / np.maximum(n, 1), overall)

    def to_rows(self, values: Floats, otherwise: float) -> Floats:
        return np.append(values, otherwise)[self.code]
