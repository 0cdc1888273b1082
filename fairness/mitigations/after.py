"""Mitigations that change how scores become decisions."""

from dataclasses import replace

import numpy as np

from ..data import Decisions, Floats
from ..errors import FairkeepError
from ..policy import GroupModel
from .cells import Cells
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
    scores, cells = _scored(training.known if labelled else training.rows)
    labels = training.labels == 1 if labelled else None
    return Draft(
        thresholds=group_thresholds(scores, cells, labels, limits, training.selection_rate)
    )


def calibration(training: Training, strength: float) -> Draft:
    """One cutoff on scores that are calibrated per group is a threshold per group on raw ones."""
    scores, cells = _scored(training.known)
    rate = training.selection_rate
    if len(training.known) < len(training.rows):
        # The rows with outcomes may lie higher than the rest: keep the cutoff, not the share.
        rate = float(np.mean(scores >= np.quantile(_scored(training.rows)[0], 1 - rate)))
    return Draft(thresholds=group_thresholds(scores, cells, training.labels == 1, (), rate))


def reject_option(training: Training, strength: float) -> Draft:
    """Kamiran, Karim and Zhang (2012), with a band that holds twice this share of the rows.

    The band is set off centre, so that one side gains about as many places as the other gives up.
    """
    (scores, cells), rate = _scored(training.rows), training.selection_rate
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
