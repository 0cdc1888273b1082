"""Evidence against a claim, round by round: an e-detector (Shin, Ramdas and Rinaldo 2024).

A round's e-value multiplies `1 + bet * slope * (d - m) / n` over the reference's decisions `d`
and `1 - bet * (d - (slope * m - offset)) / n` over the group's. Since `1 + x <= exp(x)`, its mean
is at most `exp(bet * (slope * p_reference - offset - p_group))`, and so at most 1 under the claim,
whatever the rates and whatever `m`. Each round stakes a little of the error budget on a new
product of e-values; by Ville's inequality, the stakes' total worth reaches `1 / alpha` with a
chance of at most `alpha` times what was staked. Bets, stakes and `m` may use earlier decisions
and the round's group sizes, and nothing else.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..data import Bools, Floats, Ints
from ..metrics.confusion import METRICS, NEEDS_BOTH_SIDES, ConfusionCounts
from ..metrics.intervals import divide
from ..metrics.limits import Limit
from ..metrics.rates import GroupCounts, may_be_reference

_ROUND = 20
"""Quiet days are pooled until they hold this many decisions."""
_MEMORY = 60
"""How many past rounds set the bets and the stakes."""
_BETS = np.geomspace(0.2, 4, 6)[:, None]
"""In units of one over a typical round's standard error; each suits a breach of that size."""
_BOLDEST = 6
_MOST_AT_RISK = 0.9
"""The largest share of the stake that one decision can lose."""
_HEAD_START = 0.05
"""The first day's share of a year's budget, since many policies are unfair from the start."""
_FIRST_RATES = np.array([0.01, 0.04, 0.15, 0.5, 0.85, 0.96])
_FIRST_PRIOR = np.array([0.05, 0.1, 0.15, 0.5, 0.15, 0.05])


def daily_budget(days: Ints) -> Floats:
    """The share of a year's error budget that each day with data may stake."""
    budget = np.minimum(np.diff(days, prepend=days[:1]) * (1 - _HEAD_START) / 365, _HEAD_START)
    budget[:1] = _HEAD_START
    return budget


def log_worth(stakes: Floats, log_e: Floats, floor: float = -np.inf) -> Floats:
    """`M = (M + stake) * e` for each bet, averaged over the bets, in logarithms.

    `stakes` has shape (..., rounds) and `log_e` (..., bets, rounds). A comparison that
    never reaches `floor` may be given as -inf.
    """
    total = log_e.cumsum(axis=-1)
    log_stakes = np.log(np.maximum(stakes, 1e-300) / len(_BETS))[..., None, :]
    terms = log_stakes - total + log_e
    # A sum is at most its largest term times their number, and that is far quicker to find.
    largest = (total + np.maximum.accumulate(terms, axis=-1)).max(axis=(-2, -1), initial=-np.inf)
    near = largest + np.log(max(len(_BETS) * terms.shape[-1], 1)) >= floor
    worth = total[near] + np.logaddexp.accumulate(terms[near], axis=-1)
    best = worth.max(axis=-2, keepdims=True)
    found = np.full(total[..., 0, :].shape, -np.inf)
    found[near] = best[:, 0] + np.log(np.exp(np.maximum(worth - best, -50)).sum(axis=-2))
    return found


def change_point(log_e: Floats) -> int:
    """The round from which the evidence of one comparison, up to its last round, is strongest."""
    since = log_e[:, ::-1].cumsum(axis=-1)
    return log_e.shape[-1] - 1 - int(np.logaddexp.reduce(since, axis=0).argmax())


