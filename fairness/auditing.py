"""The figures of one table of decisions, with no settings and no state."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from .amounts import MOST_LEFT_OUT
from .blind_spots import blind_spots
from .columns import Columns, column
from .counting import counted
from .data import Bools, Counts, Decisions
from .errors import FairkeepError
from .features import sample_rows
from .labels import as_groups
from .metrics.individual import MOST_ROWS, individual_fairness
from .metrics.measuring import measure
from .metrics.results import BlindSpot, Check, Measurement
from .numbers import as_numbers
from .segments import with_listed_segments
from .tolerance import Tolerance, default_tolerance


def audit(
    frame: pd.DataFrame,
    groups: str | Sequence[str] = (),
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
    tolerance: Tolerance | None = None,
    reference: Mapping[str, object] | None = None,
    weight: str | None = None,
    top: int | None = None,
    stages: Sequence[Mapping[str, Any]] = (),
    probabilities: Mapping[str, Mapping[str, str]] | None = None,
    bisg: Mapping[str, str] | None = None,
    amount: str | None = None,
    favorable_amount: str | None = None,
    controls: Sequence[str] = (),
) -> Measurement:
    """Rates, ratios and verdicts for each attribute in `groups` and for their intersections.

    `favorable` and `favorable_outcome` are a value or a list. Where a column has several other
    values, list the `unfavorable` ones, and under `ignore` those that are no decision. With a
    `score` and no decision, `favorable` is "low" or "high", and those on that side of the median
    count as selected. `count` names a column that says how many decisions a row stands for. Only
    a `person`'s first row is evidence. `bands` cuts a numeric attribute at the given edges,
    `missing` replaces the usual spellings of no value, and `features` are for individual fairness.

    `reference` names an attribute's group to compare with, and `weight` a column of survey
    weights. `top` selects so many of the best scores in each segment. `stages`, `probabilities`
    and `bisg` are written as in the settings. For an `amount`, `favorable` is "low" or "high", or
    `favorable_amount` is where there is a decision too. The default tolerance is four fifths for a
    decision, and 0.2 standard deviations for an amount.

    >>> log = pd.DataFrame({"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [45, 55, 60, 40]})
    >>> women = audit(log, ["sex"], "hired", 1, count="n").groups[0]
    >>> f"{women.impact_ratio}", women.below_four_fifths
    ('0.75 (0.57 to 0.98)', True)
    """
    given = locals()
    columns = Columns(**{each.name: given[each.name] for each in fields(Columns)})
    tolerance = tolerance or default_tolerance(decided=columns.has_decisions, amount=bool(amount))
    found = counted(frame, tolerance, columns)
    counts, limit = with_listed_segments(found.counts, tolerance), tolerance.individual_fairness
    spots, remarks = blind_spots(counts, found.excluded, tolerance), ()
    if found.without_amount and counts.moments is not None:
        sentence = (
            f"{found.without_amount:,} amounts are left out, as wild or for want of a control."
        )
        if found.without_amount > MOST_LEFT_OUT * counts.moments[:, 0, 0].sum():
            spots = (*spots, BlindSpot("amounts are left out", sentence))
        else:
            remarks = (sentence,)
    measurement = measure(
        counts,
        tolerance,
        histogram=None if score is None else found.rows,
        high_is_favorable=favorable == "high" if decision is None and not stages else None,
        individual=_individual(frame, found.decided, found.rows, features, limit),
        blind_spots=spots,
    )
    return replace(
        measurement,
        undecided=round(sum(each.rows.n.sum() for each in found.excluded)),
        ignored=found.ignored,
        remarks=(*measurement.remarks, *remarks),
    )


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
        passed=taken.passed,
        waiting=taken.waiting,
        id=rows.astype(object),
        features=pd.DataFrame({name: feature(name) for name in features}),
    )
    return individual_fairness(decisions, limit)
