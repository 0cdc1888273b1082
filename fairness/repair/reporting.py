"""Writes the report on a policy that has passed the gate."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import pairwise

import numpy as np

from ..data import Bools, Floats
from ..metrics import intervals
from ..metrics.confusion import METRICS, ConfusionCounts, confusion_slots, outcome_codes
from ..metrics.limits import limits_for
from ..metrics.results import SMALL_CELL, Estimate, Group
from ..mitigations.catalog import MITIGATIONS
from ..policy.parameters import Parameters
from ..policy.policy import Policy
from .candidates import Decided
from .choice import Contender
from .gate import Gate
from .importance import importances
from .pairs import SMALL_SHARE
from .proposal import BacktestPeriod, Candidate, CheckResult, GroupEffect, HeldOut, Report
from .reject_inference import ACCEPTED_ONLY
from .training_context import TrainingContext

_PERIODS = 4
_LEVELLING_GAIN = 0.002
_NOTABLE = 0.02


def write_report(
    context: TrainingContext,
    gate: Gate,
    chosen: Contender,
    decided: Decided,
    candidates: tuple[Candidate, ...],
    previous: Policy | None,
    since: date | None,
    failures: Sequence[str],
) -> Report:
    """`decided` holds the policy's decisions on the test part."""
    policy, test = chosen.fitted.policy, gate.split.test
    rows = context.rows.take(test)
    overall, *groups = _group_effects(context, gate, decided, policy)
    change = gate.accuracy_change(test, decided.selected)
    reach = 0.0 if change is None else intervals.Z95 * change[1]
    levelled = _levelled_down(gate, decided.selected)
    shown = tuple(result for result in groups if result.n >= SMALL_CELL)
    notes = [
        *_side_effects(shown),
        *_caveats(context, gate, policy, decided),
        *context.notes,
        *failures,
    ]
    if levelled:
        notes.insert(0, f"Levelling down: the gap closes, but {levelled.label} gains nothing.")
    if hidden := len(groups) - len(shown):
        notes.append(f"{hidden:,} groups with under {SMALL_CELL} held-out rows are not shown.")
    refitted = MITIGATIONS[policy.method].refits
    return Report(
        method=policy.method,
        strength=policy.strength,
        why=_why(gate, chosen, candidates),
        needs_attribute=bool(policy.attributes),
        legal_basis=gate.rules.legal_basis if policy.attributes else None,
        randomised=policy.randomised,
        since=since,
        parts=gate.split.parts(context.rows),
        confidence=1 - gate.level,
        before=previous.parameters if previous else Parameters(),
        after=policy.parameters,
        definition=gate.headline[0].definition,
        checks=tuple(_checks(gate, decided.selected)),
        overall=overall,
        groups=shown,
        accuracy_change=change and Estimate(change[0], change[0] - reach, change[0] + reach),
        levelling_down=levelled is not None,
        candidates=candidates,
        periods=tuple(_periods(context, gate, chosen, decided)),
        importances=importances(rows, gate.current[test], context.base, policy) if refitted else (),
        notes=tuple(notes),
    )


def _why(gate: Gate, chosen: Contender, candidates: Sequence[Candidate]) -> str:
    policy = chosen.fitted.policy
    tried = [c for c in candidates if c.strength is not None]
    strength = f"Strength {policy.strength:g}"
    if len(tried) == 1:
        choice = "It was the only candidate."
    elif not chosen.comfortable:
        choice = f"{strength} was the likeliest of {len(tried)} candidates to pass the test."
    else:
        choice = f"{strength} is the mildest that met the tolerance with room to spare."
        if len({c.method for c in tried}) > 1:
            choice += (
                " Among the remedies that did, Fairkeep prefers those that read fewer protected "
                "attributes, then those that draw no lots, then the most accurate."
            )
    return (
        f'The remedy "{policy.method}" {MITIGATIONS[policy.method].summary}. {choice} It passed '
        f"the test on {gate.split.test_rows:,} decisions that played no part in choosing it."
    )


def _group_effects(
    context: TrainingContext, gate: Gate, new: Decided, policy: Policy
) -> list[GroupEffect]:
    """Everyone together, then each group."""
    pairs, test = gate.pairs, gate.split.test
    old, outcomes = gate.current[test], outcome_codes(context.rows)[test]

    def count(selected: Bools, weights: np.ndarray | None = None) -> ConfusionCounts:
        everyone = ConfusionCounts.of(confusion_slots(selected, outcomes), weights)
        return ConfusionCounts(
            np.vstack([everyone.table, pairs.count(test, selected, weights).table])
        )

    def figures(selected: Bools, scores: Floats | None) -> list[HeldOut]:
        counts, error = count(selected), np.full(len(pairs.groups) + 1, np.nan)
        # Among accepted people alone, error rates would say nothing about the policy.
        names = ["selection_rate"] + ([] if context.accepted_only else ["tpr", "fpr", "accuracy"])
        rates = {name: intervals.rate(*METRICS[name](counts)) for name in names}
        if not (context.accepted_only or scores is None or ((scores < 0) | (scores > 1)).any()):
            scored, predicted = (
                count(selected, w) for w in (np.isfinite(scores), np.nan_to_num(scores))
            )
            error = intervals.divide(predicted.known - scored.positives, scored.known)
        return [
            HeldOut(
                **{name: bounds.estimate(at) for name, bounds in rates.items()},
                calibration_error=float(error[at]) if np.isfinite(error[at]) else None,
            )
            for at in range(len(error))
        ]

    logged = None if context.rows.score is None else context.rows.score[test]
    if logged is not None and context.base.low_is_favorable:
        logged = 1 - logged
    before = figures(old, logged)
    after = figures(new.selected, 1 - new.scores if policy.low_is_favorable else new.scores)
    n, flips = count(old).total, count(new.selected, new.selected != old)
    gained, lost = flips.selected, flips.total - flips.selected
    return [
        GroupEffect(
            group=group,
            n=int(n[at]),
            before=before[at],
            after=after[at],
            gained=int(gained[at]),
            lost=int(lost[at]),
        )
        for at, group in enumerate([Group({}), *pairs.groups])
    ]


