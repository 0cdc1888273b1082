"""The test that a policy must pass on untouched rows, and the forecast of whether it will.

Every claim of fairness is tested one-sided at the attempt's level and all must hold, so a policy
that breaks any of them passes with at most that chance (an intersection-union test). Test k gets
`1 / (k * (k + 1))` of the error rate, and these shares add up to 1. Accuracy must clear its limit
by one standard error: waiting to be surer of it would prolong a known breach.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from ..data import UNKNOWN, Bools, Decisions, Floats, Ints
from ..metrics.confusion import METRICS, ConfusionCounts
from ..metrics.limits import Limit, limits_of
from ..metrics.results import SMALL_CELL, Estimate, Group
from .pairs import SMALL_SHARE, GroupPairs
from .proposal import Rules
from .split import Split

MAJOR_SHARE = 0.1
WORTH_TESTING = 0.7
"""The lowest chance of passing at which a test is run, since each uses up error budget."""
HEADROOM = 0.25
"""The share of the way from a limit to parity that keeps a policy clear of the next alarm."""
_EXPECTED_MARGIN = 0.85
"""The margin that a good policy achieves, as a share of the margin at exact parity."""
_RATE_DRIFT = 0.1
_ALPHA = 0.05


@dataclass(frozen=True)
class Trial:
    """One policy's results on one part of the rows."""

    objection: str | None
    """A fault that is already significant, and so rules the policy out."""
    margins: Floats
    """By how much each claim holds."""
    errors: Floats
    critical_values: Floats
    """By how many standard errors each must hold."""
    claims: list[str]
    has_headroom: bool

    @property
    def surplus(self) -> Floats:
        return self.margins / self.errors - self.critical_values

    @property
    def passed(self) -> bool:
        return not self.objection and bool((self.surplus >= 0).all())

    @property
    def weakest(self) -> str:
        return self.claims[int(self.surplus.argmin())]


