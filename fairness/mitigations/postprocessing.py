"""Mitigations that change how scores become decisions."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.linear_model import LogisticRegression

from ..cells import Cells
from ..data import UNKNOWN, Bools, Decisions, Floats
from ..errors import FairkeepError
from ..policy.policy import GroupModel
from .curves import cutoff
from .thresholds import group_thresholds
from .training import SMALLEST_CELL, Draft, Training

_SMALLEST_MODEL = 200


def common_cutoff(training: Training, strength: float) -> Draft:
    """Selects, beyond the usual share, this share of the people now turned down."""
    rate = training.selection_rate
    return Draft(selection_rate=rate + strength * (1 - rate))


def thresholds(training: Training, strength: float) -> Draft:
    """Aims this share of the way from each limit to parity.

    Recorded outcomes may be biased, so they are read only where a limit is about them.
    """
    limits = [limit.tightened(strength) for limit in training.limits]
    labelled = any(limit.definition.needs_outcomes for limit in limits)
    scores, cells = _scored(training.known if labelled else training.present)
    labels = training.labels == 1 if labelled else None
    return Draft(
        thresholds=group_thresholds(scores, cells, labels, limits, training.selection_rate)
    )


def calibration(training: Training, strength: float) -> Draft:
    """Platt scaling per group, fitted closest where it matters, near the cutoff.

    One cutoff on the calibrated scores is a threshold per group on the raw ones.
    """
    (scores, cells), rate = _scored(training.rows), training.selection_rate
    outcome = np.asarray(training.rows.outcome)
    # Normal scores of the ranks, so that the score's own scale does not matter.
    x = ndtri(pd.Series(scores).rank().to_numpy() / (len(scores) + 1))[:, None]
    nearness = np.exp(-np.square(x[:, 0] + ndtri(rate)))

    def chances(rows: Bools) -> Floats | None:
        known = rows & (outcome != UNKNOWN)
        if known.sum() < SMALLEST_CELL or np.ptp(outcome[known]) == 0:
            return None
        fitted = LogisticRegression().fit(x[known], outcome[known], nearness[known])
        return fitted.predict_proba(x[rows])[:, 1]

    if (calibrated := chances(np.ones(len(scores), dtype=bool))) is None:
        raise FairkeepError("the outcomes to learn from are too few, or all the same")
    for cell in range(len(cells)):
        if (own := chances(cells.code == cell)) is not None:
            calibrated[cells.code == cell] = own
    present = slice(training.history, None)
    shares = cells.mean(calibrated >= np.quantile(calibrated[present], 1 - rate))
    rules = [
        replace(cutoff(scores[cells.code == cell], shares[cell]), by=by)
        for cell, by in enumerate(cells.by)
    ]
    return Draft(thresholds=(*rules, cutoff(scores[present], rate)))


def reject_option(training: Training, strength: float) -> Draft:
    """Kamiran, Karim and Zhang (2012), with a band that holds twice this share of the rows.

    The band is set off centre, so that one side gains about as many places as the other gives up.
    """
    (scores, cells), rate = _scored(training.present), training.selection_rate
    selected = (scores >= np.quantile(scores, 1 - rate)).astype(float)
    behind = cells.mean(selected) < selected.mean()
    share = cells.total()[behind].sum() / len(scores)
    lenient = cutoff(scores, min(1, rate + 2 * strength * (1 - share)))
    strict = cutoff(scores, max(0, rate - 2 * strength * share))
    rules = [
        replace(lenient if b else strict, by=by) for by, b in zip(cells.by, behind, strict=True)
    ]
    return Draft(thresholds=(*rules, cutoff(scores, rate)))


def group_models(training: Training, strength: float) -> Draft:
    cells = Cells.of(training.known.groups, smallest=_SMALLEST_MODEL, known_only=True)
    base_rates = cells.mean(training.labels)
    own = tuple(
        GroupModel(by, training.learner.fit(training.labels, rows=np.flatnonzero(cells.code == n)))
        for n, by in enumerate(cells.by)
        if 0 < base_rates[n] < 1
    )
    if not own:
        raise FairkeepError(f"no group has the {_SMALLEST_MODEL} outcomes that a model needs")
    return Draft(model=training.unmitigated, group_models=own)


def _scored(rows: Decisions) -> tuple[Floats, Cells]:
    if rows.score is None:
        raise FairkeepError("it needs a score")
    return rows.score, Cells.of(rows.groups, smallest=SMALLEST_CELL, known_only=True)
