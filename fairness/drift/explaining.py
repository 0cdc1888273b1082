"""Splits the change in a gap into causes that add up to it.

An additive logistic model learns how the earlier decisions followed from the features. What it
predicts for the later people is the effect of their having changed, and splits by feature. What it
fails to predict is a change in how similar people are treated.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..data import Bools, Decisions, Floats, Ints
from ..detection.results import Alarm
from ..features import encoded, is_numeric, sample_rows
from ..metrics.limits import Limit, rows_behind
from ..metrics.results import SMALL_CELL, Group
from ..tolerance import Rate
from .results import Cause, Contribution, Explanation

_MOST_ROWS = 8_000
"""The sample size for each of the two groups, before and after."""
_MOST_BENT_FEATURES = 40
_WELL_PREDICTED = 0.9
_WORTH_NAMING = 0.25

Key = tuple[Cause, str | None]


@dataclass(frozen=True)
class _GroupRows:
    """One group's rows in one period."""

    rate: float
    """Selected in the end, among all of the rows."""
    recommended: float
    """The same, had no recommendation been overridden."""
    sample: Decisions
    choices: Bools
    """The sample's recommendations, or its decisions where there are none."""


def explain(before: Decisions | None, after: Decisions, alarm: Alarm) -> Explanation:
    """Why the alarm's figure moved between the decisions before its onset and those since.

    Where the earlier ones are few, or were outside tolerance too, the whole gap is explained.
    """
    limit = Limit(alarm.definition, alarm.metric, alarm.limit)
    (own, other), (own_then, other_then) = (
        [_group_rows(period, group, alarm.metric) for group in (alarm.group, alarm.reference)]
        for period in (after, before)
    )
    if not own or not other or (limit.relative and not other.rate):
        return Explanation(sentence="There are too few decisions to say why.")
    now = _figure(limit, own.rate, other.rate)

    from_parity, new_version = True, False
    if own_then and other_then and (other_then.rate or not limit.relative):
        from_parity = own_then.rate < limit.slope * other_then.rate - limit.offset
    if from_parity or not own_then or not other_then:
        then = _figure(limit, 1, 1)
        effects, _ = _effects([own, other], pairs=[(1, 0)])
        per_point = 1 / other.rate if limit.relative else -1
        amounts = {key: per_point * amount for key, amount in effects[0].items()}
        del amounts[Cause.POLICY, None]
    else:
        then = _figure(limit, own_then.rate, other_then.rate)
        everyone = [own_then, other_then, own, other]
        effects, fit = _effects(everyone, pairs=[(0, 2), (1, 3)])
        # With these slopes the two rates' changes give the ratio's change exactly.
        slopes = (-1.0, 1.0)
        if limit.relative:
            slopes = (
                (1 / other_then.rate + 1 / other.rate) / 2,
                -(own_then.rate + own.rate) / 2 / other_then.rate / other.rate,
            )
        amounts = {
            key: slopes[0] * effects[0][key] + slopes[1] * effects[1][key] for key in effects[0]
        }
        new_version = _new_version(everyone[:2], everyone[2:])
        # With no new model version, the residual could be noise or an unlogged input. Blame the
        # policy only if the residual is most of the change and the model otherwise fits well.
        most = abs(amounts[Cause.POLICY, None]) > abs(now - then) / 2
        if not new_version and not (most and fit >= _WELL_PREDICTED):
            del amounts[Cause.POLICY, None]

    change = now - then
    # Rounded, so that the number of threads that fitted the model does not change the result.
    amounts = {key: round(float(amount), 10) for key, amount in amounts.items()}
    amounts[Cause.REMAINDER, None] = change - sum(amounts.values())
    parts = [
        Contribution(
            cause, feature, float(amount), float(amount / change) if abs(change) > 1e-12 else None
        )
        for (cause, feature), amount in amounts.items()
    ]
    parts.sort(key=lambda part: part.amount if limit.relative else -part.amount)
    return Explanation(
        sentence=_sentence(parts, from_parity, new_version or after.recommended is not None),
        before=then,
        after=now,
        from_parity=from_parity,
        parts=tuple(parts),
    )


def _figure(limit: Limit, own: float, other: float) -> float:
    return own / other if limit.relative else float(other - own)


def _group_rows(decisions: Decisions | None, group: Group, metric: Rate) -> _GroupRows | None:
    """The group's rows, or None where they are too few to report."""
    if decisions is None:
        return None
    member = np.ones(len(decisions), dtype=bool)
    for attribute, value in group.by.items():
        member &= (decisions.groups[attribute] == value).to_numpy()
    if group.segment is not None:
        member &= np.asarray(decisions.segment == group.segment)
    if metric != "selection_rate":
        member &= rows_behind(metric, np.asarray(decisions.outcome))
    rows = np.flatnonzero(member)
    if len(rows) < SMALL_CELL:
        return None
    selected, choices = decisions.selected[rows], decisions.before_overrides[rows]
    taken = sample_rows(len(rows), _MOST_ROWS)
    return _GroupRows(
        float(selected.mean()), float(choices.mean()), decisions.take(rows[taken]), choices[taken]
    )


def _new_version(before: list[_GroupRows], after: list[_GroupRows]) -> bool:
    """Whether a tenth or more of the decisions moved from one version to another."""
    mixes = [
        pd.concat([pd.Series(one.sample.version, dtype=object) for one in period])
        .dropna()
        .value_counts(normalize=True)
        for period in (before, after)
    ]
    return bool(mixes[0].sub(mixes[1], fill_value=0).abs().sum() / 2 >= 0.1)


