"""What the values of a decision or outcome column mean, one value at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...fairness.data import UNKNOWN, Missing
from ...fairness.funnels import ignored_at_stage
from ...fairness.labels import as_favorable, opposites
from ...settings import Favorable, FunnelStage


@dataclass(frozen=True)
class Vocabulary:
    """With no `unfavorable`, a value that is in no list and is not missing is unfavorable."""

    column: str
    favorable: tuple[str, ...]
    unfavorable: tuple[str, ...] | None
    missing: Missing
    ignore: tuple[str, ...] = ()

    @classmethod
    def of(cls, setting: Favorable, missing: Missing) -> Self:
        unfavorable = setting.unfavorable or opposites(setting.favorable)
        ignore = setting.ignore
        if isinstance(setting, FunnelStage):
            ignore = ignored_at_stage(setting.favorable, unfavorable, ignore)
        return cls(setting.column, setting.favorable, unfavorable, missing, ignore)

    def verdict(self, value: str | None) -> int:
        """1, 0, IGNORED or UNKNOWN."""
        return UNKNOWN if value is None else _verdict(self, value)

    def is_missing(self, value: str | None) -> bool:
        return replace(self, unfavorable=None).verdict(value) == UNKNOWN

    def verdicts(self, rows: Mapping[str, int]) -> NDArray[np.int8]:
        """For a whole column's values, with the row count of each.

        Refuses a favorable value that matches none, and several values whose meaning is not given.
        """
        return as_favorable(
            pd.Series(list(rows), dtype=object),
            self.favorable,
            self.unfavorable,
            self.ignore,
            column=self.column,
            missing=self.missing,
            weights=list(rows.values()),
        )


@lru_cache(maxsize=4096)
def _verdict(vocabulary: Vocabulary, value: str) -> int:
    # Classified with only the favorable values, so that its meaning depends on no other row.
    return int(vocabulary.verdicts(dict.fromkeys([value, *vocabulary.favorable], 1))[0])
