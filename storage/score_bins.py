"""Bins each day's scores on a grid of its own, so that histograms follow the scores.

Every bin is a power of two wide and starts at a multiple of its width, so the bins of different
days nest. A bin is named by its centre, which no bin of another width shares.
"""

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from ..fairness.attributes import FEWEST_ROWS
from ..fairness.data import Floats

_SAMPLE_ROWS = 1000
_BINS_PER_PART = (2, 2, 3, 8, 8, 3, 2, 2)
"""A day's scores are cut at quantiles into parts, each with its own bin width.

The middle ones are finest, since scoring rates turn on the median.
"""
_PARTS = len(_BINS_PER_PART)
_FEWEST_BINS = 32
_TAIL = 0.005
_NARROWEST = 1e-100


def with_score_bins(con: DuckDBPyConnection, rows: str, days: str) -> str:
    """A query for `rows` with their `score_bin`. They are the decisions that satisfy `days`."""
    # The sample depends on the ids alone, and so not on how the rows were batched.
    samples = con.execute(
        f"""SELECT time::DATE AS day, min_by(score, key, {_SAMPLE_ROWS}) AS scores
        FROM decisions WHERE {days} AND score IS NOT NULL GROUP BY day"""
    ).fetchnumpy()
    names = [*(f"cut{at}" for at in range(_PARTS + 1)), *(f"width{at}" for at in range(_PARTS))]
    grids = np.reshape([_grid(np.asarray(each)) for each in samples["scores"]], (-1, len(names)))
    con.register("grids", pd.DataFrame(grids, columns=names).assign(day=samples["day"]))
    parts = " ".join(f"WHEN score < cut{at + 1} THEN width{at}" for at in range(_PARTS - 1))
    last = f"width{_PARTS - 1}"
    # Beyond the ends, bins widen with the distance, so that outliers take few.
    width = f"""CASE
        WHEN score < cut0 THEN greatest(width0, 2 ** floor(log2(cut0 - score)))
        WHEN score > cut{_PARTS} THEN greatest({last}, 2 ** floor(log2(score - cut{_PARTS})))
        {parts} ELSE {last} END"""
    return f"""SELECT * EXCLUDE (bin_width), CASE
            WHEN bin_width <= 1 AND score = floor(score) THEN score
            ELSE (floor(score / bin_width) + 0.5) * bin_width
        END AS score_bin
        FROM (
            SELECT d.*, {width} AS bin_width
            FROM ({rows}) d LEFT JOIN grids ON grids.day::DATE = d.time::DATE
        )"""


def _grid(scores: Floats) -> Floats:
    """The cuts between one day's parts, ends included, and then each part's bin width."""
    # A quiet day has fewer parts, lest a bin close in on one person's score.
    parts = int(np.clip(len(scores) // (2 * FEWEST_ROWS), 1, _PARTS))
    shares = np.floor(np.arange(_PARTS + 1) * parts / _PARTS) / parts
    cuts = np.quantile(scores, shares.clip(_TAIL, 1 - _TAIL))
    spread, size = cuts[-1] - cuts[0], np.abs(cuts).max()
    if len(scores) < FEWEST_ROWS and spread:  # So few may lie close together by chance.
        spread = max(spread, size / 16)
    widths = np.diff(cuts) / _BINS_PER_PART
    widths = np.where(widths > 0, widths, np.inf).clip(max=(spread or size) / _FEWEST_BINS)
    return np.concatenate([cuts, 2 ** np.log2(widths.clip(min=_NARROWEST)).round()])