def _effects(
    everyone: list[_GroupRows], *, pairs: list[tuple[int, int]]
) -> tuple[list[dict[Key, float]], float]:
    """For each pair, the causes of the step from the one's rate to the other's.

    `everyone` alternates between the group and its reference. The model is fitted on the first
    two, and how well it fits them is returned too.
    """
    sizes = [len(one.sample) for one in everyone]
    starts = np.cumsum([0, *sizes])
    training_rows = starts[2]
    member = np.repeat(np.arange(len(sizes)) % 2 == 0, sizes).astype(float)[:, None]
    blocks = _blocks([one.sample for one in everyone], member, training_rows)
    choices = np.concatenate([one.choices for one in everyone])
    terms = _fitted_terms([*blocks.values(), member], choices[:training_rows])
    wrong = (terms.sum(axis=1) > 0) != choices
    base = min(choices[:training_rows].mean(), 1 - choices[:training_rows].mean())
    fit = 1 - wrong[:training_rows].mean() / (2 * base) if base else 1.0

    effects = []
    for a, b in pairs:
        start, end = everyone[a], everyone[b]
        moved = _split(terms[starts[a] : starts[a + 1]], terms[starts[b] : starts[b + 1]])
        found = dict(zip(blocks, moved.tolist(), strict=False))
        found[Cause.POLICY, None] = end.recommended - start.recommended - moved.sum()
        if end.sample.recommended is not None:
            found[Cause.OVERRIDES, None] = (
                end.rate - end.recommended - start.rate + start.recommended
            )
        effects.append(found)
    return effects, float(fit)


def _blocks(samples: list[Decisions], member: Floats, training_rows: int) -> dict[Key, Floats]:
    """The model's columns for each feature, and for the segment."""
    features = pd.concat([sample.features for sample in samples], ignore_index=True)
    blocks: dict[Key, Floats] = {}
    for name, columns in encoded(features).items():
        if is_numeric(features[name]) and features.shape[1] <= _MOST_BENT_FEATURES:
            # Ramps let an effect bend; they are small, so that the penalty prefers a straight line.
            knots = np.unique(np.quantile(columns[:training_rows, 0], np.linspace(0.02, 0.98, 7)))
            ramps = ((columns[:, :1] - knots[:-1]) / np.diff(knots)).clip(0, 1)
            columns = np.hstack([columns, 0.04 * ramps])
        blocks[Cause.FEATURE, name] = columns
    if samples[0].segment is not None:
        names = pd.concat([pd.Series(one.segment, dtype=object) for one in samples])
        segments = encoded(names.to_frame("segment"))["segment"]
        if segments.shape[1] > 1:
            # A segment may be harder on one group, so that even a common shift moves the gap.
            blocks[Cause.SEGMENT_MIX, None] = np.hstack([segments, segments * (member - 0.5)])
    return blocks


def _fitted_terms(blocks: list[Floats], choices: Bools) -> Floats:
    """Each row's log-odds by block, learnt from the first rows. The last holds the intercept."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    if choices.all() or not choices.any():
        return np.zeros((len(blocks[0]), len(blocks)))
    columns = np.hstack([block[: len(choices)] for block in blocks])
    model = LogisticRegression(solver="newton-cholesky" if columns.shape[1] < 500 else "lbfgs")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # The weights make the penalty slight. Whatever the fit misses goes to the remainder.
        model.fit(columns, choices, sample_weight=np.full(len(choices), 100.0))
    weights = np.split(model.coef_[0], np.cumsum([block.shape[1] for block in blocks])[:-1])
    terms = np.column_stack([block @ w for block, w in zip(blocks, weights, strict=True)])
    terms[:, -1] += model.intercept_
    return terms


def _split(start: Floats, end: Floats) -> Floats:
    """Each block's part in the change of the mean prediction.

    People are paired by rank, and a pair's change is shared in proportion to its log-odds terms.
    """

    def by_rank(terms: Floats) -> Ints:
        ranks = (np.arange(size) + 0.5) * len(terms) // size
        return np.argsort(terms.sum(axis=1), kind="stable")[ranks.astype(np.int64)]

    size = max(len(start), len(end))
    start, end = start[by_rank(start)], end[by_rank(end)]
    low, high = start.sum(axis=1) - 1e-6, end.sum(axis=1) + 1e-6
    step = np.where(high == low, 1, high - low)
    slope = (np.tanh(high / 2) - np.tanh(low / 2)) / 2 / step
    return slope @ (end - start) / size


def _sentence(parts: list[Contribution], from_parity: bool, surely_policy: bool) -> str:
    whole = "gap" if from_parity else "change"

    def phrase(part: Contribution) -> str:
        how = "the groups' difference in" if from_parity else "a shift in"
        cause = {
            Cause.FEATURE: f'{how} the feature "{part.feature}"',
            Cause.SEGMENT_MIX: f"{how} the mix of segments",
            Cause.POLICY: "a change of policy" + ("" if surely_policy else ", or overrides"),
            Cause.OVERRIDES: "people overriding the model",
            Cause.REMAINDER: "something that the log does not show",
        }[part.cause]
        share = part.share or 0
        amount = "all" if share >= 0.975 else f"about {round(share * 20) * 5}%"
        return f"{cause} ({amount} of the {whole})"

    harmful = [part for part in parts if part.share and part.share > 0]
    if not harmful or harmful[0] is not parts[0]:
        return "The decisions at hand show no worsening to explain."
    named = [parts[0], *(part for part in parts[1:2] if (part.share or 0) >= _WORTH_NAMING)]
    return f"The likeliest cause is {', followed by '.join(map(phrase, named))}."
