"""The figures of one table of decisions, with no settings and no state."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from .blind_spots import blind_spots
from .counting import column, condensed, counted
from .data import Bools, Counts, Decisions
from .errors import FairkeepError
from .features import sample_rows
from .labels import as_groups
from .metrics.individual import MOST_ROWS, individual_fairness
from .metrics.measuring import measure
from .metrics.results import Check, Measurement
from .numbers import as_numbers
from .tolerance import FOUR_FIFTHS, Tolerance


def audit(
    frame: pd.DataFrame,
    groups: str | Sequence[str],
    decision: str | None = None,
    favorable: object = None,
    outcome: str | None = None,
    favorable_outcome: object = None,
    count: str | None = None,
    *,
    unfavorable: object = None,
    ignore: object = None,
    unfavorable_outcome: object = None,
    score: str | None = None,
    segment: str | None = None,
    person: str | None = None,
    features: Sequence[str] = (),
    bands: Mapping[str, Sequence[float]] | None = None,
    missing: Sequence[str] | None = None,
    tolerance: Tolerance = FOUR_FIFTHS,
) -> Measurement:
    """Rates, ratios and verdicts for each attribute in `groups` and for their intersections.

    `favorable` and `favorable_outcome` are a value or a list. Where a column has several other
    values, list the `unfavorable` ones, and under `ignore` those that are no decision. With a
    `score` and no decision, `favorable` is "low" or "high", and those on that side of the median
    count as selected. `count` names a column that says how many decisions a row stands for. Only
    a `person`'s first row is evidence. `bands` cuts a numeric attribute at the given edges,
    `missing` replaces the usual spellings of no value, and `features` are for individual fairness.

    >>> log = pd.DataFrame({"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [45, 55, 60, 40]})
    >>> women = audit(log, ["sex"], "hired", 1, count="n").groups[0]
    >>> f"{women.impact_ratio}", women.below_four_fifths
    ('0.75 (0.57 to 0.98)', True)
    """
    rows = counted(
        frame,
        tolerance,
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
        score=score,
        missing=missing,
    )
    counts, limit = condensed(rows.counts), tolerance.individual_fairness
    measurement = measure(
        counts,
        tolerance,
        histogram=None if score is None else rows.counts,
        high_is_favorable=favorable == "high" if decision is None else None,
        individual=_individual(frame, rows.decided, rows.counts, features, limit),
        blind_spots=blind_spots(counts, rows.excluded, tolerance),
    )
    undecided = sum(int(each.rows.n.sum()) for each in rows.excluded)
    return replace(measurement, undecided=undecided, ignored=rows.ignored)


def _individual(
    frame: pd.DataFrame,
    decided: Bools,
    counts: Counts,
    features: Sequence[str],
    limit: float | None,
) -> Check | None:
    if limit is None:
        if features:
            raise FairkeepError("features are for individual fairness; give its tolerance too")
        return None
    if not features or (counts.n != 1).any():
        raise FairkeepError("individual fairness needs features, and one row for each decision")
    rows = np.flatnonzero(counts.first)
    rows = rows[sample_rows(len(rows), MOST_ROWS)]
    sample = frame.iloc[np.flatnonzero(decided)[rows]].reset_index(drop=True)

    def feature(name: str) -> np.ndarray | pd.Categorical:
        values = column(sample, name)
        try:
            return as_numbers(values)
        except FairkeepError:
            return as_groups(values)

    taken = counts.take(rows)
    decisions = Decisions(
        day=taken.day,
        groups=taken.groups,
        selected=taken.selected,
        id=rows.astype(object),
        features=pd.DataFrame({name: feature(name) for name in features}),
    )
    return individual_fairness(decisions, limit)
