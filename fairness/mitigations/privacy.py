"""Keeps rows and rare text out of a fitted estimator: policies are shipped and never erased."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..errors import FairkeepError
from ..metrics.results import SMALL_CELL
from ..policy.scorers import OTHER

_KEPT_ROWS = ("_fit_X", "X_fit_", "X_train_", "support_vectors_", "component_indices_")
_OWN_WORDS = {"remainder", "drop", "passthrough", OTHER}


def raise_min_df(estimator: Any, rows: int, copies: int) -> None:
    """Has each vectoriser drop the terms that few people used. A row may come in `copies`."""
    least = SMALL_CELL * copies
    for name, value in estimator.get_params().items():
        if name.rpartition("__")[2] == "min_df":
            own = value * rows if isinstance(value, float) else value
            estimator.set_params(**{name: least} if own < least else {})


def refuse_kept_rows(fitted: Any) -> None:
    for part in parts(fitted, set()):
        if isinstance(part, BaseEstimator):
            if any(name in vars(part) for name in _KEPT_ROWS):
                raise FairkeepError(
                    f"{type(part).__name__} keeps its training rows, which a policy must not "
                    "hold; use another estimator"
                )
            # Forests remember each row's weight, which reveals its group and outcome.
            if getattr(part, "_sample_weight", None) is not None:
                vars(part)["_sample_weight"] = None


def columns_leaked(fitted: Any, unfitted: Any, texts: pd.DataFrame) -> list[str]:
    """The columns of which the estimator has kept a value or a word that few rows hold."""
    if texts.empty:
        return []
    learnt, given = (
        {part.casefold() for part in parts(each, set()) if isinstance(part, str)}
        for each in (fitted, (unfitted, list(texts.columns), _OWN_WORDS))
    )
    if not (learnt := learnt - given):
        return []
    uses: dict[str, Counter[str]] = {}
    for name, column in texts.items():
        uses[str(name)] = Counter()
        for value, n in column.value_counts().items():
            text = str(value).casefold()
            uses[str(name)].update(dict.fromkeys(learnt & {text, *re.findall(r"\w+", text)}, n))
    total = sum(uses.values(), Counter[str]())
    return [name for name, held in uses.items() if any(total[text] < SMALL_CELL for text in held)]


def parts(part: object, seen: set[int]) -> Iterator[object]:
    """The object, and all that it holds."""
    if id(part) in seen:
        return
    seen.add(id(part))
    yield part
    if isinstance(part, BaseEstimator) or type(part).__name__ == "_CalibratedClassifier":
        inner = vars(part).values()
    elif isinstance(part, dict):
        inner = [*part, *part.values()]
    elif isinstance(part, np.ndarray | pd.Index | pd.Series):
        inner = np.asarray(part).flat if part.dtype.kind in "OU" else ()
        inner = [*inner, *(part.index if isinstance(part, pd.Series) else ())]
    else:
        inner = part if isinstance(part, list | tuple | set | frozenset) else ()
    for each in inner:
        yield from [each] if isinstance(each, str) else parts(each, seen)
