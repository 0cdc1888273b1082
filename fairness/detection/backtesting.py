"""Runs the nightly detector over a log that is already at hand."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..blind_spots import blind_spots
from ..columns import Columns, column
from ..counting import counted
from ..errors import FairkeepError
from ..segments import with_listed_segments
from ..tolerance import Tolerance, default_tolerance
from .detector import detect_breaches
from .results import Detection


def backtest(
    frame: pd.DataFrame,
    time: str,
    groups: str | Sequence[str] = (),
    decision: str | None = None,
    favorable: object = None,
    count: str | None = None,
    selection_ratio: float = 0.8,
    *,
    tolerance: Tolerance | None = None,
    false_alarm_rate: float = 0.05,
    window_days: int = 90,
    **more: Any,
) -> Detection:
    """The alarms that a monitor would have raised on these decisions; see `.first_alarm`.

    `time` holds dates, times or ISO 8601 text. `tolerance` takes the place of `selection_ratio`.
    The other columns are as in `audit`.
    """
    columns = Columns(groups=groups, decision=decision, favorable=favorable, count=count, **more)
    if tolerance is None:
        tolerance = default_tolerance(decided=columns.has_decisions, amount=bool(columns.amount))
        tolerance = replace(
            tolerance, selection_ratio=tolerance.selection_ratio and selection_ratio
        )
    found = counted(frame, tolerance, columns, _days(column(frame, time)))
    counts = with_listed_segments(found.counts, tolerance)
    return detect_breaches(
        counts,
        tolerance,
        false_alarm_rate=false_alarm_rate,
        window_days=window_days,
        blind_spots=blind_spots(counts, found.excluded, tolerance, window_days=window_days),
    )


def _days(values: pd.Series) -> NDArray[np.datetime64]:
    """Days as a zoned column's own zone cuts them; text with offsets is cut in UTC."""
    times = values
    if not pd.api.types.is_datetime64_any_dtype(values):
        times = pd.to_datetime(values, format="ISO8601", utc=True, errors="coerce")
    if pd.api.types.is_numeric_dtype(values) or times.isna().any():
        raise FairkeepError(
            f"the column {values.name!r} must hold a date in every row, such as 2026-03-04; "
            "convert it with pandas.to_datetime"
        )
    return times.dt.tz_localize(None).to_numpy().astype("datetime64[D]")
