"""Runs the nightly detector over a log that is already at hand."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..blind_spots import blind_spots
from ..counting import column, counted
from ..errors import FairkeepError
from ..tolerance import Tolerance
from .detector import detect_breaches
from .results import Detection


def backtest(
    frame: pd.DataFrame,
    time: str,
    groups: str | Sequence[str],
    decision: str,
    favorable: object,
    count: str | None = None,
    selection_ratio: float = 0.8,
    *,
    unfavorable: object = None,
    ignore: object = None,
    tolerance: Tolerance | None = None,
    outcome: str | None = None,
    favorable_outcome: object = None,
    unfavorable_outcome: object = None,
    segment: str | None = None,
    person: str | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    false_alarm_rate: float = 0.05,
    window_days: int = 90,
) -> Detection:
    """The alarms that a monitor would have raised on these decisions; see `.first_alarm`.

    `time` holds dates, times or ISO 8601 text. `tolerance` takes the place of `selection_ratio`.
    The other columns are as in `audit`.
    """
    tolerance = tolerance or Tolerance(selection_ratio=selection_ratio)
    rows = counted(
        frame,
        tolerance,
        day=_days(column(frame, time)),
        groups=groups,
        decision=decision,
        favorable=favorable,
        unfavorable=unfavorable,
        ignore=ignore,
        outcome=outcome,
        favorable_outcome=favorable_outcome,
        unfavorable_outcome=unfavorable_outcome,
        count=count,
        segment=segment,
        person=person,
        bands=bands,
    )
    return detect_breaches(
        rows.counts,
        tolerance,
        false_alarm_rate=false_alarm_rate,
        window_days=window_days,
        blind_spots=blind_spots(rows.counts, rows.excluded, tolerance, window_days=window_days),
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
