"""Tells a file's format from its first bytes, and reads the binary formats."""

import csv
import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from typing import IO, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook

from ...fairness.errors import FairkeepError
from .arrow import flattened
from .delimited import read_delimited
from .grid import HEAD_ROWS, find_layout, fit, is_footer
from .records import read_json, read_json_lines
from .sheet import Request, Sheet, UnusableFileError, locate, one_copy

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".parquet", ".pq", ".xlsx")
"""What is read from a folder, gzipped or not. A file named or globbed may have any ending."""

_CELLS_A_SHEET = 8_000_000
_DAMAGE = (pa.ArrowException, CalamineError, gzip.BadGzipFile, EOFError, zlib.error, csv.Error)
_DAMAGED = "it is damaged or still being written; it is read again when it changes"


def read_sheets(stream: IO[bytes], name: str, request: Request) -> Iterator[Sheet]:
    """The wanted columns of a file in any format, a bounded stretch at a time."""
    try:
        if _peek(stream).startswith(b"\x1f\x8b"):
            stream = cast(IO[bytes], gzip.GzipFile(fileobj=stream, mode="rb"))
        yield from _reader_for(_peek(stream), name.lower().removesuffix(".gz"))(stream, request)
    except _DAMAGE:
        # The libraries' messages quote the offending row.
        raise UnusableFileError(_DAMAGED) from None


def _peek(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    head = stream.read(1 << 16)
    stream.seek(0)
    return head


def _reader_for(head: bytes, name: str) -> Callable[[IO[bytes], Request], Iterator[Sheet]]:
    if head.startswith(b"PAR1"):
        return _read_parquet
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _read_workbook
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if re.match(rb"\[\s*[{\]]|\{\s*[\r\n]", text):
        return read_json
    if name.endswith((".jsonl", ".ndjson")) or re.match(rb"\{[^\r\n]*\}\s*[\r\n]\s*\{", text):
        return read_json_lines
    is_json = (text and name.endswith(".json")) or re.match(rb'\{\s*"', text)
    return read_json if is_json else read_delimited


def _read_parquet(stream: IO[bytes], request: Request) -> Iterator[Sheet]:
    try:
        file = pyarrow.parquet.ParquetFile(stream)
        names = flattened(file.schema_arrow.empty_table()).column_names
        places = locate(names, request.columns)
        used = list(dict.fromkeys(names[at] for copies in places.values() for at in copies))
        file = pyarrow.parquet.ParquetFile(
            stream, metadata=file.metadata, read_dictionary=_few_valued(file, used)
        )
        line = 1
        # Asked for the whole file, Arrow keeps every row group that it has read.
        for groups in _stretches(file, len(used)):
            for batch in file.iter_batches(_CELLS_A_SHEET // len(used), groups, used):
                table = flattened(pa.table(batch))
                cells: dict[str, list[pa.Array]] = {name: [] for name in used}
                for name, column in zip(table.column_names, table.columns, strict=True):
                    cells.setdefault(name, []).append(column.chunk(0))
                columns = {
                    name: one_copy(
                        name, [c for n in {names[at] for at in copies} for c in cells[n]]
                    )
                    for name, copies in places.items()
                }
                yield Sheet(columns, np.arange(line, line + len(batch)))
                line += len(batch)
    except OSError as error:
        # Arrow reports damage as an OSError too, but without an error number.
        if error.errno is None and type(error) is OSError:
            raise UnusableFileError(_DAMAGED) from None
        raise


def _few_valued(file: pyarrow.parquet.ParquetFile, used: list[str]) -> list[str]:
    """The columns that take a few bytes a row at most, and so hold few distinct values."""
    if not file.num_row_groups:
        return []
    group = file.metadata.row_group(0)
    chunks = map(group.column, range(group.num_columns))
    return [
        chunk.path_in_schema
        for chunk in chunks
        if chunk.path_in_schema in used
        and chunk.physical_type == "BYTE_ARRAY"
        and chunk.total_uncompressed_size < 2 * group.num_rows
    ]


def _stretches(file: pyarrow.parquet.ParquetFile, width: int) -> Iterator[list[int]]:
    groups, rows = [], 0
    for group in range(file.num_row_groups):
        groups.append(group)
        rows += file.metadata.row_group(group).num_rows
        if rows * width >= _CELLS_A_SHEET or group == file.num_row_groups - 1:
            yield groups
            groups, rows = [], 0


def _read_workbook(stream: IO[bytes], request: Request) -> Iterator[Sheet]:
    book = CalamineWorkbook.from_filelike(stream)
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
    tables = [
        [list(map(_cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
        for sheet in sheets
        if sheet.height
    ]
    tables = [rows for rows in tables if any(map(any, rows[:HEAD_ROWS]))]
    if not tables:
        return
    fits = [fit(rows[:HEAD_ROWS], request) for rows in tables]
    if request.columns and sum(found == len(request.columns) for found, _ in fits) > 1:
        raise FairkeepError("several of its worksheets have these columns; save each as a file")
    rows = tables[fits.index(max(fits))]
    layout = find_layout(rows[:HEAD_ROWS], request)
    while len(rows) > layout.start and is_footer(rows[-1], len(layout.names)):
        rows.pop()
    yield layout.sheet(enumerate(rows[layout.start :], start=layout.start + 1))


def _cell_text(cell: object) -> str:
    # A spreadsheet keeps 15 digits, so a longer id is spelt as the rounded number that it is.
    if isinstance(cell, float) and cell.is_integer():
        return f"{cell:.15g}"
    return str(cell)
