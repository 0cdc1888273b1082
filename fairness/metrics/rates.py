"""The rates of a grouping's groups and the gaps between them, with their intervals."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..data import Bools, Counts, Floats, Ints
from ..groupings import Grouping
from .confusion import METRICS, NEEDS_BOTH_SIDES, ConfusionCounts
from .dispersion import MEMORY, Trials, dispersion, recent
from .intervals import Z95, Bounds, divide, gap, rate, z_score

SMALL_PERCENT = 2
"""A group with a lower share of the rows is small."""
ENOUGH_PEOPLE = 100
"""A small group is a reference only with this many."""
_OWN_DAYS = 14
_DISPERSED_FROM = 1_000
"""A segment with fewer decisions has too few a day to show dispersion."""


def may_be_reference(sizes: Floats, rows: Floats) -> Bools:
    return is_major(sizes, rows) | (sizes >= ENOUGH_PEOPLE)


def is_major(sizes: Floats, rows: Floats) -> Bools:
    """Which groups, along the last axis of `sizes`, are not small. The largest always counts."""
    large = 100 * sizes >= SMALL_PERCENT * np.expand_dims(rows, -1)
    first_largest = np.zeros_like(large)
    if sizes.shape[-1]:
        np.put_along_axis(first_largest, sizes.argmax(axis=-1, keepdims=True), True, axis=-1)
    return (large | first_largest) & (sizes > 0)


@dataclass(frozen=True)
class GroupCounts:
    """A grouping's confusion counts, with shape (periods, groups) or, once pooled, (groups,)."""

    every: ConfusionCounts
    """All decisions. Figures come from these."""
    first: ConfusionCounts
    """Each person's first decision. Intervals and evidence come from these."""
    rows: Floats
    """The number of decisions in each period, including those whose group is unknown."""
    weekly: ConfusionCounts | None = None
    """By day, each person's first decision of the week."""
    daily: bool = False
    """Whether the periods are days, whose dispersion should widen the intervals once pooled."""
    days: ConfusionCounts | None = None
    """Once pooled, the days behind that dispersion."""
    _dispersions: dict[tuple[str, bool], Floats] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, grouping: Grouping, counts: Counts, slots: Ints, periods: int = 1) -> Self:
        """`slots` holds each row's `confusion_slots`, with its period as the bin."""
        every = first = ConfusionCounts.by_group(grouping, slots, counts.n, periods)
        if counts.first is not counts.n:
            first = ConfusionCounts.by_group(grouping, slots, counts.first, periods)
        return cls(every[:, :-1], first[:, :-1], every.total.sum(axis=1))

    @classmethod
    def by_day(cls, grouping: Grouping, counts: Counts, slots: Ints, days: int) -> Self:
        found, weekly = cls.of(grouping, counts, slots, days), None
        if counts.weekly is not None:
            weekly = ConfusionCounts.by_group(grouping, slots, counts.weekly, days)[:, :-1]
        daily = days > 1 and (grouping.segment is None or found.rows.sum() >= _DISPERSED_FROM)
        return replace(found, weekly=weekly, daily=bool(daily))

    def pooled(self, periods: slice | Ints = slice(None), groups: list[int] | None = None) -> Self:
        """The given periods as one."""
        members = slice(None) if groups is None else groups
        first = self.first[periods][:, members].sum()
        if self.weekly is not None:
            first = _at_least_a_week(first, self.weekly[periods][:, members])
        days, places = None, np.arange(len(self.rows))[periods]
        if self.daily and places.any():
            # A few days cannot show their own dispersion, so those before them stand in.
            places = np.arange(places[-1] + 1) if len(places) < _OWN_DAYS else places
            days = (self.weekly or self.first)[places[-MEMORY:]][:, members]
        every = self.every[periods][:, members].sum()
        return type(self)(every, first, self.rows[periods].sum(), days=days)

    @cached_property
    def sizes(self) -> Floats:
        return self.every.total

    @cached_property
    def selective_outcomes(self) -> Bools:
        return self.every.selective_outcomes

    @cached_property
    def references(self) -> Bools:
        return may_be_reference(self.sizes, self.rows)

    @cached_property
    def major(self) -> Bools:
        return is_major(self.sizes, self.rows)

    def trials(self, metric: str, *, first: bool = False) -> tuple[Floats, Floats]:
        """A rate's hits and trials; none where it is not measurable."""
        hits, n = METRICS[metric](self.first if first else self.every)
        usable = ~self.selective_outcomes if metric in NEEDS_BOTH_SIDES else True
        return hits * usable, n * usable

    def rates(self, metric: str) -> Bounds:
        z = Z95
        if self.days is not None:
            z *= np.sqrt(
                dispersion(Trials(*(x.T for x in METRICS[metric](self.days)))).lasting[:, -1]
            )
        return _widened_to(rate(*self.trials(metric, first=True), z), divide(*self.trials(metric)))

    def dispersion(self, metric: str, references: Ints, *, relative: bool) -> Floats:
        """That of each group's gap to each of the references; a single 1 where days are unknown."""
        if self.days is None or not len(references):
            return np.ones(())
        if (metric, relative) not in self._dispersions:
            self._dispersions[metric, relative] = np.full((len(self.sizes),) * 2, np.nan)
        known = self._dispersions[metric, relative]
        if len(new := references[np.isnan(known[0, references])]):
            hits, n = (x.T for x in METRICS[metric](self.days))
            own, other = Trials(hits[:, None], n[:, None]), Trials(hits[new], n[new])
            known[:, new] = dispersion(own, other, relative=relative).lasting[..., -1]
        return known[:, references]

    def gaps(self, metric: str, references: Ints, *, relative: bool, z: float = Z95) -> Bounds:
        """Each group's gap to each of the references, with shape (..., groups, references).

        `z` widens only the lower bound, since picking the largest of many gaps biases that bound
        upward. A group's gap to itself is 0, provided that there is another to compare.
        """
        shown, evidence = divide(*self.trials(metric)), self.trials(metric, first=True)

        wider = np.sqrt(self.dispersion(metric, references, relative=relative))

        def bounded(z: float) -> Bounds:
            sides = []
            for at in ((..., None), (..., None, references)):
                value, low, high = rate(evidence[0][at], evidence[1][at], z * wider)
                # With no first decisions the bounds are 0 and 1, and any centre will do.
                sides.append(
                    Bounds(np.where(np.isnan(value), 0.5 + 0 * shown[at], value), low, high)
                )
            return gap(sides[0], sides[1], relative=relative)

        plain = bounded(Z95)
        own, other = shown[..., None], shown[..., None, references]
        value = 1 - divide(own, other) if relative else other - own
        gaps = _widened_to(plain._replace(low=(plain if z == Z95 else bounded(z)).low), value)
        itself = np.arange(shown.shape[-1])[:, None] == references
        comparable = np.isfinite(shown).sum(axis=-1)[..., None, None] > 1
        own_gap = np.where(comparable, value, np.nan)
        return Bounds(*(np.where(itself, own_gap, part) for part in gaps))

    def shortfalls(self, metric: str, among: Bools, *, relative: bool) -> Bounds:
        """Each group's gap to the highest rate `among` some groups, allowing for doubt on which."""
        references = np.flatnonzero(among)
        z = z_score(comparisons=len(references) - 1)
        return largest(self.gaps(metric, references, relative=relative, z=z))


def largest(gaps: Bounds, among: Bools | bool = True) -> Bounds:
    """The largest gap along the last axis, and its interval."""
    parts = (np.where(among, part, np.nan) for part in gaps)
    return Bounds(*(np.fmax.reduce(part, axis=-1, initial=np.nan) for part in parts))


def pair_count(groups: int, references: int) -> int:
    """How many two-sided comparisons a grouping holds."""
    return references * (references - 1) // 2 + references * (groups - references)


def _at_least_a_week(first: ConfusionCounts, weekly: ConfusionCounts) -> ConfusionCounts:
    """A week's people are all different, so the evidence is no less than the busiest week's."""
    people, pooled = recent(weekly.total, 7, axis=0).max(axis=0, initial=0), weekly.sum()
    scaled = pooled.table * (people / np.maximum(pooled.total, 1))[:, None, None]
    return ConfusionCounts(np.where((people > first.total)[:, None, None], scaled, first.table))


def _widened_to(bounds: Bounds, value: Floats) -> Bounds:
    return Bounds(value, np.fmin(bounds.low, value), np.fmax(bounds.high, value))
