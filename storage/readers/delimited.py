"""Reads CSV, TSV and other delimited text with Arrow, keeping every column as text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, compress
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from ...fairness.arrow import flags, pc
from ...fairness.errors import FairkeepError
from .batches import IncompleteFileError, RawBatch, ReadRequest
from .columns import MAX_COLUMNS, MissingColumnError, column_key, deduplicated_column
from .layout import HEAD_ROWS, Row, TableLayout, find_layout, is_footer, match_score
from .quoting import CsvRecords, split_records
from .text import MAX_LINE, TextBlock, joined, read_blocks

_DELIMITERS = ",;\t|"
_UNCLOSED_HEADER = "a quote in its header is not closed; close or remove it"


class _ParsedCsv(NamedTuple):
    table: pa.Table
    indices: NDArray[np.intp]
    """The index of each row's record."""
    rejected: dict[int, int]
    """By index, the number of fields of each record that has too few or too many."""
    misquoted: bool
    """Whether quotes merged some records, or a quote follows a space and was taken as text."""


def read_delimited(stream: IO[bytes], request: ReadRequest) -> Iterator[RawBatch]:
    blocks = read_blocks(stream)
    first = next((block for block in blocks if re.search(rb"\S", joined(block.lines))), None)
    if first is None:
        return
    try:
        delimiter, layout, header_end = _find_header(first, request)
    except MissingColumnError as error:
        if first.terminated:
            raise
        raise IncompleteFileError(error.message, error.quote) from None
    last_column = tuple(name for name, at in layout.places.items() if len(layout.names) - 1 in at)
    pending = None
    for whole in chain([first], blocks):
        block = whole.after(max(header_end, request.skip))
        if pending:
            lines = pa.concat_arrays([pending.lines, block.lines])
            block = TextBlock(lines, pending.first, block.terminated)
        if len(block.lines):
            batch, pending = _read_block(block, delimiter, layout, final=False)
            yield replace(
                batch,
                watermark=pending.first - 1 if pending else block.watermark,
                unfinished=not block.terminated,
                truncated_columns=() if block.terminated else last_column,
            )
    if pending:
        yield _read_block(pending, delimiter, layout, final=True)[0]


def _parse(
    records: pa.StringArray, delimiter: str, width: int, places: Sequence[int]
) -> _ParsedCsv:
    """The columns at `places` of the records that have `width` fields, and one blank row more."""
    indices, rejected = np.flatnonzero(pc.binary_length(records).to_numpy() > 1), {}

    def reject(row: Any) -> str:
        rejected[row.number - 1] = row.actual_columns
        return "skip"

    # Arrow would drop a byte-order mark that starts the text, so an empty line goes first.
    # A blank row goes last, which a quote left open on the last line would absorb.
    data = b"".join([b"\n", joined(records), f" {delimiter * (width - 1)}\n".encode()])
    has_quotes = b'"' in data
    # Small blocks parse faster, but Arrow fails where a quoted field runs from one to the next.
    block_size = len(data) + 1 if has_quotes else 4 * MAX_LINE
    wanted = list(map(str, places))
    table = pyarrow.csv.open_csv(
        pa.py_buffer(data),
        # Arrow numbers its rejected rows only when it reads on one thread.
        pyarrow.csv.ReadOptions(
            column_names=list(map(str, range(width))), use_threads=False, block_size=block_size
        ),
        pyarrow.csv.ParseOptions(delimiter=delimiter, invalid_row_handler=reject),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(wanted, pa.string()),
            include_columns=wanted,
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    ).read_all()
    widths = {int(indices[row]): fields for row, fields in rejected.items()}
    indices = np.delete(indices, list(rejected)) if rejected else indices
    spaced = has_quotes and f"{delimiter} ".encode() in data and b' "' in data
    return _ParsedCsv(table, indices, widths, misquoted=spaced or len(table) <= len(indices))


def _cells(record: str, delimiter: str) -> Row:
    """The cells of a possible header or footer."""
    if '"' not in record or record.count(delimiter) > MAX_COLUMNS:
        return [cell.lstrip(" ") for cell in record.rstrip("\n").split(delimiter, MAX_COLUMNS)]
    records, width = pa.array([record]), record.count(delimiter) + 1
    table, _, rejected, _ = _parse(records, delimiter, width, range(width))
    if rejected:  # Some of its delimiters are inside quotes.
        table, *_ = _parse(records, delimiter, rejected[0], range(rejected[0]))
    return [column[0].as_py() or "" for column in table.columns]


