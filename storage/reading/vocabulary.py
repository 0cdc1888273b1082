"""What the values of a decision or outcome column mean, one value at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import pandas as pd

from ...fairness.data import UNKNOWN, Missing
from ...fairness.labels import as_favorable, opposites
from ...settings import Favorable


@dataclass(frozen=True)
class Vocabulary:
    """With no `unfavorable`, every value that is neither favorable nor missing is unfavorable."""

    column: str
    favorable: tuple[str, ...]
    unfavorable: tuple[str, ...] | None
    missing: Missing

    @classmethod
    def of(cls, told: Favorable, missing: Missing) -> Self:
        unfavorable = told.unfavorable or opposites(told.favorable)
        return cls(told.column, told.favorable, unfavorable, missing)

    def verdict(self, value: str | None) -> int:
        """1, 0 or UNKNOWN."""
        return UNKNOWN if value is None else _verdict(self, value)

    def is_missing(self, value: str | None) -> bool:
        return Vocabulary(self.column, self.favorable, None, self.missing).verdict(value) == UNKNOWN

    def check(self, values: Iterable[str]) -> None:
        """Refuses a favorable value that matches none of a column's several values."""
        held = pd.Series(list(values), dtype=object)
        as_favorable(
            held, self.favorable, self.unfavorable, column=self.column, missing=self.missing
        )


@lru_cache(maxsize=4096)
def _verdict(told: Vocabulary, value: str) -> int:
    # Beside the favorable values alone, so that no other row changes what this one means.
    values = pd.Series([value, *told.favorable], dtype=object)
    return int(
        as_favorable(
            values, told.favorable, told.unfavorable, column=told.column, missing=told.missing
        )[0]
    )
