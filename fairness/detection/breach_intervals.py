"""Finds the intervals in which one group was shown to lie too far below one reference."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from math import ceil

import numpy as np
from numpy.typing import NDArray

from ..data import Bools, Floats, Ints
from ..groupings import Grouping
from ..metrics.limits import Limit
from ..metrics.rates import GroupCounts
from ..metrics.results import Group
from .evidence import Rounds, change_point, daily_budget, log_worth
from .results import Alarm

_CHUNK = 20_000
"""Comparisons times rounds worked on at once, so that the arrays stay in the cache."""


@dataclass(frozen=True)
class BreachInterval:
    """One comparison's time in breach."""

    alarm: Alarm
    recovered: date | None
    """About when the gap closed again."""
    rank: tuple[bool, float]
    """Among breaches that begin on the same day, the lowest rank leads the alarm."""


@dataclass(frozen=True, kw_only=True)
class Detector:
    """One limit on one grouping, over the days of a policy period."""

    limit: Limit
    grouping: Grouping
    by_day: GroupCounts
    days: NDArray[np.datetime64]
    share: Floats
    """The part of each day's error budget that is this detector's."""
    false_alarm_rate: float
    window_days: int
    missing_groups: tuple[Group | None, ...] = ()
    """The groups whose rows have stopped arriving with no explanation. None means all rows."""

    def run(self) -> tuple[list[BreachInterval], Floats]:
        """The breaches, and each day's strongest log evidence outside them. The alarm is at 0."""
        breaches: list[BreachInterval] = []
        if len(self.grouping.groups) < 2:
            return breaches, np.full(len(self.days), -np.inf)
        rounds = Rounds.of(self.limit, self.by_day)
        budget = daily_budget(self.days.astype(np.int64)) * self.false_alarm_rate
        grouping_budget, whole_budget = rounds.pooled(budget * self.share), rounds.pooled(budget)
        pairs, weights = rounds.pairs(), rounds.weights()
        strongest = np.full(len(rounds.ends), -np.inf)
        step = max(_CHUNK // max(len(rounds.ends), 1), 1)
        for start in range(0, len(pairs), step):
            chunk = pairs[start : start + step]
            stakes = rounds.stakes(chunk[:, 0], chunk[:, 1], *weights) * grouping_budget
            log_e = rounds.log_e(chunk[:, 0], chunk[:, 1])
            worth = log_worth(stakes, log_e, floor=np.log(self.false_alarm_rate / 365))
            for at in np.flatnonzero((worth >= 0).any(axis=1)):
                found = self._follow(
                    rounds, chunk[at], stakes[at], whole_budget, log_e[at], worth[at]
                )
                breaches += found
            worth[~rounds.current(chunk[:, 0], chunk[:, 1])] = -np.inf
            strongest = np.maximum(strongest, worth.max(axis=0))
        latest = np.searchsorted(rounds.ends, np.arange(len(self.days)), side="right")
        age = self.days - np.append(self.days[0], self.days[rounds.ends])[latest]
        fresh = age.astype(np.int64) <= self.window_days
        return breaches, np.where(fresh, np.append(-np.inf, strongest)[latest], -np.inf)

    def _follow(
        self,
        rounds: Rounds,
        pair: Ints,
        stakes: Floats,
        whole_budget: Floats,
        log_e: Floats,
        worth: Floats,
    ) -> Iterator[BreachInterval]:
        """Tests in turn for a breach and for recovery. Rewrites `worth` after each restart."""
        recovery_log_e = rounds.log_e(pair[:1], pair[1:], recovery=True)[0]
        starts = np.append(0, rounds.ends + 1)
        restart, was_within = 0, False
        while (raised := _first(worth >= 0, restart)) is not None:
            onset = starts[restart + change_point(log_e[:, restart : raised + 1])]
            after = raised + 1
            shown = _first(log_worth(whole_budget[after:], recovery_log_e[:, after:]) >= 0)
            cleared = recovered = gone = self._gone(pair, rounds.ends[raised])
            if shown is not None and (cleared is None or rounds.ends[after + shown] <= cleared):
                cleared = rounds.ends[after + shown]
                recovered = starts[
                    after + change_point(recovery_log_e[:, after : after + shown + 1])
                ]
            alarm = self._alarm(pair, onset, rounds.ends[raised], recovered, cleared, was_within)
            alarm = replace(alarm, departed=cleared is not None and cleared == gone)
            rank = not self.grouping.is_main, -float(worth[raised])
            yield BreachInterval(
                alarm, None if recovered is None else self.days[recovered].item(), rank
            )
            worth[raised:] = -np.inf
            if cleared is None:
                return
            restart = int(np.searchsorted(rounds.ends, cleared, side="right"))
            was_within = shown is not None
            worth[restart:] = log_worth(stakes[restart:], log_e[:, restart:])

    def _gone(self, pair: Ints, since: int) -> int | None:
        """The day by which either group had been absent for a window, if it never returned."""
        groups = [self.grouping.groups[one] for one in pair]
        if any(
            whole is None or g.is_part_of(whole) for whole in self.missing_groups for g in groups
        ):
            return None
        # A pause of the whole feed counts for a week at most.
        steps = np.diff(self.days[since:].astype(np.int64), prepend=self.days[since].astype(int))
        # Days with fewer than two groups do not count: the attribute may merely be missing.
        present = self.by_day.sizes[since:] > 0
        compared = present.sum(axis=1) > 1
        elapsed = (np.minimum(steps, 7) * compared).cumsum()
        last_seen = (present[:, pair] * elapsed[:, None]).max(axis=0).min()
        gone = _first(elapsed - last_seen > max(self.window_days, 30))
        return None if gone is None else since + gone

    def _alarm(
        self,
        pair: Ints,
        onset: int,
        raised: int,
        recovered: int | None,
        cleared: int | None,
        was_within: bool,
    ) -> Alarm:
        limit, second = self.limit, np.array([1])
        during, before = (
            self.by_day.pooled(days, pair.tolist())
            for days in (slice(onset, recovered), slice(onset))
        )
        gap, earlier = (
            t.gaps(limit.metric, second, relative=limit.relative) for t in (during, before)
        )
        hits, n = during.trials(limit.metric)
        their_rate = hits[1] / max(n[1], 1)
        group, reference = (self.grouping.groups[one] for one in pair)
        day = self.days[raised].item()
        return Alarm(
            key=f"{limit.definition}-{day}",
            date=day,
            definition=limit.definition,
            metric=limit.metric,
            limit=limit.value,
            group=group,
            reference=reference,
            onset=self.days[onset].item(),
            figure=limit.figure(gap).estimate((0, 0)),
            n=int(n[0]),
            reference_n=int(n[1]),
            short=_shortfall((limit.slope * their_rate - limit.offset) * n[0], hits[0]),
            short_of_parity=_shortfall(their_rate * n[0], hits[0]),
            was_within=was_within or bool(earlier.high[0, 0] <= limit.largest_gap),
            cleared=None if cleared is None else self.days[cleared].item(),
        )


def _first(flags: Bools, start: int = 0) -> int | None:
    found = np.flatnonzero(flags[start:])
    return start + int(found[0]) if len(found) else None


def _shortfall(due: float, given: float) -> int:
    return max(ceil(round(due - given, 6)), 0)