@dataclass(frozen=True)
class Rounds:
    """A grouping's first decisions for one limit. Arrays of groups have shape (groups, rounds)."""

    limit: Limit
    ends: Ints
    """Each round's last day, as a place among the days."""
    hits: Floats
    n: Floats
    past_hits: Floats
    past_n: Floats
    eligible: Bools
    """Whether the group may be a reference."""

    @classmethod
    def of(cls, limit: Limit, by_day: GroupCounts) -> Self:
        hits, n = METRICS[limit.metric](by_day.first)
        if limit.metric in NEEDS_BOTH_SIDES:
            usable = ~ConfusionCounts(_recent(by_day.every.table, axis=0)).selective_outcomes
            hits, n = hits * usable, n * usable
        ends = _round_ends(n)
        hits, n, sizes, rows = (_by_round(x.T, ends) for x in (hits, n, by_day.sizes, by_day.rows))
        eligible = may_be_reference(_recent(sizes).T, _recent(rows)).T
        return cls(limit, ends, hits, n, _recent(hits) - hits, _recent(n) - n, eligible)

    def pooled(self, daily: Floats) -> Floats:
        return _by_round(daily, self.ends)

    def pairs(self) -> Ints:
        """Rows of a group and a reference."""
        both = np.outer(self.n.any(axis=1), (self.eligible & (self.n > 0)).any(axis=1))
        np.fill_diagonal(both, False)
        return np.argwhere(both)

    def current(self, group: Ints, other: Ints) -> Bools:
        """Whether each comparison is still being made."""
        seen = [self.past_n[who] + self.n[who] > 0 for who in (group, other)]
        return seen[0] & seen[1] & self.eligible[other]

    def weights(self) -> tuple[Floats, Floats]:
        """Each group's weight in the stakes, and their products summed over all pairs.

        Weights grow with the square root of size, so tiny groups get some budget but not most.
        """
        weight = np.sqrt(self.past_n + self.n) * (self.n > 0)
        as_reference = weight * self.eligible
        return weight, (as_reference * (weight.sum(axis=0) - weight)).sum(axis=0)

    def stakes(self, group: Ints, other: Ints, weight: Floats, total: Floats) -> Floats:
        """Each comparison's share of its grouping's budget. The shares add up to at most 1."""
        share = weight[group] * weight[other] * self.eligible[other] / np.maximum(total, 1e-9)
        # Of a pair's two directions, lean toward the group that has lately been behind.
        hits, n = self.past_hits, self.past_n
        both = (hits[group] + hits[other] + 1) / (n[group] + n[other] + 2)
        spread = np.sqrt(both * (1 - both) * n[group] * n[other] * (n[group] + n[other]))
        behind = (hits[other] * n[group] - hits[group] * n[other]) / np.maximum(spread, 1e-9)
        return share * (1 + 0.8 * np.tanh(behind / 2) * self.eligible[group])

    def log_e(self, group: Ints, other: Ints, *, recovery: bool = False) -> Floats:
        """Log e-values with shape (pairs, bets, rounds); `recovery` bets on the opposite claim."""
        slope, offset = self.limit.slope, self.limit.offset
        active = (self.n[group] > 0) & (self.n[other] > 0) & (self.eligible[other] | recovery)
        own_n, other_n = np.maximum(self.n[group], 1), np.maximum(self.n[other], 1)
        theirs, penalty = self._centre(group, other)
        own = slope * theirs - offset

        precision = 1 / (slope**2 * theirs * (1 - theirs) / other_n + own * (1 - own) / own_n)
        typical = np.exp(_recent(np.log(precision) * active) / np.maximum(_recent(active), 1))
        own_risk, other_risk = (own, 1 - theirs) if recovery else (1 - own, theirs)
        safe = _MOST_AT_RISK * np.minimum(own_n / own_risk, other_n / slope / other_risk)
        most = np.minimum(safe, _BOLDEST * np.sqrt(precision)) * active
        bets = np.minimum(_BETS * (precision / np.sqrt(typical))[:, None], most[:, None])
        if recovery:
            bets = -bets

        log_e = np.zeros_like(bets) - (penalty * active)[:, None]
        for who, scale, m in ((other, slope / other_n, theirs), (group, -1 / own_n, own)):
            hits = self.hits[who]
            for times, d in ((hits, 1), (self.n[who] - hits, 0)):
                log_e += times[:, None] * np.log(1 + bets * (scale * (d - m))[:, None])
        return log_e

    def _centre(self, group: Ints, other: Ints) -> tuple[Floats, Floats]:
        """The reference's rate `m` that best fits the claim's boundary, and its log penalty."""
        slope, offset = self.limit.slope, self.limit.offset

        def fitted(hits: Floats, n: Floats) -> Floats:
            top = hits[other] + hits[group] + offset * n[group] + 0.5
            return divide(top, n[other] + slope * n[group] + 1)

        centre = fitted(self.past_hits, self.past_n)
        penalty = np.zeros_like(centre)
        # A round far larger than its history has no good estimate of `m`. It uses a mixture over
        # fixed rates, bounded from below by the term of the rate that fits best.
        size = self.n[group] + self.n[other]
        new = (size >= 50) & (size > 10 * (self.past_n[group] + self.past_n[other]))
        if new.any():
            between = (_FIRST_RATES[1:] + _FIRST_RATES[:-1]) / 2
            best = np.searchsorted(between, fitted(self.hits, self.n)[new])
            centre[new], penalty[new] = _FIRST_RATES[best], -np.log(_FIRST_PRIOR[best])
        room = 1e-3 * (1 - offset)
        return centre.clip(offset + room, 1 - room), penalty


def _recent(values: Floats | Bools, axis: int = -1) -> Floats:
    """The sum of each round and those within memory before it."""
    total = np.moveaxis(np.cumsum(values, axis=axis, dtype=float), axis, -1)
    total[..., _MEMORY:] -= total[..., :-_MEMORY].copy()
    return np.moveaxis(total, -1, axis)


def _by_round(daily: Floats, ends: Ints) -> Floats:
    return np.ascontiguousarray(np.diff(daily.cumsum(axis=-1)[..., ends], axis=-1, prepend=0))


def _round_ends(n: Floats) -> Ints:
    """A round ends once it has enough decisions, from two groups or else from seven days."""
    present = n > 0
    days = np.flatnonzero(present.any(axis=1))
    first = present.argmax(axis=1)
    last = present.shape[1] - 1 - present[:, ::-1].argmax(axis=1)
    ends, held, length, groups = [], 0, 0, set()
    for day, size, *some in np.stack(
        [days, n.sum(axis=1)[days], first[days], last[days]]
    ).T.tolist():
        held, length = held + size, length + 1
        groups.update(some)
        if held >= _ROUND and (len(groups) > 1 or length >= 7):
            ends.append(day)
            held, length, groups = 0, 0, set()
    return np.array(ends, dtype=np.int64)
