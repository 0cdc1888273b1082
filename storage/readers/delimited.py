"""CSV and its kin. Arrow reads a block of plain rows; Python's `csv` reads any other block."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ...fairness.arrow import flags, pc
from ...fairness.errors import FairkeepError
from .grid import HEAD_ROWS, Layout, Row, find_layout, fit, is_footer
from .sheet import IncompleteFileError, MissingColumnError, ReadOptions, Sheet, one_copy
from .text import LONG_LINE, MAX_LINE, Block, read_blocks

_DELIMITERS = ",;\t|"
csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


def read_delimited(stream: IO[bytes], request: ReadOptions) -> Iterator[Sheet]:
    blocks = read_blocks(stream)
    first = next((block for block in blocks if block.text.strip()), None)
    if first is None:
        return
    try:
        delimiter, layout, header_end = _survey(first, request)
    except MissingColumnError as error:
        if first.finished:
            raise
        raise IncompleteFileError(error.message, error.quote) from None
    last_column = tuple(name for name, at in layout.places.items() if len(layout.names) - 1 in at)
    waiting = None
    for whole in chain([first], blocks):
        block = whole.after(max(header_end, request.skip))
        if waiting:
            block = Block(waiting.text + block.text, waiting.first, block.last)
        if not block.text:
            continue
        body = _without_footer(block, delimiter, len(layout.names))
        sheet, waiting = _read_plain(body, delimiter, layout), None
        if sheet is None:
            sheet, open_at = _read_any(body, delimiter, layout, more_may_follow=True)
            waiting = block.after(open_at - 1) if open_at else None
        settled = waiting.first - 1 if waiting else block.settled
        open_end = () if block.finished else last_column
        yield replace(
            sheet,
            delimiter=delimiter,
            settled=settled,
            unfinished=not block.finished,
            open_end=open_end,
        )
    if waiting:
        sheet, _ = _read_any(waiting, delimiter, layout, more_may_follow=False)
        yield replace(sheet, delimiter=delimiter)


def _reader(lines: list[str], delimiter: str, start: int = 0, strict: bool = False):  # noqa: ANN202
    fed = (lines[at] + "\n" for at in range(start, len(lines)))
    return csv.reader(fed, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _survey(block: Block, request: ReadOptions) -> tuple[str, Layout, int]:
    """The delimiter, the layout, and the line after which the data starts."""
    lines = block.text[: 2 * MAX_LINE].split("\n", HEAD_ROWS)[:HEAD_ROWS]
    if max(map(len, lines)) > MAX_LINE:
        raise FairkeepError(LONG_LINE)
    if request.columns and not request.header:
        for delimiter in _DELIMITERS:
            names = next(_reader(lines[:1], delimiter))
            if set(names).issuperset(request.columns):
                return delimiter, find_layout([names], request), block.first
    heads = {delimiter: list(_reader(lines, delimiter)) for delimiter in _DELIMITERS}
    delimiter = max(heads, key=lambda delimiter: fit(heads[delimiter], request))
    if not any("".join(row).strip() for row in heads[delimiter]):
        raise FairkeepError(f"its first {HEAD_ROWS} lines are empty; remove them")
    layout = find_layout(heads[delimiter], request)
    above = _reader(lines, delimiter)
    for _ in range(layout.start):
        next(above)
    return delimiter, layout, block.first - 1 + above.line_num


def _without_footer(block: Block, delimiter: str, width: int) -> Block:
    text, last = block.text, block.last
    end = len(text)
    while end:
        start = text.rfind("\n", 0, end - 1) + 1
        line = text[start:end].rstrip("\n")
        if line.count('"') % 2 or not is_footer(next(_reader([line], delimiter)), width):
            break
        end, last = start, last - 1
    return Block(text[:end], block.first, last)


def _read_plain(block: Block, delimiter: str, layout: Layout) -> Sheet | None:
    """The block's rows, if every line is one ordinary row."""
    if not block.finished or ('"' in block.text and f'{delimiter} "' in block.text):
        return None
    used = sorted({str(at) for places in layout.places.values() for at in places})
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(block.text.encode()),
            pyarrow.csv.ReadOptions(
                column_names=[str(at) for at in range(len(layout.names))],
                use_threads=len(block.text) > MAX_LINE,
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(used, pa.string()),
                include_columns=used,
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    last_line = block.text[block.text.rfind("\n", 0, -1) + 1 :]
    if table.num_rows != block.last - block.first + 1 or last_line.count('"') % 2:
        return None
    cells = {int(at): table[at].combine_chunks() for at in used}
    header_again = flags(pc.equal(cells[int(used[0])], layout.names[int(used[0])])).any()
    if header_again or _has_empty_row(list(cells.values())):
        return None
    columns = {
        name: one_copy(name, [cells[at] for at in places]) for name, places in layout.places.items()
    }
    return Sheet(columns, np.arange(block.first, block.last + 1))


def _has_empty_row(columns: list[pa.Array]) -> bool:
    if not all(column.null_count for column in columns):
        return False
    return bool(np.logical_and.reduce([flags(column.is_null()) for column in columns]).any())


def _read_any(
    block: Block, delimiter: str, layout: Layout, *, more_may_follow: bool
) -> tuple[Sheet, int | None]:
    """The block's rows, and the line of a quoted field that is still open at its end."""
    lines = block.text.removesuffix("\n").split("\n")
    if max(map(len, lines)) > MAX_LINE:
        raise FairkeepError(LONG_LINE)
    rows: list[tuple[int, Row]] = []
    broken, at, open_at = [], 0, None
    while at < len(lines) and not open_at:
        start, reader = at, _reader(lines, delimiter, at, strict=True)
        try:
            for row in reader:
                if start + reader.line_num > at + 1 and _swallows_rows(
                    lines[at : min(start + reader.line_num, at + 4)], delimiter, len(layout.names)
                ):
                    raise csv.Error("two stray quotes")
                rows.append((block.first + at, row))
                at = start + reader.line_num
        except csv.Error as error:
            if more_may_follow and "unexpected end" in str(error):
                open_at = block.first + at
                continue
            # Judge the line alone, so that a stray quote cannot swallow the rows after it.
            if lines[at].count('"') % 2:
                broken.append((block.first + at, "a quote is not closed"))
            else:
                rows.append((block.first + at, next(_reader([lines[at]], delimiter))))
            at += 1
    sheet = layout.sheet(rows)
    return replace(sheet, broken=sorted(sheet.broken + broken)), open_at


def _swallows_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether the lines after the first, which a quote has joined to it, are rows themselves."""
    first, *others = (re.sub(r"\d+", "0", line).split(delimiter) for line in lines)

    def is_row(cells: list[str]) -> bool:
        alike = any(a == b and "0" in a for a, b in zip(first, cells, strict=False))
        return len(cells) >= width > 1 and (alike or (len(others) > 2 and len(cells) == width))

    return all(map(is_row, others))
