"""Finds uncounted rows that could hide a breach. With any, no check is within tolerance.

Each kind of uncounted row is added back in the worst plausible way for each pair of groups:

- An excluded row keeps whatever is known of it. Rows that share an unreadable decision are all
  favorable or all unfavorable, since one value has one meaning.
- Excluded rows of no known group, beyond the usual share of those, are all of one group.
- Rows with the attribute unknown are taken to be like the others while they are the minority and
  are selected at about the usual rate. Any surplus of rejections, or of selections, is one group's.

Rows that never arrived cannot be put back; `absences.py` finds those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from functools import reduce

import numpy as np

from .absences import absences
from .data import UNKNOWN, Bools, Counts, Excluded, Floats
from .groupings import Grouping, groupings
from .metrics.intervals import Z95, Bounds, divide, gap, rate
from .metrics.limits import Limit, limits_of, rows_behind
from .metrics.rates import may_be_reference
from .metrics.results import SMALL_CELL, BlindSpot
from .tolerance import RATE_NAMES, Tolerance

MOST_CAUSES = 20
"""How many unreadable values are treated separately. Any further ones are merged with these."""
_RECENT_DAYS = (1, 2, 4, 7, 14, 28, 56)
"""Recent days are also checked by themselves, since a long window would dilute a new problem."""
_BASELINE_DAYS = 28
_USUAL_RATE = 0.85
"""A selection rate down to this share of the overall one counts as usual for unknown groups."""
_STRICT_Z = 3.5
_FEWEST_ROWS = 10


def blind_spots(
    counts: Counts,
    excluded: Sequence[Excluded],
    tolerance: Tolerance,
    *,
    window_days: int | None = None,
    matured_until: date | None = None,
) -> tuple[BlindSpot, ...]:
    """What could hide a breach in the last `window_days` of the counts, or else in all of them."""
    if not counts.n.any():
        return ()
    found: list[_Finding] = []
    parts = [_comparable(rows) for rows in (counts, *(each.rows for each in excluded))]
    table = parts[0].followed_by(*parts[1:]) if excluded else parts[0]
    source = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    day = table.day.astype("datetime64[D]")
    first, last = day[source == 0].min(), day[source == 0].max()
    whole = int((last - first).astype(int)) + 1
    spans = [days for days in _RECENT_DAYS if days < min(whole, window_days or 0)]
    spans.append(window_days or whole)
    is_baseline = (source == 0) & (day < first + np.timedelta64(_BASELINE_DAYS, "D"))
    compared = list(groupings(table, main_only=not excluded))

    for limit in limits_of(tolerance):
        if limit.definition.of_amounts:
            continue
        weights, end = table.n, last
        if limit.metric != "selection_rate" and table.outcome is not None:
            end = min(last, np.datetime64(matured_until or date.max))
            unreported = (source > 0) & (table.outcome == UNKNOWN)
            weights = weights * (rows_behind(limit.metric, table.outcome) | unreported)
            weights = weights * ((day <= end) | (end == last))
        age = (end - day).astype(np.int64)
        slots = (np.searchsorted(spans, age, "right") * len(parts) + source) * 2 + table.selected
        for grouping in compared:
            if (
                not grouping.is_main
                and np.sum(weights[grouping.rows] * (source[grouping.rows] > 0)) < _FEWEST_ROWS
            ):
                continue
            shape = (len(grouping.groups) + 1, len(spans) + 1, len(parts), 2)
            sums = (
                grouping.add_up(weights, slots, int(np.prod(shape[1:])))
                .reshape(shape)
                .cumsum(axis=1)
            )
            baseline = grouping.add_up(weights * is_baseline, table.selected.astype(np.int64), 2)
            for at, days in reversed(list(enumerate(spans))):
                recent = _RecentRows(
                    limit, grouping, sums[:, at], days, is_window=days == spans[-1]
                )
                found += recent.findings(excluded, baseline)
    # Keep one finding per cause, preferring missing rejections and then the longest period.
    spots = {}
    for finding in sorted(found, key=lambda finding: not finding.lowers_group):
        spots.setdefault(finding.spot.cause, finding.spot)
    return (*absences(counts, tolerance, matured_until), *spots.values())


def _comparable(rows: Counts) -> Counts:
    """With only what excluded rows have too."""
    kept = {"day", "groups", "selected", "outcome", "segment", "n", "first", "schema"}
    return replace(rows, **{each.name: None for each in fields(rows) if each.name not in kept})


@dataclass(frozen=True)
class _Finding:
    spot: BlindSpot
    lowers_group: bool
    """Whether the rows lower the rate of the group behind, or only raise that of its reference."""


@dataclass(frozen=True)
class _Addition:
    """Uncounted rows, put back against each pair. Arrays broadcast to (groups, references)."""

    cause: str
    description: str
    """What the rows are, as the start of a sentence."""
    fix: str
    own_hits: Floats
    own_n: Floats
    their_hits: Floats
    their_n: Floats

    @property
    def sums(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.own_hits, self.own_n, self.their_hits, self.their_n


@dataclass(frozen=True)
class _RecentRows:
    """One limit on one grouping, over the latest `days`."""

    limit: Limit
    grouping: Grouping
    sums: Floats
    """Shape (groups and then unknown, counted rows and then each exclusion, unfavorable or not)."""
    days: int
    is_window: bool

    @property
    def n(self) -> Floats:
        return self.sums[:-1, 0].sum(axis=1)

    @property
    def hits(self) -> Floats:
        return self.sums[:-1, 0, 1]

    @property
    def possible_owners(self) -> Bools:
        """The groups that unknown rows might belong to. Any rows would swamp a tiny group."""
        return may_be_reference(self.n, self.n.sum()) & self.grouping.is_main

    def findings(self, excluded: Sequence[Excluded], baseline: Floats) -> Iterator[_Finding]:
        if not self.n.any():
            return
        additions = [
            self._excluded(each, self.sums[:, at])
            for at, each in enumerate(excluded, start=1)
            if self.sums[:, at].any()
        ]
        if self.grouping.is_main and self.sums[-1, 0].any():
            additions.append(self._unknown(baseline))
        additions = [each for each in additions if each.own_n.any() or each.their_n.any()]
        alone = [found for each in additions if (found := self._hidden(each, each.sums))]
        yield from alone
        if len(additions) > 1 and not alone:
            together = [
                reduce(np.add, parts) for parts in zip(*(a.sums for a in additions), strict=True)
            ]
            largest = max(additions, key=lambda each: each.own_n.max())
            yield from filter(None, [self._hidden(largest, together)])

    def _excluded(self, excluded: Excluded, rows: Floats) -> _Addition:
        known, unknown = rows[:-1].sum(axis=1), rows[-1]
        usual = known.sum() * self.sums[-1, 0].sum() / self.n.sum()
        # Otherwise a day or two of broken lines would be treated as a trend.
        if self.days < 7 and not self.is_window:
            usual = np.inf
        unplaced = unknown * max(1 - usual / max(unknown.sum(), 1), 0)
        if excluded.decided:
            own_hits, their_hits = rows[:-1, 1:], rows[:-1, 1]
        else:
            share = np.nan_to_num(divide(known, self.n + known))
            favorable = self.limit.slope * share > share[:, None]
            own_hits, their_hits = favorable * known[:, None], favorable * known
        return _Addition(
            excluded.cause,
            f"{self._rows(rows.sum())} in no figure, because {excluded.cause}",
            excluded.fix,
            own_hits,
            (known + unplaced[0] * self.possible_owners)[:, None],
            their_hits + unplaced[1] * self.possible_owners,
            known + unplaced[1] * self.possible_owners,
        )

    def _unknown(self, baseline: Floats) -> _Addition:
        (misses, hits), everyone = self.sums[-1, 0], self.sums[:, 0].sum()
        unknown, usual = hits + misses, self.hits.sum() / self.n.sum()
        _, low, high = map(float, rate(hits, unknown, z=3))

        def surplus_rejections(expected: float) -> float:
            return unknown * max(1 - high / expected, 0) if expected else 0.0

        # Rates vary more over a few days, so those get a wider allowance.
        near = _USUAL_RATE if self.days >= 7 or self.is_window else _USUAL_RATE**3
        ceiling = min(usual / near, 1 - near * (1 - usual))
        selections = unknown * max(1 - (1 - low) / (1 - ceiling), 0) if ceiling < 1 else 0.0
        rejections = np.full(len(self.n), surplus_rejections(near * usual))
        if self.is_window:
            rejections = rejections.clip(max(unknown - everyone / 2, 0) * misses / unknown)
        # Even a slight surplus counts if the unknown share grew while one group's share fell.
        then = rate(baseline.sum(axis=1), baseline.sum(), z=3)
        now = rate(self.sums[:, 0].sum(axis=1), everyone, z=3)
        lost, grown = (then.low - now.high)[:-1], (now.low - then.high)[-1]
        if grown > 0:
            fall = (then.value - now.value)[:-1] * (lost > 0) * everyone
            rejections = rejections.clip(np.minimum(fall, surplus_rejections(usual)))
        name = self.grouping.attributes[0]
        return _Addition(
            f"{name} is unknown",
            f"{self._rows(unknown)} in no group, because {name} is unknown",
            "Find out why it is missing for them.",
            np.zeros(1),
            (rejections * self.possible_owners)[:, None],
            np.where(self.possible_owners, selections, 0.0),
            np.where(self.possible_owners, selections, 0.0),
        )

    def _hidden(self, addition: _Addition, sums: Sequence[Floats]) -> _Finding | None:
        """The worst pair that the added rows take outside the limit, if there is one."""
        limit, counted = self.limit, (self.hits[:, None], self.n[:, None], self.hits, self.n)
        completed = [part + more for part, more in zip(counted, sums, strict=True)]
        before, after = self._gaps(counted, Z95), self._gaps(completed, _STRICT_Z)
        moved = ~(after.value - before.value < limit.largest_gap / 4)
        hidden = moved & (after.low > limit.largest_gap) & ~(before.low > limit.largest_gap)
        if self.is_window and self.grouping.is_main:
            hidden |= (before.high <= limit.largest_gap) & (after.value > limit.largest_gap)
        sizes = self.sums[:-1].sum(axis=(1, 2))
        hidden &= may_be_reference(sizes, sizes.sum()) & ~np.eye(len(sizes), dtype=bool)
        if not hidden.any():
            return None
        lowered = hidden & ~(divide(*completed[:2]) >= divide(*counted[:2]))
        among = lowered if lowered.any() else hidden
        pair = np.array(np.unravel_index(np.where(among, after.value, -1).argmax(), hidden.shape))
        # A name that no counted row has may be any text from a broken row.
        group, other = (
            self.grouping.groups[g].label if self.n[g] else "another group" for g in pair
        )
        extent = "too far below"
        if sizes[pair].min() >= SMALL_CELL:
            figure = limit.figure(after).value[*pair]
            extent = f"{figure:.2f} {'times' if limit.relative else 'below'}"
        effect = f"the {RATE_NAMES[limit.metric]} of {group} could be {extent} that of {other}"
        sentence = f"{addition.description}. With them, {effect}. {addition.fix}"
        return _Finding(BlindSpot(addition.cause, sentence), bool(lowered.any()))

    def _gaps(self, sums: Sequence[Floats], z: float) -> Bounds:
        own, their = rate(sums[0], sums[1], z), rate(sums[2], sums[3], z)
        return gap(own, their, relative=self.limit.relative)

    def _rows(self, number: float) -> str:
        recent = f" of the last {self.days} days" if self.days > 1 else " of the last day"
        return f"{number:,.0f} rows{'' if self.is_window else recent} are"
