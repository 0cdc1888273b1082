"""Finds the table in rows of cells: under any titles, above any totals, between empty rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ...fairness.errors import FairkeepError
from .batches import ReadRequest
from .columns import column_key

HEAD_ROWS = 60
"""The header lies within this many rows of the top."""

Row = Sequence[str]
_TOTAL = re.compile(r"(grand |sub-?)?totals?(:.*| rows.*| \(.*)?|sum|summe|gesamt", re.IGNORECASE)


@dataclass(frozen=True)
class TableLayout:
    """Where a table starts and where its wanted columns lie."""

    names: tuple[str, ...]
    start: int
    """How many rows come before the data."""
    places: dict[str, list[int]]


def match_score(head: Sequence[Row], request: ReadRequest) -> tuple[int, int]:
    """How well these first rows match the request, to choose among delimiters or worksheets."""
    widths = Counter(len(row) for row in head if _filled(row) > 1)
    if request.header:
        return widths[len(request.header)], 0
    regular = max((rows * min(width, 20) for width, rows in widths.items()), default=0)
    return max(_matches(head, request.columns or ()), default=0), regular


def find_layout(head: Sequence[Row], request: ReadRequest) -> TableLayout:
    """The layout of the table that starts in these rows, of which at least one is not empty."""
    if request.header:
        names, start = request.header, _below_given_header(head, request.header)
    else:
        matches = _matches(head, request.columns or ())
        at = matches.index(max(matches)) if any(matches) else _first_full_row(head)
        names, start = tuple(head[at]), at + 1
    return TableLayout(names, start, request.locate(names))


def is_footer(row: Row, width: int) -> bool:
    """Whether a row at the end of a table is empty, a total or a note."""
    filled = [cell.strip() for cell in row if cell.strip()]
    if not filled or _TOTAL.fullmatch(filled[0]):
        return True
    return width > 1 and len(filled) == 1 and " " in filled[0] and (width > 3 or len(row) == 1)


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _matches(head: Sequence[Row], wanted: Sequence[str]) -> list[int]:
    keys = set(map(column_key, wanted))
    return [len(keys.intersection(map(column_key, row))) if keys else 0 for row in head]


def _first_full_row(head: Sequence[Row]) -> int:
    filled = [_filled(row) for row in head]
    return next(at for at, cells in enumerate(filled) if cells > 0.7 * max(filled))


def _below_given_header(head: Sequence[Row], names: Sequence[str]) -> int:
    for at, row in enumerate(head):
        if len(row) >= len(names) >= _filled(row) > len(names) / 2:
            return at + (2 * _matches([row], names)[0] >= len(names))
    raise FairkeepError(
        f"header names {len(names)} columns, but its rows have {max(map(len, head))}; name them all"
    )
