"""Where one comparison's gap is shown to have changed, by binary segmentation.

An alarm comes on an unlucky run of days even where the gap was always there, so the days that
best fit a breach are no proof of a change. This asks whether the gap before differs from the gap
after.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..data import Bools, Floats, Ints
from ..metrics.intervals import Z95
from ..metrics.limits import Limit
from ..metrics.trials import Trials

_SHOWN = 3.7
"""Standard errors. It allows for the search over all days, and for looking only after an alarm."""
_RANGE = 7.35
"""A change's 95% range holds the rounds whose squared statistic is this near (Siegmund 1988)."""


def weekday(days: Ints) -> Ints:
    """From days since 1970, with Monday as 0."""
    return (days + 3) % 7


class ChangePoint(NamedTuple):
    """The first round after a change, and its range."""

    at: int
    earliest: int
    latest: int
    z: float


@dataclass(frozen=True)
class Comparison:
    """A group against its reference, round by round. A stretch of rounds is `start:end`."""

    limit: Limit
    own: Trials
    other: Trials
    dispersion: Floats

    def onset(self, start: int, raised: int, *, was_within: bool) -> ChangePoint | None:
        """The change that began the breach; None where the gap may date from `start`."""
        end = raised + 1
        changes = self._changes(start, end)
        if not changes and (was_within or self.excess(start, end) <= 0):
            return self._best(start, end)
        # A gap that was already outside did not begin when it widened.
        while changes:
            last = changes.pop()
            if self.excess(changes[-1].at if changes else start, last.at) < Z95:
                return last
        return None

    def closing(self, onset: int, raised: int, end: int, *, recovered: bool) -> int | None:
        """The round from which the gap is shown to be smaller, and has been inside the limit."""
        cuts = [change.at for change in self._changes(onset, end) if change.at > raised]
        found = None
        for start, stop in reversed(list(pairwise([*cuts, end]))):
            if self.excess(start, stop) > 0:
                break
            found = start
        # With the whole stretch inside the limit, the harm would otherwise fade to nothing.
        if found is None and (recovered or self.excess(onset, end) <= 0) and end > raised + 1:
            short = -self.limit.margin(self.own.rate, self.other.rate) * self.own.n
            return raised + 1 + int(short[raised : end - 1].cumsum().argmax())
        return found

    def relapses(self, onset: int, raised: int) -> Bools:
        """The alarm's round, and those that are by themselves clearly half as bad as the breach."""
        rounds = np.arange(len(self.dispersion))
        alone = replace(self, dispersion=np.ones(len(rounds)))
        margin, error = alone._margin(rounds, rounds + 1)
        breach, _ = alone._margin(np.array(onset), np.array(raised + 1))
        return (margin > np.maximum(breach / 2, 2.5 * error)) | (rounds == raised)

    def weekdays(self, onset: int, days: Ints) -> list[int]:
        """The days of the week that are outside the limit, where the others are inside it."""
        since, day = np.arange(len(days)) >= onset, weekday(days)
        if days[-1] - days[onset] < 13:
            return []

        # The pattern is itself the dispersion, so that is left out.
        alone, rounds = replace(self, dispersion=np.ones(len(days))), np.arange(len(days))

        def excess(chosen: Bools) -> Floats:
            own, other = (side.map(lambda x: chosen @ x) for side in (self.own, self.other))
            return np.divide(*self._excess_of(own, other))

        outside = np.flatnonzero(excess(since & (day == np.arange(7)[:, None])) > Z95).tolist()
        chosen = since & np.isin(day, outside)
        each_time = alone._margin(rounds, rounds + 1)[0][chosen][-28:] > 0
        regular = (
            len(each_time) > len(outside) and (since & ~chosen).any() and each_time.mean() >= 0.9
        )
        return outside if regular and excess(since & ~chosen) < -_SHOWN else []

    def settled(self, onset: int, starts: Ints) -> Bools:
        """For each round, whether the rounds since `starts` are a standard error inside the limit
        and clearly better than those from the onset until then."""
        ends = np.arange(len(starts)) + 1
        late, late_error = self._margin(starts, ends)
        early, early_error = self._margin(np.minimum(onset, starts), starts)
        return (late < -late_error) & (early - late > _SHOWN * np.hypot(late_error, early_error))

    def excess(self, start: int, end: int) -> float:
        """How many standard errors the stretch lies outside the limit."""
        margin, error = self._margin(np.array(start), np.array(end))
        return float(margin / error)

    def _margin(self, start: np.ndarray, end: np.ndarray) -> tuple[Floats, Floats]:
        def total(values: Floats) -> Floats:
            sums = np.append(0, values.cumsum())
            return sums[end] - sums[start]

        own, other = self.own.map(total), self.other.map(total)
        dispersion = total(self.dispersion * self.own.n) / np.maximum(own.n, 1)
        margin, error = self._excess_of(own, other)
        return margin, error * np.sqrt(dispersion.clip(1))

    def _excess_of(self, own: Trials, other: Trials) -> tuple[Floats, Floats]:
        variance = own.variance + self.limit.slope**2 * other.variance
        return -self.limit.margin(own.rate, other.rate), np.sqrt(variance)

    def _changes(self, start: int, end: int) -> list[ChangePoint]:
        best = self._best(start, end)
        if best is None or best.z < _SHOWN:
            return []
        return [*self._changes(start, best.at), best, *self._changes(best.at, end)]

    def _best(self, start: int, end: int) -> ChangePoint | None:
        """The score test for one change in the stretch."""
        own, other = self.own[start:end], self.other[start:end]
        p, q = own.map(np.sum), other.map(np.sum)
        slope = p.rate / q.rate if self.limit.relative else 1.0
        own_n, other_n = np.maximum(own.n, 1e-3), np.maximum(other.n, 1e-3)
        variance = p.spread / own_n + slope**2 * q.spread / other_n
        weight = (own.n > 0) * (other.n > 0) / variance / self.dispersion[start:end]
        if np.count_nonzero(weight) < 2:
            return None
        gap = slope * other.hits / other_n - own.hits / own_n
        score = (weight * (gap - np.average(gap, weights=weight))).cumsum()[:-1]
        before = weight.cumsum()[:-1]
        squared = score**2 / np.maximum(before * (1 - before / weight.sum()), 1e-9)
        near = start + 1 + np.flatnonzero(squared >= squared.max() - _RANGE)
        at = start + 1 + int(squared.argmax())
        return ChangePoint(at, int(near[0]), int(near[-1]), float(np.sqrt(squared.max())))
