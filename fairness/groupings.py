"""Which groups are compared with which, and how they share the chance of a false finding."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .cells import keep_cells, number_cells
from .data import Floats, Ints, Table
from .errors import FairkeepError
from .metrics.results import Group
from .tolerance import MOST_ATTRIBUTES

MOST_VALUES = 200
"""The most distinct values that one attribute may have."""
MOST_GROUPS = 5_000
"""The most groups over all attributes, intersections and segments."""

_INTERSECTIONS_SHARE = 1 / 4
_SEGMENTS_SHARE = 1 / 4

T = TypeVar("T", bound=Table)


@dataclass(frozen=True, kw_only=True)
class Grouping:
    """The groups of one attribute or intersection, overall or in one segment."""

    attributes: tuple[str, ...]
    segment: str | None
    groups: tuple[Group, ...]
    share: float
    """Its share of the error budget. Segments split theirs by their number of decisions."""
    rows: Ints | slice
    """The table's rows that lie in the segment."""
    codes: Ints
    """Each such row's place in `groups`; `len(groups)` where an attribute is unknown."""

    @property
    def is_main(self) -> bool:
        return len(self.attributes) == 1 and self.segment is None

    def add_up(self, weights: ArrayLike, slots: Ints, size: int) -> Floats:
        """Sums the table's `weights` by group and slot. An extra last row is for unknown groups."""
        places = self.codes * size + slots[self.rows]
        sums = np.bincount(places, np.asarray(weights)[self.rows], (len(self.groups) + 1) * size)
        return sums.astype(float, copy=False).reshape(-1, size)


def groupings(table: Table, *, main_only: bool = False) -> Iterator[Grouping]:
    """Each attribute, their intersections, and each attribute within each segment.

    Up to three attributes are crossed in every way; more are crossed in pairs.
    """
    names = [str(name) for name in table.groups.columns]
    if len(names) > MOST_ATTRIBUTES:
        raise FairkeepError(f"name at most {MOST_ATTRIBUTES} attributes, not {len(names)}")
    singles = [(name,) for name in names]
    depth = 1 if main_only else 3 if len(names) == 3 else 2
    crossed = [each for size in range(2, depth + 1) for each in combinations(names, size)]
    segments = [] if main_only else list(_segments(table))

    overall = 1 - _SEGMENTS_SHARE * (table.segment is not None)
    for_crossed = overall * _INTERSECTIONS_SHARE * bool(crossed)
    plan = [
        *((each, None, slice(None), (overall - for_crossed) / len(names)) for each in singles),
        *((each, None, slice(None), for_crossed / len(crossed)) for each in crossed),
        *((each, *one, _SEGMENTS_SHARE / len(names)) for one in segments for each in singles),
    ]
    columns = {
        name: (column.cat.codes.to_numpy(), column.cat.categories.tolist())
        for name, (_, column) in zip(names, table.groups.items(), strict=True)
    }
    room = MOST_GROUPS
    for attributes, segment, rows, share in plan:
        codes, cells = _known_cells([columns[name] for name in attributes], rows)
        room -= len(cells)
        if len(attributes) == 1 and len(cells) > MOST_VALUES:
            raise FairkeepError(
                f"the column {attributes[0]!r} has more than {MOST_VALUES} distinct values; name "
                "a column of groups, or give bands if it holds numbers"
            )
        if room < 0:
            raise FairkeepError(
                f"the attributes, their intersections and the segments make more than "
                f"{MOST_GROUPS:,} groups; name fewer attributes, or merge their rare values"
            )
        groups = tuple(Group(dict(zip(attributes, cell, strict=True)), segment) for cell in cells)
        yield Grouping(
            attributes=attributes,
            segment=segment,
            groups=groups,
            share=share,
            rows=rows,
            codes=codes,
        )


def without_old_segments(table: T, window_days: int, kept: Collection[str] = ()) -> T:
    """Where segments are many, only those of the last window, and the `kept`, stay segments.

    The others' decisions still count overall.
    """
    if table.segment is None or not len(table):
        return table
    values = sum(len(column.cat.categories) for _, column in table.groups.items())
    if len(table.segment.categories) * values <= MOST_GROUPS / 2:
        return table
    recent = table.day > table.day.max() - np.timedelta64(window_days, "D")
    names = table.segment.categories
    current = np.isin(np.arange(len(names)), table.segment.codes[recent]) | names.isin(list(kept))
    return replace(table, segment=table.segment.set_categories(names[current]))


def _segments(table: Table) -> Iterator[tuple[str, Ints]]:
    if table.segment is None:
        return
    order = np.argsort(table.segment.codes, kind="stable")
    starts = np.searchsorted(table.segment.codes[order], range(len(table.segment.categories) + 1))
    for name, start, end in zip(table.segment.categories, starts, starts[1:], strict=False):
        if end > start:
            yield str(name), order[start:end]


def _known_cells(
    columns: list[tuple[NDArray[np.integer], list[str]]], rows: Ints | slice
) -> tuple[Ints, list[tuple[str, ...]]]:
    """The codes of a grouping, and the values of each of its groups."""
    taken = [(codes[rows], len(names)) for codes, names in columns]
    cell, example = number_cells(taken, len(taken[0][0]))
    values = np.array([codes[example] for codes, _ in taken]).T
    known = values.min(axis=1) >= 0
    cells = [
        tuple(str(names[code]) for (_, names), code in zip(columns, codes, strict=True))
        for codes in values[known].tolist()
    ]
    return keep_cells(cell, known, len(cells)), cells
