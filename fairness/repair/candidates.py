"""Fits each permitted mitigation at each strength, and makes a whole policy of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from ..data import Bools, Decisions, Floats
from ..errors import FairkeepError
from ..mitigations import inprocessing, postprocessing, preprocessing
from ..mitigations.catalog import MITIGATIONS
from ..mitigations.curves import cutoff, mirrored
from ..mitigations.training import Draft, Training
from ..policy.policy import Policy

UNMITIGATED = "unmitigated"

_FUNCTIONS: dict[str, Callable[[Training, float], Draft]] = (
    vars(preprocessing) | vars(inprocessing) | vars(postprocessing)
)
"""Each mitigation of the catalog is the function of its name."""


@dataclass(frozen=True)
class CandidateSpec:
    """One mitigation at one strength."""

    method: str
    strength: float
    attributes: tuple[str, ...] | None = None
    """The attributes that it may tell apart; None for all."""


@dataclass(frozen=True)
class Decided:
    """A policy's decisions on some rows."""

    scores: Floats
    selected: Bools
    drawn: int


@dataclass(frozen=True)
class Fitted:
    """A candidate policy, with its decisions on the rows to choose on."""

    spec: CandidateSpec
    policy: Policy
    selection_rate: float
    """The share that it is meant to select."""
    decided: Decided


def scores_of(policy: Policy, rows: Decisions) -> Floats:
    frame = rows.features if policy.model else pd.DataFrame({policy.score_column: rows.score})
    return policy.score_given(frame, rows.groups)


def apply(policy: Policy, rows: Decisions, scores: Floats | None = None) -> Decided:
    """What the policy decides for logged rows, by the same code that serves it."""
    scores = scores_of(policy, rows) if scores is None else scores
    selected, drawn = policy.select(scores, rows.groups, pd.Series(rows.id, dtype=object))
    return Decided(scores, selected, len(drawn))


@dataclass(frozen=True)
class Fitter:
    """Fits one `CandidateSpec`, here or on a worker, or returns the reason why it cannot."""

    training: Training
    choose: Decisions
    base: Policy
    """Where the current score comes from; its thresholds play no part."""

    def __call__(self, spec: CandidateSpec) -> Fitted | str:
        # One thread, so that sums round the same way on every machine.
        with _threads().limit(limits=1):
            try:
                return self._fitted(spec, self._draft(spec))
            except FairkeepError as error:
                return str(error)

    def _draft(self, spec: CandidateSpec) -> Draft:
        training = self.training
        if spec.method == UNMITIGATED:
            return Draft(model=training.unmitigated)
        if spec.attributes:
            rows = replace(training.rows, groups=training.rows.groups[list(spec.attributes)])
            training = replace(training, rows=rows)
        return _FUNCTIONS[spec.method](training, spec.strength)

    def _fitted(self, spec: CandidateSpec, draft: Draft) -> Fitted:
        policy = replace(
            self.base,
            method=spec.method,
            strength=spec.strength,
            group_models=draft.group_models,
            weights=draft.weights,
        )
        if draft.model is not None:
            policy = replace(policy, model=draft.model, score_column=None, low_is_favorable=False)
        rate = draft.selection_rate or self.training.selection_rate
        # Scores on a model's own training rows are overconfident, so set the cutoff on other rows.
        scores = scores_of(policy, self.choose)
        rules = draft.thresholds or (cutoff(-scores if policy.low_is_favorable else scores, rate),)
        rules = tuple(map(mirrored, rules)) if policy.low_is_favorable else rules
        policy = replace(policy, thresholds=rules)
        bands = {name: edges for name, edges in policy.bands.items() if name in policy.attributes}
        return Fitted(spec, replace(policy, bands=bands), rate, apply(policy, self.choose, scores))


def candidate_specs(
    methods: Iterable[str], in_breach: tuple[str, ...] | None
) -> list[CandidateSpec]:
    """Every strength of each method. One that reads attributes also tries only those in breach."""
    found = []
    for mitigation in (MITIGATIONS[name] for name in methods):
        narrow = [in_breach] if in_breach and mitigation.needs_attribute else []
        found += [
            CandidateSpec(mitigation.name, float(s), by)
            for by in (*narrow, None)
            for s in mitigation.strengths
        ]
    return found


def low_is_favorable(rows: Decisions, selected: Bools) -> bool:
    """Whether lower scores were selected more often, among people of the same groups."""
    cells = [values.cat.codes for _, values in rows.groups.items()]
    scores = pd.Series(rows.score).rank()
    return bool(np.nansum((scores - scores.groupby(cells).transform("mean"))[selected]) < 0)


@cache
def _threads() -> ThreadpoolController:
    return ThreadpoolController()
