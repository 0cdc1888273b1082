"""One attempt at a repair: fit the candidates, choose one, and test it on untouched rows."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np

from ..data import UNKNOWN, Bools, Decisions, Executor
from ..metrics.individual import individual_fairness
from ..metrics.results import Group
from ..mitigations.catalog import MITIGATIONS
from ..mitigations.training import Training
from ..policy.policy import Policy
from .candidates import UNMITIGATED, CandidateSpec, Fitted, Fitter, apply, candidate_specs
from .choice import Contender, chart, evaluate, pick
from .gate import WORTH_TESTING, Gate
from .pairs import SMALL_SHARE, GroupPairs
from .proposal import Attempt, Repair, RepairVerdict, Rules
from .reject_inference import ACCEPTED_ONLY, outcome_chances, with_drawn_outcomes
from .reporting import write_report
from .split import Split, since_change
from .training_context import TrainingContext, assess, current_scores

FEWEST_ROWS = 500
_FEWEST_OUTCOMES = 200
_LONG_WAIT = 4


def repair(
    decisions: Decisions,
    rules: Rules,
    *,
    since: date | None = None,
    attempts: Sequence[Attempt] = (),
    alarmed: Collection[Group] = (),
    previous: Policy | None = None,
    estimator: Any = None,
    executor: Executor = map,
) -> Repair:
    """A tested policy, or how many more rows one needs, or why there is none.

    `decisions` are the latest rows under the current policy, which is `previous` if Fairkeep made
    it. `since` is when the change began, and None with no alarm. `attempts` are the earlier ones on
    this incident, and `alarmed` the groups that its alarm names, references included. `estimator`
    is an unfitted classifier of the features; `executor` is a `map` that fits the candidates.
    """
    rows = since_change(decisions, since)
    context = assess(rows, rules, previous)
    inputs = _digest(context, rules, estimator)
    if (
        attempts
        and attempts[-1].inputs == inputs
        and attempts[-1].verdict is not RepairVerdict.PROPOSED
    ):
        return Repair(attempt=attempts[-1], repeated=True)
    search = _Search(context, rules, since, attempts, alarmed, inputs)
    result = search.prepare()
    # Outcomes that lag far behind must not hold up a mitigation that does not read them.
    lagging = result and result.rows_needed and context.usable * _LONG_WAIT < len(rows)
    if lagging and (unlabelled := context.without_outcomes(rules)):
        search = _Search(unlabelled, rules, since, attempts, alarmed, inputs)
        result = search.prepare()
    return result or search.run(previous, estimator, executor)


class _Search:
    """The steps of an attempt. Each may end it."""

    def __init__(
        self,
        context: TrainingContext,
        rules: Rules,
        since: date | None,
        attempts: Sequence[Attempt],
        alarmed: Collection[Group],
        inputs: str,
    ) -> None:
        self.context, self.rules, self.since, self.inputs = context, rules, since, inputs
        self.rows, self.alarmed = context.rows, alarmed
        self.tests = [attempt.until for attempt in attempts if attempt.tested and attempt.until]
        self.split = Split.of(self.rows, context.usable, max(self.tests, default=None))

    def prepare(self) -> Repair | None:
        """Ends the attempt, before anything is fitted, where fitting could not lead anywhere."""
        rows, split = self.rows, self.split
        if not self.context.methods:
            return self._end(RepairVerdict.NO_SAFE_REPAIR, *self.context.obstacles)
        if split.rows < FEWEST_ROWS:
            return self._wait(FEWEST_ROWS - split.rows, "to work out how many the test will need")
        if rows.outcome is not None:
            known = int((rows.outcome != UNKNOWN).sum())
            if known < _FEWEST_OUTCOMES:
                return self._wait(
                    split.rows * _FEWEST_OUTCOMES // known - split.rows + 1,
                    "to have enough outcomes to learn from",
                )
        pairs = GroupPairs(rows)
        if not ((pairs.share >= SMALL_SHARE)[pairs.low]).any():
            return self._end(RepairVerdict.NO_SAFE_REPAIR, _ONE_GROUP)
        self.gate = gate = Gate(
            rows, pairs, self.rules, split, tests_before=len(self.tests), alarmed=self.alarmed
        )
        if self.since and self._only_overrides():
            return self._end(RepairVerdict.NO_SAFE_REPAIR, _OVERRIDES, more=self._much_more())
        if self.rules.selection_rate is None and gate.current[split.seen].mean() in (0, 1):
            return self._end(RepairVerdict.NO_SAFE_REPAIR, _ALL_ALIKE, more=self._much_more())
        if (more := gate.rows_needed()) is None:
            reason = _TOO_FINE.format(self.rules.max_rows)
            return self._end(RepairVerdict.NO_SAFE_REPAIR, reason, more=self._much_more())
        return self._wait(more, "to test a repair with confidence") if more else None

    def run(self, previous: Policy | None, estimator: Any, executor: Executor) -> Repair:
        gate = self.gate
        fitted, failures = self._fit(estimator, executor)
        contenders = [self._contender(one) for one in fitted]
        mitigated = [one for one in contenders if one.fitted.spec.method != UNMITIGATED]
        chosen = pick(mitigated)
        candidates = chart(gate, contenders, chosen)
        if chosen is None:
            return replace(self._unchosen(mitigated, failures), candidates=candidates)

        policy, test = chosen.fitted.policy, self.split.test
        decided = apply(policy, self.rows.take(test))
        trial = gate.trial(test, decided.selected, decided.drawn, chosen.fitted.selection_rate)
        name = f'"{policy.method}" at strength {policy.strength:g}'
        objection = trial.objection or self._later_objection(policy)
        if objection := objection or self._individual_objection(test, decided.selected):
            reason = f"The remedy {name} failed on the held-out rows: {objection}."
            result = self._end(
                RepairVerdict.NO_SAFE_REPAIR, reason, more=self._much_more(), tested=True
            )
        elif not trial.passed:
            reason = f"to test again, since {name} was not confirmed to meet {trial.weakest}"
            result = self._wait(self.split.test_rows, reason, tested=True)
        else:
            report = write_report(
                self.context, gate, chosen, decided, candidates, previous, self.since, failures
            )
            result = self._end(
                RepairVerdict.PROPOSED, report.why, more=self.split.test_rows, tested=True
            )
            result = replace(result, policy=policy, report=report)
        return replace(result, candidates=candidates)

    def _fit(self, estimator: Any, executor: Executor) -> tuple[list[Fitted], list[str]]:
        context, gate, split = self.context, self.gate, self.split
        rows = self.rows.take(split.fit)
        if context.accepted_only:
            gate.truth = outcome_chances(self.rows, split.fit, self.rules.missing)
            rows = with_drawn_outcomes(rows, gate.truth[split.fit])
        training = Training(
            rows=current_scores(context, rows),
            limits=gate.limits,
            selection_rate=self.rules.selection_rate or float(gate.current[split.seen].mean()),
            missing=self.rules.missing,
            estimator=estimator,
        )
        groups = [gate.pairs.groups[low] for low in gate.pairs.low[gate.breached]]
        alone = {name for group in groups for name in group.by if len(group.by) == 1}
        in_breach = tuple(name for name in self.rows.groups.columns if name in alone)
        specs = candidate_specs(
            context.methods, in_breach if len(alone) < self.rows.groups.shape[1] else None
        )
        if any(MITIGATIONS[name].refits for name in context.methods):
            specs.append(CandidateSpec(UNMITIGATED, 0))
        done = list(executor(Fitter(training, self.rows.take(split.choose), context.base), specs))
        fitted = [one for one in done if isinstance(one, Fitted)]
        made = {one.spec.method for one in fitted} | {UNMITIGATED}
        failed = {
            spec.method: why
            for spec, why in zip(specs, done, strict=True)
            if spec.method not in made
        }
        failures = [
            f'The remedy "{method}" could not be fitted: {why}.' for method, why in failed.items()
        ]
        return fitted, [*context.obstacles, *failures]

    def _only_overrides(self) -> bool:
        """Whether the final decisions are outside the tolerance while the model's are within."""
        gate, seen = self.gate, self.split.seen
        outside = gate.outside(gate.z_scores(seen, self.rows.selected[seen]))
        return len(outside) > 0 and not len(gate.breached) and gate.baseline[:, outside].min() > 0

    def _later_objection(self, policy: Policy) -> str | None:
        """Rows that still await outcomes are the newest, and already show selection rates."""
        gate, pending = self.gate, self.split.pending
        later = self.rows.take(pending)
        if len(later) and len(gate.outside(gate.z_scores(pending, apply(policy, later).selected))):
            return "it is outside the tolerance on the newest rows, whose outcomes are pending"
        return None

    def _individual_objection(self, part: slice, selected: Bools) -> str | None:
        if (limit := self.rules.tolerance.individual_fairness) is None:
            return None
        check = individual_fairness(replace(self.rows.take(part), selected=selected), limit)
        if check.figure is None or check.figure.value >= limit:
            return None
        share = check.figure.value
        return f"similar people get similar decisions {share:.1%} of the time, not {limit:.1%}"

    def _contender(self, fitted: Fitted) -> Contender:
        objection = self._individual_objection(self.split.choose, fitted.decided.selected)
        return evaluate(self.gate, fitted, objection)

    def _unchosen(self, contenders: list[Contender], failures: list[str]) -> Repair:
        gate, most = self.gate, self.rules.max_rows
        hopeful = [contender for contender in contenders if not contender.trial.objection]
        for more in (round(self.split.rows * share) for share in (0.1, 0.25)) if hopeful else ():
            split = self.split.grown(more, most)
            best = max(hopeful, key=lambda contender: gate.chance(contender.trial, split))
            if gate.chance(best.trial, split) >= WORTH_TESTING:
                return self._wait(more, f"to confirm that a repair meets {best.trial.weakest}")
        if hopeful and self.split.rows < most:
            # The margin is too uncertain to estimate the rows needed. Retrying costs no test.
            weakest = max(hopeful, key=lambda contender: contender.chance).trial.weakest
            return self._wait(
                self.split.rows // 4,
                f"to look again, since the best repair lies close to {weakest}. That may stay "
                "so; more remedies, such as reductions, may find one sooner",
            )
        closest: dict[str, Contender] = {}
        for contender in sorted(contenders, key=lambda e: -e.trial.surplus.min()):
            closest.setdefault(contender.point.method, contender)
        reasons = [
            f'The remedy "{method}" came closest at strength {contender.point.strength:g}, but '
            f"{contender.trial.objection or contender.trial.weakest + ' could not be confirmed'}."
            for method, contender in closest.items()
        ]
        advice = ["Fix the cause in the data, or list more remedies."] if reasons else []
        advice += [ACCEPTED_ONLY] * self.context.accepted_only
        return self._end(
            RepairVerdict.NO_SAFE_REPAIR, *reasons, *failures, *advice, more=self._much_more()
        )

    def _much_more(self) -> int:
        return max(FEWEST_ROWS, self.split.rows // 2)

    def _wait(self, more: int, purpose: str, *, tested: bool = False) -> Repair:
        held, kind = self.split.rows, "" if self.rows.outcome is None else " with matured outcomes"
        reason = (
            f"So far the repair has {held:,} decisions{kind} to work from. "
            f"It needs about {held + more:,} ({more:,} more) {purpose}."
        )
        return self._end(RepairVerdict.WAITING, reason, more=more, tested=tested)

    def _end(
        self, verdict: RepairVerdict, *reasons: str, more: int | None = None, tested: bool = False
    ) -> Repair:
        usable = self.split.rows
        attempt = Attempt(
            verdict=verdict,
            reasons=reasons,
            rows=usable,
            until=self.rows.day[usable - 1].item() if usable else None,
            rows_needed=more,
            tested=tested,
            inputs=self.inputs,
        )
        return Repair(attempt=attempt)


def _digest(context: TrainingContext, rules: Rules, estimator: Any) -> str:
    rows = context.rows
    known = None if rows.outcome is None else np.bincount(rows.outcome + 1).tolist()
    facts = (len(rows), rows.day[-1:], rows.selected.sum(), known, list(rows.features), estimator)
    described = repr((replace(rules, matured_until=None), list(rows.groups), facts))
    return hashlib.sha256(described.encode()).hexdigest()[:16]


_ONE_GROUP = "No attribute has two groups of 2% or more of the rows, so no repair can be confirmed."
_ALL_ALIKE = "Everyone now gets the same decision; set selection_rate to say how many to select."
_OVERRIDES = (
    "The model's recommendations are within tolerance, and the gap comes from people overriding "
    "them. A new model would not change that; review the overrides."
)
_TOO_FINE = (
    "Even {:,} rows could not confirm this tolerance, since a group or its rate is too small; "
    "widen the tolerance, or merge the smallest groups."
)