class Gate:
    """Tests policies against the tolerance and against the current policy, on the same rows."""

    def __init__(
        self,
        rows: Decisions,
        pairs: GroupPairs,
        rules: Rules,
        split: Split,
        *,
        tests_before: int = 0,
        alarmed: Collection[Group] = (),
    ) -> None:
        self.pairs, self.rules, self.split = pairs, rules, split
        self.current = rows.before_overrides
        self.limits = limits_of(rules.tolerance)
        self.level = rules.error_rate / ((tests_before + 1) * (tests_before + 2))
        self._critical = -float(ndtri(self.level))
        outcome = np.full(len(rows), UNKNOWN) if rows.outcome is None else rows.outcome
        self.truth: Floats = np.where(outcome == UNKNOWN, np.nan, outcome)
        """Each row's outcome, or its chance where that is estimated; NaN where unknown."""
        # In standard errors, with Bonferroni's correction for the number of comparisons.
        self._significant = -float(ndtri(_ALPHA / max(1, len(self.limits) * len(pairs.low))))
        self.baseline = self.z_scores(split.seen, self.current[split.seen])
        """The current policy's `z_scores` on the rows before the test part."""
        self.breached = self.outside(self.baseline)
        required = self._required_groups(alarmed)
        self.required: Bools = required[pairs.low] & required[pairs.high]
        """The pairs that must be shown to be within tolerance; others must not be shown outside."""

    @cached_property
    def headline(self) -> list[Limit]:
        """The limits of the definition that the current policy is furthest from meeting."""
        worst = self.limits[self.baseline.min(axis=1).argmin()]
        return [limit for limit in self.limits if limit.definition is worst.definition]

    def z_scores(self, part: slice, selected: Bools) -> Floats:
        """Margins in standard errors, with shape (limits, pairs)."""
        counts = self.pairs.count(part, selected)
        return np.array([np.divide(*self.pairs.margins(limit, counts)) for limit in self.limits])

    def outside(self, z_scores: Floats) -> Ints:
        """For each group that is significantly outside a limit, the pair that shows it best."""
        z = z_scores.min(axis=0)
        found = np.flatnonzero(z < -self._significant)
        found = found[np.argsort(z[found], kind="stable")]
        return found[np.sort(np.unique(self.pairs.low[found], return_index=True)[1])]

    def headline_figure(self, part: slice, selected: Bools) -> Estimate | None:
        """The worst figure by the headline definition, among the required pairs."""
        return self.pairs.worst(self.headline, self.pairs.count(part, selected), self.required)

    def trial(self, part: slice, selected: Bools, drawn: int, intended: float) -> Trial:
        """`drawn` rows were decided by lot, and the share `intended` was meant to be selected."""
        margins, errors, claims, headroom = [], [], [], True
        objection = _degenerate(selected, drawn, intended)
        counts, flipped = self.pairs.count(part, selected), selected != self.current[part]
        flips = self.pairs.count(part, selected, flipped)
        for limit in self.limits:
            margin, error = self.pairs.margins(limit, counts)
            spare = self.pairs.margins(limit.tightened(HEADROOM), counts)[0]
            headroom &= bool((spare[self.required] >= 0).all())
            if (z := margin / error).min() < -self._significant:
                objection = objection or f"{self._claim(limit, int(z.argmin()))} is not met"
            if len(worse := np.flatnonzero(self._worse(limit, counts, flips) & (spare < 0))):
                objection = objection or f"it gets worse on {self._claim(limit, int(worse[0]))}"
            margins += margin[self.required].tolist()
            errors += error[self.required].tolist()
            claims += [self._claim(limit, int(pair)) for pair in np.flatnonzero(self.required)]
        critical_values = [self._critical] * len(margins)
        if change := self.accuracy_change(part, selected):
            critical_values.append(1.0)
            margins.append(change[0] + self.rules.max_accuracy_loss)
            errors.append(change[1])
            claims.append(f"the limit of {self.rules.max_accuracy_loss:g} on lost accuracy")
            if margins[-1] < float(ndtri(_ALPHA)) * errors[-1]:
                objection = objection or f"accuracy falls by {-change[0]:.3f}, past its limit"
        return Trial(
            objection,
            np.array(margins),
            np.array(errors),
            np.array(critical_values),
            claims,
            headroom,
        )

    def chance(self, trial: Trial, split: Split) -> float:
        """From a trial on the choose part, the chance of passing a test of the split's size."""
        variances = trial.errors**2 * self.split.choose_rows
        return _chance(trial.margins, variances, trial.critical_values, split)

    def rows_needed(self) -> int | None:
        """How many more rows even a near-perfect policy needs; None where none would be enough."""
        everything, margins, variances = slice(0, self.split.rows), [], []
        counts = self.pairs.count(everything, self.current[everything])
        for limit in self.limits:
            hits, n = METRICS[limit.metric](counts)
            rate = (hits.sum() + 1) / (n.sum() + 2)
            if limit.metric == "selection_rate":
                rate = self.rules.selection_rate or rate
            variance = rate * (1 - rate) * self.split.rows / np.maximum(n, 1)
            error = self.pairs.standard_error(limit, variance)[self.required]
            margins.append(_EXPECTED_MARGIN * limit.margin(np.array(rate), np.array(rate)))
            variances.append(error.max() ** 2)
        steps = np.geomspace(100, self.rules.max_rows, 100).round(-2).astype(int).tolist()
        for more in [0, *steps]:
            split = self.split.grown(more, self.rules.max_rows)
            chance = _chance(np.array(margins), np.array(variances), self._critical, split)
            if chance >= WORTH_TESTING:
                # Ask for 5% extra, since the next attempt estimates the need again.
                return more and round(more + split.rows // 20, -2)
        return None

    def accuracy(self, part: slice, selected: Bools) -> float | None:
        right = np.where(selected, self.truth[part], 1 - self.truth[part])
        return float(np.nanmean(right)) if np.isfinite(right).sum() >= SMALL_CELL else None

    def accuracy_change(self, part: slice, selected: Bools) -> tuple[float, float] | None:
        """The gain over the current policy and its standard error, from the same rows."""
        gain = (selected.astype(float) - self.current[part]) * (2 * self.truth[part] - 1)
        gain = gain[np.isfinite(gain)]
        if len(gain) < SMALL_CELL:
            return None
        return float(gain.mean()), float(np.sqrt((gain.var() + 1 / len(gain)) / len(gain)))

    def _required_groups(self, alarmed: Collection[Group]) -> Bools:
        """The groups in breach, their references, and the major groups of the same attributes.

        Where a whole group is in breach, its intersections and segments are not required one by
        one: that would take many times the rows, while the breach goes on.
        """
        pairs, z = self.pairs, self.baseline.min(axis=0)
        groups, grouping = pairs.groups, pairs.grouping
        # An alarm also names its reference, so only the alarmed groups that are behind count.
        named = [at for at in np.unique(pairs.low[z < 0]) if groups[at] in alarmed]
        flagged = sorted({*pairs.low[self.breached], *named})
        wholes = [groups[at].by.items() for at in flagged if groups[at].segment is None]
        main = np.array([pairs.groupings[at].is_main for at in grouping], dtype=bool)
        concerned = np.isin(grouping, grouping[flagged]) if flagged else main
        required = main & concerned & (pairs.share >= MAJOR_SHARE)
        for at in flagged:
            by, segment = groups[at].by.items(), groups[at].segment
            if not any(whole < by or (segment and whole == by) for whole in wholes):
                required[[at, pairs.high[np.where(pairs.low == at, z, np.inf).argmin()]]] = True
        required &= pairs.share >= SMALL_SHARE
        for least in (MAJOR_SHARE, SMALL_SHARE):
            if not (required[pairs.low] & required[pairs.high]).any():
                required |= main & (pairs.share >= least)
        return required

    def _worse(self, limit: Limit, counts: ConfusionCounts, flips: ConfusionCounts) -> Bools:
        """The pairs that are not required, have a significant gap, and see it widen significantly.

        `flips` counts only the rows whose decision differs from the current policy's.
        """
        pairs, metric = self.pairs, METRICS[limit.metric]
        n, (gained, flipped) = np.maximum(metric(counts)[1], 1), metric(flips)
        change = (2 * gained - flipped) / n
        error = pairs.standard_error(limit, ((flipped + 1) / n - change**2) / n)
        fall = limit.slope * change[pairs.high] - change[pairs.low]
        behind = np.divide(*pairs.margins(limit.tightened(1), counts)) < -self._significant
        return (fall > self._significant * error) & behind & ~self.required

    def _claim(self, limit: Limit, pair: int) -> str:
        pairs = self.pairs
        low, high = pairs.groups[pairs.low[pair]].label, pairs.groups[pairs.high[pair]].label
        return f"the {limit.definition.words} limit of {limit.value:g} for {low} against {high}"


def _chance(
    margins: Floats, variances: Floats, critical_values: Floats | float, split: Split
) -> float:
    """`variances` are those of a single row. The margins are themselves uncertain."""
    if not split.test_rows or not split.choose_rows:
        return 0.0
    test = variances / split.test_rows
    spread = np.sqrt(test + variances / split.choose_rows)
    # Use only the two weakest claims. Their estimates are pessimistic, which offsets the rest.
    return float(np.sort(ndtr((margins - critical_values * np.sqrt(test)) / spread))[:2].prod())


def _degenerate(selected: Bools, drawn: int, intended: float) -> str | None:
    """Closing a gap by deciding nothing, or by selecting fewer of everyone, is no repair."""
    rate, n = float(selected.mean()), len(selected)
    if rate in (0, 1):
        return "it gives everyone the same decision"
    if drawn > n / 2:
        return "it decides most cases by lot"
    allowed = _RATE_DRIFT * min(intended, 1 - intended) + 4 * np.sqrt(intended * (1 - intended) / n)
    if abs(rate - intended) > allowed:
        return f"it selects {rate:.1%} of people rather than {intended:.1%}"
    return None