def _checks(gate: Gate, selected: Bools) -> Iterator[CheckResult]:
    """Over the groups that are large enough to be references; smaller ones would be noise."""
    pairs, test = gate.pairs, gate.split.test
    before, after = pairs.count(test, gate.current[test]), pairs.count(test, selected)
    for definition, value in gate.rules.tolerance.limits.items():
        limits = limits_for(definition, value)
        for number, grouping in enumerate(pairs.groupings):
            among = ((pairs.grouping == number) & (pairs.share >= SMALL_SHARE))[pairs.low]
            if limits and among.any():
                yield CheckResult(
                    definition=definition,
                    attributes=grouping.attributes,
                    segment=grouping.segment,
                    limit=value,
                    before=pairs.worst(limits, before, among),
                    after=pairs.worst(limits, after, among),
                    confirmed=bool(gate.required[among].all()),
                )


def _periods(
    context: TrainingContext, gate: Gate, chosen: Contender, decided: Decided
) -> Iterator[BacktestPeriod]:
    split, days = gate.split, context.rows.day
    start = split.choose.start
    selected = np.concatenate([chosen.fitted.decided.selected, decided.selected])
    marks = np.linspace(start, split.rows, _PERIODS, endpoint=False).astype(int)
    edges = np.unique([*np.maximum(days.searchsorted(days[marks]), start), split.rows])
    for first, end in pairwise(edges.tolist()):
        part = slice(first, end)
        before, after = (
            gate.headline_figure(part, made)
            for made in (gate.current[part], selected[first - start : end - start])
        )
        yield BacktestPeriod(
            *days[[first, end - 1]].tolist(), rows=end - first, before=before, after=after
        )


def _levelled_down(gate: Gate, selected: Bools) -> Group | None:
    """A group in breach whose rate does not rise, so that only others' losses close its gap."""
    pairs, test, metric = gate.pairs, gate.split.test, METRICS[gate.headline[0].metric]
    (before, n), (after, _) = (metric(pairs.count(test, d)) for d in (gate.current[test], selected))
    no_gain = (after - before <= _LEVELLING_GAIN * n) & (pairs.share >= SMALL_SHARE)
    return next((pairs.groups[g] for g in pairs.low[gate.breached] if no_gain[g]), None)


def _side_effects(results: Sequence[GroupEffect]) -> Iterator[str]:
    """On the largest group of each attribute, and on calibration."""
    results = [r for r in results if len(r.group.by) == 1 and r.group.segment is None]
    largest = {tuple(r.group.by): r for r in sorted(results, key=lambda r: r.n)}
    for result in largest.values():
        if (old := result.before.selection_rate) and (new := result.after.selection_rate):
            yield (
                f"The largest group ({result.group.label}) goes from {old.value:.1%} selected to "
                f"{new.value:.1%}: {result.gained:,} held-out decisions flip to favorable and "
                f"{result.lost:,} the other way."
            )
    for result in results:
        old, new = result.before.calibration_error, result.after.calibration_error
        if new is not None and abs(new) - abs(old or 0) > max(_NOTABLE, result.n**-0.5):
            yield (
                f"For {result.group.label}, scores lie {abs(new):.2f} "
                f"{'above' if new > 0 else 'below'} recorded outcomes on average, so they "
                "should not be read as probabilities."
            )


def _caveats(
    context: TrainingContext, gate: Gate, policy: Policy, decided: Decided
) -> Iterator[str]:
    """Notes on what the figures do not show."""
    rows, test = context.rows, gate.split.test
    if gate.accuracy_change(test, decided.selected) is None:
        yield "Accuracy was not tested, since no matured outcomes could be used."
    elif context.accepted_only:
        yield ACCEPTED_ONLY
    else:
        yield "Accuracy is measured against recorded outcomes, which may themselves be biased."
    if overridden := int((rows.selected[test] != gate.current[test]).sum()):
        yield (
            f"People overrode {overridden:,} held-out recommendations. These figures are of "
            "recommendations; a new policy does not repair overrides."
        )
    if policy.randomised:
        yield f"{decided.drawn / len(decided.selected):.1%} of decisions are drawn by lot."
    if policy.attributes:
        yield f"The policy reads {' and '.join(policy.attributes)} at decision time."
    if rows.segment is not None:
        segment = rows.segment.codes[test].astype(int) + 1
        moves = np.abs(np.bincount(segment, decided.selected * 1.0 - gate.current[test]))
        n = np.bincount(segment)
        if (moves > _NOTABLE * n + np.sqrt(n)).any():
            yield "The same thresholds serve all segments, and some segments' selection rates move."
