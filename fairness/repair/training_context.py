"""Works out what a repair can use: which rows, which score, and which mitigations can run."""

from dataclasses import dataclass, replace

import numpy as np

from ..data import Decisions
from ..metrics.confusion import ConfusionCounts, confusion_slots, outcome_codes
from ..metrics.intervals import divide
from ..metrics.limits import limits_of
from ..mitigations.catalog import MITIGATIONS, Mitigation
from ..policy.policy import Policy
from .candidates import low_is_favorable, scores_of
from .proposal import Rules
from .split import matured

_MOST_UNSCORED = 0.05


@dataclass(frozen=True, kw_only=True)
class TrainingContext:
    """The rows since the change, with no protected attribute among their features."""

    rows: Decisions
    usable: int
    """How many of the first rows can be split; the outcomes of the others are pending."""
    base: Policy
    """Gives the current score."""
    methods: tuple[str, ...]
    obstacles: tuple[str, ...]
    """Why a listed mitigation cannot run, and the fix."""
    accepted_only: bool = False
    notes: tuple[str, ...] = ()

    def without_outcomes(self, rules: Rules) -> "TrainingContext | None":
        """All rows, for the mitigations that need not wait for outcomes, if there are such."""
        methods = tuple(name for name in self.methods if not MITIGATIONS[name].reads_outcomes)
        if not methods or any(name.needs_outcomes for name in rules.tolerance.limits):
            return None
        rows = replace(self.rows, outcome=None)
        return replace(self, rows=rows, usable=len(rows), methods=methods, accepted_only=False)


def assess(rows: Decisions, rules: Rules, previous: Policy | None) -> TrainingContext:
    notes = []
    protected = {name.strip().casefold() for name in rows.groups.columns}
    if barred := [name for name in rows.features if str(name).strip().casefold() in protected]:
        rows = replace(rows, features=rows.features.drop(columns=barred))
        notes.append(f"No refit reads {', '.join(map(str, barred))}, since it is protected.")
    base = _base(rows, rules, previous)
    unscored = np.ones(len(rows), bool) if rows.score is None else ~np.isfinite(rows.score)
    has_score = base.model is not None or (
        rows.score is not None and unscored.sum() <= _MOST_UNSCORED * len(rows)
    )
    found = {name: _obstacle(MITIGATIONS[name], rows, has_score) for name in rules.remedies}
    methods = tuple(name for name, obstacle in found.items() if not obstacle)
    obstacles = [f'The remedy "{name}" {obstacle}.' for name, obstacle in found.items() if obstacle]
    if not all(MITIGATIONS[name].refits for name in methods) and base.model is None:
        if unscored.any():
            notes.append(f"{int(unscored.sum()):,} rows with no score were left out.")
            rows = rows.take(~unscored)
        base = replace(base, low_is_favorable=low_is_favorable(rows, rows.before_overrides))
    rows, usable = matured(rows, rules.matured_until)
    accepted_only = _accepted_only(rows, usable)
    if obstacle := _general_obstacle(rules, rows, accepted_only):
        methods, obstacles = (), [obstacle]
    return TrainingContext(
        rows=rows,
        usable=len(rows) if rows.outcome is None else usable,
        base=base,
        methods=methods,
        obstacles=tuple(obstacles),
        accepted_only=accepted_only,
        notes=tuple(notes),
    )


def current_scores(context: TrainingContext, rows: Decisions) -> Decisions:
    """The rows with the score that thresholds act on, turned so that high is favorable."""
    if context.base.model is not None:
        return replace(rows, score=scores_of(context.base, rows))
    if context.base.low_is_favorable and rows.score is not None:
        return replace(rows, score=-rows.score)
    return rows


def _base(rows: Decisions, rules: Rules, previous: Policy | None) -> Policy:
    """The current score's source: the previous policy's model if usable, or else the log."""
    model = previous.model if previous and not previous.group_models else None
    if model is not None and not set(model.columns) <= set(rows.features.columns):
        model = None
    return Policy(
        method="current",
        strength=0,
        thresholds=(),
        id_column=rules.id_column,
        score_column=None if model else rules.score_column or "score",
        bands=rules.bands,
        missing=rules.missing,
        model=model,
    )


def _obstacle(mitigation: Mitigation, rows: Decisions, has_score: bool) -> str | None:
    other = (
        ""
        if mitigation.needs_attribute
        else ', or list "thresholds" or "common_cutoff" in remedies'
    )
    if mitigation.refits and not len(rows.features.columns):
        return f"refits a model, which needs features; list them{other}"
    if mitigation.reads_outcomes and rows.outcome is None:
        return f"learns from outcomes; add an outcome{other}"
    if not mitigation.refits and not has_score:
        return "needs a score for nearly every row; name the score column, and log it"
    return None


def _general_obstacle(rules: Rules, rows: Decisions, accepted_only: bool) -> str | None:
    """What rules out every mitigation."""
    if not rules.remedies:
        return "The monitor lists no remedies; add one to let it repair."
    if not limits_of(rules.tolerance):
        return "The remedies close gaps between groups; add a tolerance between groups."
    for name in rules.tolerance.limits:
        if name.needs_outcomes and (accepted_only or rows.outcome is None):
            return (
                f"The {name.words} limit cannot be tested without the outcomes of people who were "
                "turned down; supply those, or limit selection rates instead."
            )
    return None


def _accepted_only(rows: Decisions, usable: int) -> bool:
    """Whether outcomes are selective, and it is the rejected people who lack them."""
    slots = confusion_slots(rows.selected, outcome_codes(rows))
    counts = ConfusionCounts.of(slots[:usable]).sum()
    x = counts.by_decision
    rejected, accepted = divide(x.known, x.known + x.unreported)
    return bool(counts.selective_outcomes and rejected < accepted)
