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

from ..data import Bools, Floats, Ints
from ..metrics.limits import Limit, limits_of
from ..metrics.results import SMALL_CELL, Group
from .comparisons import SMALL_SHARE, Comparisons
from .proposal import Rules
from .split import Split

MAJOR_SHARE = 0.1
WORTH_TESTING = 0.7
"""The least chance of passing at which a test is spent."""
HEADROOM = 0.25
"""The share of the way from a limit to parity that keeps a policy clear of the next alarm."""
_HOPED_FOR = 0.85
_RATE_DRIFT = 0.1
_DOUBT = 0.05


@dataclass(frozen=True)
class Trial:
    """What one part shows about one policy."""

    objection: str | None
    """A fault that is already plain."""
    margins: Floats
    """By how much each claim holds."""
    errors: Floats
    bars: Floats
    """By how many standard errors each must hold."""
    claims: list[str]
    has_headroom: bool

    @property
    def surplus(self) -> Floats:
        return self.margins / self.errors - self.bars

    @property
    def passed(self) -> bool:
        return not self.objection and bool((self.surplus >= 0).all())

    @property
    def weakest(self) -> str:
        return self.claims[int(self.surplus.argmin())]


class Gate:
    """Holds policies against the tolerance and against the current policy, on the same rows."""

    def __init__(
        self,
        comparisons: Comparisons,
        current: Bools,
        rules: Rules,
        split: Split,
        *,
        tests_before: int = 0,
        alarmed: Collection[Group] = (),
    ) -> None:
        self.comparisons, self.current, self.rules, self.split = comparisons, current, rules, split
        self.limits = limits_of(rules.tolerance)
        self.level = rules.error_rate / ((tests_before + 1) * (tests_before + 2))
        self._bar = -float(ndtri(self.level))
        self.truth: Floats = np.where(comparisons.outcome < 0, np.nan, comparisons.outcome)
        """Each row's outcome, or its chance where that is estimated; NaN where unknown."""
        # A fault is called plain only beyond the noise of so many comparisons.
        self._plain = -float(ndtri(_DOUBT / max(1, len(self.limits) * len(comparisons.low))))
        self.breached = self.outside(split.seen, current[split.seen])
        held = self._held(alarmed)
        self.proved: Bools = held[comparisons.low] & held[comparisons.high]
        """The pairs that must be shown to be within tolerance; others must not be shown outside."""

    @cached_property
    def headline(self) -> list[Limit]:
        """The limits of the definition that the current policy is furthest from meeting."""
        seen = self.split.seen
        worst = self._evidence(seen, self.current[seen]).min(axis=1).argmin()
        return [limit for limit in self.limits if limit.definition is self.limits[worst].definition]

    def outside(self, part: slice, selected: Bools) -> Ints:
        """For each group that is plainly outside a limit, the pair that shows it best."""
        evidence = self._evidence(part, selected).min(axis=0)
        plain = np.flatnonzero(evidence < -self._plain)
        plain = plain[np.argsort(evidence[plain], kind="stable")]
        return plain[np.sort(np.unique(self.comparisons.low[plain], return_index=True)[1])]

    def trial(self, part: slice, selected: Bools, drawn: int, intended: float) -> Trial:
        """`drawn` rows were decided by lot, and the share `intended` was meant to be selected."""
        margins, errors, claims, roomy = [], [], [], True
        objection = _degenerate(selected, drawn, intended)
        for limit in self.limits:
            margin, error = self.comparisons.margins(limit, part, selected)
            spare = self.comparisons.margins(limit.tightened(HEADROOM), part, selected)[0]
            roomy &= bool((spare[self.proved] >= 0).all())
            if (evidence := margin / error).min() < -self._plain:
                objection = objection or f"{self._claim(limit, int(evidence.argmin()))} is not met"
            if len(worse := np.flatnonzero(self._worse(limit, part, selected) & (spare < 0))):
                objection = objection or f"it gets worse on {self._claim(limit, int(worse[0]))}"
            margins += margin[self.proved].tolist()
            errors += error[self.proved].tolist()
            claims += [self._claim(limit, int(pair)) for pair in np.flatnonzero(self.proved)]
        bars = [self._bar] * len(margins)
        if change := self.accuracy_change(part, selected):
            bars.append(1.0)
            margins.append(change[0] + self.rules.max_accuracy_loss)
            errors.append(change[1])
            claims.append(f"the limit of {self.rules.max_accuracy_loss:g} on lost accuracy")
            if margins[-1] < float(ndtri(_DOUBT)) * errors[-1]:
                objection = objection or f"accuracy falls by {-change[0]:.3f}, past its limit"
        return Trial(objection, np.array(margins), np.array(errors), np.array(bars), claims, roomy)

    def chance(self, trial: Trial, split: Split) -> float:
        """From a trial on the choose part, the chance of passing a test of the split's size."""
        return _chance(trial.margins, trial.errors**2 * self.split.choose_rows, trial.bars, split)

    def rows_needed(self) -> int | None:
        """How many more rows even a near-perfect policy needs; None where none would be enough."""
        everything, margins, variances = slice(0, self.split.rows), [], []
        for limit in self.limits:
            hits, n = self.comparisons.counts(limit.metric, everything, self.current[everything])
            rate = (hits.sum() + 1) / (n.sum() + 2)
            if limit.metric == "selection_rate":
                rate = self.rules.selection_rate or rate
            variance = rate * (1 - rate) * self.split.rows / np.maximum(n, 1)
            error = self.comparisons.pair_error(limit, variance)[self.proved]
            margins.append(_HOPED_FOR * limit.margin(np.array(rate), np.array(rate)))
            variances.append(error.max() ** 2)
        for more in [
            0,
            *np.geomspace(100, self.rules.max_rows, 100).round(-2).astype(int).tolist(),
        ]:
            split = self.split.grown(more, self.rules.max_rows)
            if _chance(np.array(margins), np.array(variances), self._bar, split) >= WORTH_TESTING:
                # A little over, since the next look estimates the need afresh.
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

    def _evidence(self, part: slice, selected: Bools) -> Floats:
        """Margins in standard errors, shape (limits, pairs)."""
        return np.array(
            [np.divide(*self.comparisons.margins(x, part, selected)) for x in self.limits]
        )

    def _held(self, alarmed: Collection[Group]) -> Bools:
        """The groups in breach, their references, and the major groups of the same attributes.

        Where a whole group is in breach, its parts are not held one by one: that would take many
        times the rows, while the breach goes on.
        """
        c, seen = self.comparisons, self.split.seen
        evidence = self._evidence(seen, self.current[seen]).min(axis=0)
        # An alarm names its reference too, which is ahead and so no reason to hold its grouping.
        named = [at for at in np.unique(c.low[evidence < 0]) if c.groups[at] in alarmed]
        flagged = sorted({*c.low[self.breached], *named})
        wholes = [c.groups[at].by.items() for at in flagged if c.groups[at].segment is None]
        overall = np.array([c.groupings[grouping].is_main for grouping in c.grouping], dtype=bool)
        concerned = np.isin(c.grouping, c.grouping[flagged]) if flagged else overall
        held = overall & concerned & (c.share >= MAJOR_SHARE)
        for at in flagged:
            by, segment = c.groups[at].by.items(), c.groups[at].segment
            if not any(whole < by or (segment and whole == by) for whole in wholes):
                held[[at, c.high[np.where(c.low == at, evidence, np.inf).argmin()]]] = True
        held &= c.share >= SMALL_SHARE
        for least in (MAJOR_SHARE, SMALL_SHARE):
            if not (held[c.low] & held[c.high]).any():
                held |= overall & (c.share >= least)
        return held

    def _worse(self, limit: Limit, part: slice, selected: Bools) -> Bools:
        """The pairs, among those not to be proved, whose gap plainly widens and is plainly real."""
        c, change = self.comparisons, selected.astype(float) - self.current[part]
        net, n = c.counts(limit.metric, part, change)
        flips, n = c.counts(limit.metric, part, np.abs(change))[0], np.maximum(n, 1)
        error = c.pair_error(limit, ((flips + 1) / n - (net / n) ** 2) / n)
        fall = limit.slope * (net / n)[c.high] - (net / n)[c.low]
        behind = np.divide(*c.margins(limit.tightened(1), part, selected)) < -self._plain
        return (fall > self._plain * error) & behind & ~self.proved

    def _claim(self, limit: Limit, pair: int) -> str:
        c = self.comparisons
        low, high = c.groups[c.low[pair]].label, c.groups[c.high[pair]].label
        return f"the {limit.definition.words} limit of {limit.value:g} for {low} against {high}"


def _chance(margins: Floats, variances: Floats, bars: Floats | float, split: Split) -> float:
    """`variances` are those of a single row. The margins are themselves uncertain."""
    if not split.test_rows or not split.choose_rows:
        return 0.0
    test = variances / split.test_rows
    spread = np.sqrt(test + variances / split.choose_rows)
    # The weakest of many claims look worse than they are, which makes up for leaving out the rest.
    return float(np.sort(ndtr((margins - bars * np.sqrt(test)) / spread))[:2].prod())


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