def _find_header(block: TextBlock, request: ReadRequest) -> tuple[str, TableLayout, int]:
    """The delimiter, the layout, and the line after which the data starts."""
    if plain := _plain_header(block.lines[0].as_py(), request):
        return *plain, block.first
    top = TextBlock(block.lines[:HEAD_ROWS], first=0)
    lines = top.lines.to_pylist()
    heads = {d: split_records(top, d, MAX_COLUMNS, final=True) for d in _DELIMITERS}
    rows = {d: [_cells(record, d) for record in heads[d].texts.to_pylist()] for d in _DELIMITERS}
    for delimiter, head in heads.items():
        for at in head.unclosed:  # It may be the header, or the first row under a given one.
            rows[delimiter][at] = _cells(lines[at].replace('"', ""), delimiter)
    delimiter = max(rows, key=lambda delimiter: match_score(rows[delimiter], request))
    if not any("".join(row).strip() for row in rows[delimiter]):
        raise FairkeepError(f"its first {HEAD_ROWS} lines are empty; remove them")
    try:
        layout = find_layout(rows[delimiter], request)
    except MissingColumnError:
        # A later quote may have closed the header's, and so have merged its names.
        if any(t.count('"') % 2 and _plain_header(t.replace('"', ""), request) for t in lines):
            raise FairkeepError(_UNCLOSED_HEADER) from None
        raise
    if layout.start - 1 in heads[delimiter].unclosed and not request.header:
        raise FairkeepError(_UNCLOSED_HEADER)
    header = heads[delimiter].texts[layout.start - 1].as_py() if layout.start else ""
    return delimiter, layout, block.first - 1 + layout.start + header[:-1].count("\n")


@lru_cache(maxsize=8)  # A feed's files mostly share one header.
def _plain_header(line: str, request: ReadRequest) -> tuple[str, TableLayout] | None:
    """The delimiter and the layout, if this line names every wanted column."""
    wanted = {column_key(name) for name in request.columns or () if name not in request.optional}
    if wanted and not request.header:
        for delimiter in _DELIMITERS:
            head = split_records(TextBlock(pa.array([line]), 1), delimiter, MAX_COLUMNS, final=True)
            names = _cells(head.texts[0].as_py(), delimiter)
            if len(names) > 1 and wanted.issubset(map(column_key, names)):
                return delimiter, find_layout([names], request)
    return None


def _read_block(
    block: TextBlock, delimiter: str, layout: TableLayout, *, final: bool
) -> tuple[RawBatch, TextBlock | None]:
    """The block's rows, and its last lines if they end inside a quoted field."""
    width = len(layout.names)
    places = sorted({at for copies in layout.places.values() for at in copies})
    records = CsvRecords(block.lines)
    parsed = _parse(records.texts, delimiter, width, places)
    if parsed.misquoted:
        records = split_records(block, delimiter, width, final=final)
        parsed = _parse(records.texts, delimiter, width, places)
    texts = records.texts
    if resized := _resized(texts, parsed.rejected, delimiter, layout):
        texts = pa.array([resized.get(at, old) for at, old in enumerate(texts.to_pylist())])
        parsed = _parse(texts, delimiter, width, places)

    table, indices, rejected, _ = parsed
    rows = table.combine_chunks().to_batches()[0][: len(indices)]
    # Only a row whose first cell is empty or the header's needs a closer look.
    marks = pa.array([None, "", layout.names[places[0]]], pa.string())
    suspects = indices[flags(pc.is_in(pc.utf8_ltrim(rows.column(0), " \t"), marks))]
    is_data = _is_data(texts, [*suspects.tolist(), *rejected], delimiter, layout)
    bad_lines = [(line, "a quote is not closed") for line in records.unclosed] + [
        (block.first + at, f"too {'few' if fields < width else 'many'} fields")
        for at, fields in rejected.items()
        if is_data[at]
    ]
    keep = is_data[indices]
    rows = rows if keep.all() else rows.filter(keep)
    cells = dict(zip(places, rows.columns, strict=True))
    columns = {
        name: deduplicated_column(name, [cells[at] for at in copies])
        for name, copies in layout.places.items()
    }
    batch = RawBatch(columns, block.first + indices[keep], sorted(bad_lines), delimiter)
    return batch, records.pending


def _is_data(
    texts: pa.StringArray, suspects: list[int], delimiter: str, layout: TableLayout
) -> NDArray[np.bool_]:
    """False for the footer, and for the suspects that are blank or repeat the header."""
    is_data = pc.binary_length(texts).to_numpy() > 1
    if suspects:
        records, name = texts.take(suspects), layout.names[min(map(min, layout.places.values()))]
        trimmed = pc.ascii_ltrim(records, f'{delimiter} \t\n"')
        is_data[suspects] = pc.binary_length(trimmed).to_numpy() > 0
        for at in compress(suspects, flags(pc.match_substring(records, name))):
            is_data[at] &= tuple(_cells(texts[at].as_py(), delimiter)) != layout.names
    for at in np.flatnonzero(is_data)[::-1]:
        if not is_footer(_cells(texts[at].as_py(), delimiter), len(layout.names)):
            break
        is_data[at] = False
    return is_data


def _resized(
    texts: pa.StringArray, rejected: dict[int, int], delimiter: str, layout: TableLayout
) -> dict[int, str]:
    """Fits to the header's width the records that differ only by empty cells at their end."""
    width, resized = len(layout.names), {}
    named = max((at for at, name in enumerate(layout.names) if name.strip()), default=0) + 1
    for at, fields in rejected.items():
        kept, *extra = texts[at].as_py()[:-1].rsplit(delimiter, max(fields - width, 0))
        if fields >= named and all(cell.strip() in ("", '""') for cell in extra):
            resized[at] = kept + delimiter * (width - fields) + "\n"
    return resized
