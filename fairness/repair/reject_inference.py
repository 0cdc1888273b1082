"""Estimates the outcomes of people who were turned down, where only the accepted have one.

On accepted people alone, a refit cannot see the gap that it should close, and any change of
decisions looks like a loss of accuracy.
"""

from dataclasses import replace

import numpy as np

from ..data import UNKNOWN, Decisions, Floats, Missing
from ..errors import FairkeepError
from ..mitigations.learners import ScorecardLearner

ACCEPTED_ONLY = (
    "Outcomes exist mostly or only for people who were accepted. The missing ones are estimated "
    "from those, so refits and the accuracy figures depend on that estimate."
)


def outcome_chances(rows: Decisions, fit: slice, missing: Missing) -> Floats:
    """Each row's outcome, or else its chance by a model of the `fit` rows. NaN if none fits."""
    outcome = np.asarray(rows.outcome, dtype=np.int64)
    known = np.flatnonzero(outcome[fit] != UNKNOWN)
    evidence = rows.features if len(rows.features.columns) else rows.features.assign(s=rows.score)
    try:
        model = ScorecardLearner(evidence.iloc[known], outcome[known], missing).fit(outcome[known])
    except FairkeepError:
        return np.full(len(rows), np.nan)
    return np.where(outcome == UNKNOWN, model.score(evidence, missing), outcome)


def with_drawn_outcomes(rows: Decisions, chances: Floats) -> Decisions:
    """The rows with each missing outcome drawn from its chance, which lenders call parcelling."""
    drawn = np.random.default_rng(0).uniform(size=len(rows)) < chances
    return replace(rows, outcome=np.where(np.isnan(chances), UNKNOWN, drawn).astype(np.int8))
