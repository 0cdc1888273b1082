"""Weights under which group and outcome are independent (Kamiran and Calders, 2012)."""

from typing import Any

import numpy as np
import pandas as pd

from ..cells import Cells, group_frame
from ..data import Floats
from ..errors import FairkeepError


def reweighing_weights(groups: Any, labels: Any, *, strength: float = 1.0) -> Floats:
    """One training weight a row: `P(group) * P(label) / P(group, label)`, to the power `strength`.

    `groups` is one value a row, or a table of attributes whose intersections are the groups. Rows
    whose group is missing form a group of their own.

    >>> reweighing_weights(["a", "a", "a", "b"], [1, 1, 0, 0]).tolist()
    [0.75, 0.75, 1.5, 0.5]
    """
    cells = Cells.of(group_frame(groups))
    codes = pd.factorize(pd.Series(labels))[0]
    if len(codes) != len(cells.code):
        raise FairkeepError(f"groups has {len(cells.code):,} rows but labels has {len(codes):,}")
    if (codes < 0).any():
        raise FairkeepError("some labels are missing; leave those rows out")
    kinds = int(codes.max(initial=1)) + 1
    seen = np.bincount(cells.code * kinds + codes, minlength=len(cells) * kinds)
    return kamiran_calders(seen.reshape(-1, kinds))[cells.code, codes] ** strength


def kamiran_calders(seen: np.ndarray) -> Floats:
    """Expected over observed counts, for a table of groups by labels; 1 where a count is 0."""
    expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / (seen.sum() or 1)
    return np.divide(expected, seen, out=np.ones(seen.shape), where=seen > 0)
