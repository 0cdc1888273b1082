"""Reads spreadsheets. A table may span worksheets, and its row numbers then continue."""

import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from ...fairness.arrow import as_text
from ...fairness.errors import FairkeepError
from .batches import IncompleteFileError, RawBatch, ReadRequest
from .columns import column_key, deduplicated_column
from .layout import HEAD_ROWS, Row, TableLayout, find_layout, is_footer, match_score

_MIN_MEGABYTES = 700
_GROWTH = 50
"""An ordinary workbook takes up to this many times its size in memory."""

NumberedRows = list[tuple[int, Row]]


def read_workbook(stream: IO[bytes], request: ReadRequest) -> Iterator[RawBatch]:
    with tempfile.TemporaryFile() as rows:
        _convert(stream, rows)
        heads: dict[int, list[Row]] = {}
        for number, chunk in _chunks(rows):
            heads.setdefault(number, [row for _, row in chunk[:HEAD_ROWS]])
        layouts = _layouts(heads, request)
        begun, lines_before, last_line = set(), 0, 0
        for number, chunk in _chunks(rows):
            if layout := layouts.get(number):
                if number not in begun:
                    begun.add(number)
                    chunk, lines_before = chunk[layout.start :], last_line
                last_line = lines_before + chunk[-1][0] if chunk else last_line
                while chunk and is_footer(chunk[-1][1], len(layout.names)):
                    chunk.pop()
                yield _read_rows(chunk, layout, lines_before)


def _read_rows(chunk: NumberedRows, layout: TableLayout, lines_before: int) -> RawBatch:
    """The wanted columns, without empty rows and repeated headers."""
    header, width = list(layout.names), len(layout.names)
    rows, bad_lines = {}, []
    for line, row in chunk:
        # A header that the settings give may be narrower than the worksheet.
        if "".join(row[width:]).strip():
            bad_lines.append((lines_before + line, "too many fields"))
        elif "".join(row).strip() and row != header:
            rows[lines_before + line] = row
    columns = {
        name: deduplicated_column(
            name, [as_text([row[at] or None for row in rows.values()]) for at in copies]
        )
        for name, copies in layout.places.items()
    }
    return RawBatch(columns, np.fromiter(rows, np.int64), bad_lines)


def _convert(stream: IO[bytes], rows: IO[bytes]) -> None:
    with tempfile.TemporaryFile() as book:
        shutil.copyfileobj(stream, book)
        megabytes = max(_MIN_MEGABYTES, _GROWTH * book.tell() >> 20)
        book.seek(0)
        program = [sys.executable, "-P", Path(__file__).with_name("workbook_rows.py")]
        done = subprocess.run(
            [*program, str(megabytes)], stdin=book, stdout=rows, stderr=subprocess.PIPE
        )
    if done.returncode < 0 or re.search(rb"MemoryError|limit exceeded", done.stderr):
        raise FairkeepError(
            f"its cells would take over {megabytes:,} MB; clear any stray cell far from the "
            "table, or save it as CSV"
        )
    if done.returncode:
        raise IncompleteFileError.damaged()


def _chunks(rows: IO[bytes]) -> Iterator[tuple[int, NumberedRows]]:
    end = rows.seek(0, os.SEEK_END)
    rows.seek(0)
    while rows.tell() < end:
        yield pickle.load(rows)


def _layouts(heads: dict[int, list[Row]], request: ReadRequest) -> dict[int, TableLayout]:
    """The worksheet that best matches the request, and those with mostly the same columns."""
    if not heads:
        return {}
    fits = {number: match_score(head, request) for number, head in heads.items()}
    best = max(fits, key=lambda number: fits[number])
    main = find_layout(heads[best], request)
    names = {column_key(name) for name in main.names} - {""}
    layouts = {}
    for number, head in heads.items():
        shared = max(len(names.intersection(map(column_key, row))) for row in head)
        headless = request.header and len(head[0]) == len(request.header)
        if number == best or shared >= 0.75 * len(names) or headless:
            layouts[number] = find_layout(head, request)
        elif request.columns and fits[number][0] == len(request.columns):
            raise FairkeepError(
                "two of its worksheets have these columns in different tables; save the one "
                "with the decisions as a file"
            )
    return layouts
