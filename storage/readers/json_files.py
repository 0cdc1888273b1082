"""Reads JSON Lines and JSON. A nested field is named with dots, as in `applicant.race`."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from ...fairness.arrow import as_text, flattened, pc
from ...fairness.errors import FairkeepError
from .batches import IncompleteFileError, RawBatch, ReadRequest
from .columns import column_key, locate
from .text import TextBlock, decode, joined, read_blocks

MAX_DEPTH = 8
MAX_DOCUMENT = 256 << 20
MAX_OBJECTS = 2_000_000
_SAMPLE_LINES = 20
_TOO_DEEP = f"it nests more than {MAX_DEPTH} levels deep; flatten it"
# Numbers stay as written, so that long ids keep every digit.
_parse = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode

JsonObject = dict[str, Any]


def read_json_lines(stream: IO[bytes], request: ReadRequest) -> Iterator[RawBatch]:
    def batches() -> Iterator[RawBatch]:
        for whole in read_blocks(stream):
            if len((block := whole.after(request.skip)).lines):
                batch = _read_uniform(block, request) or _sheet(_parsed(block))
                yield replace(batch, watermark=block.watermark, unfinished=not block.terminated)

    return _select_columns(batches(), request)


def read_json(stream: IO[bytes], request: ReadRequest) -> Iterator[RawBatch]:
    """A list of records, alone or as the only such list in an object."""
    data = stream.read(MAX_DOCUMENT + 1)
    if len(data) > MAX_DOCUMENT or data.count(b"{") + data.count(b"[") > MAX_OBJECTS:
        raise FairkeepError(
            f"it is a JSON document of over {MAX_DOCUMENT >> 20} MB or {MAX_OBJECTS:,} objects; "
            "use JSON Lines"
        )
    try:
        document = _parse(decode(data))
    except json.JSONDecodeError as error:
        raise IncompleteFileError(
            f"it is not valid JSON at line {error.lineno}; correct it"
        ) from None
    except RecursionError:
        raise FairkeepError(_TOO_DEEP) from None
    if isinstance(document, dict):
        lists = [part for part in document.values() if isinstance(part, list)]
        lists = [part for part in lists if not part or isinstance(part[0], dict)]
        document = lists[0] if len(lists) == 1 else [document]
    return _select_columns([_sheet(enumerate(document, start=1))], request)


def _select_columns(batches: Iterable[RawBatch], request: ReadRequest) -> Iterator[RawBatch]:
    """Narrows to the wanted columns. A record may omit a field, but some record must have it."""
    seen: dict[str, None] = {}
    for batch in batches:
        seen |= dict.fromkeys(batch.columns)
        if request.columns is None:
            locate(list(seen), None)
            yield batch
            continue
        columns = {}
        for name in request.columns:
            copies = [v for k, v in batch.columns.items() if column_key(k) == column_key(name)]
            exact = batch.columns.get(name)
            columns[name] = _merged(copies, exact, len(batch.lines))
        yield replace(batch, columns=columns)
    if seen and not request.skip:
        request.locate(list(seen))


def _merged(copies: list[pa.Array], exact: pa.Array | None, rows: int) -> pa.Array:
    if len(copies) < 2:
        return copies[0] if copies else pa.nulls(rows, pa.string())
    ordered = sorted(copies, key=lambda copy: copy is not exact)
    return pc.coalesce(*(copy.cast(pa.string()) for copy in ordered))


def _parsed(block: TextBlock) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(block.lines.to_pylist(), start=block.first):
        if line.strip():
            try:
                yield number, _parse(line)
            except json.JSONDecodeError:
                yield number, None
            except RecursionError:
                raise FairkeepError(_TOO_DEEP) from None


def _flat(record: JsonObject, prefix: str = "", depth: int = 1) -> JsonObject:
    if depth > MAX_DEPTH:
        raise FairkeepError(_TOO_DEEP)
    if not prefix and dict not in map(type, record.values()):
        return record
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.", depth + 1)
        else:
            flat[prefix + key] = value
    return flat


def _sheet(numbered: Iterable[tuple[int, Any]]) -> RawBatch:
    records, lines, bad_lines, names = [], [], [], {}
    for line, record in numbered:
        if isinstance(record, dict):
            records.append(_flat(record))
            names.update(records[-1])
            lines.append(line)
        else:
            bad_lines.append((line, "not a JSON object"))
    locate(list(names), None)
    columns = {name: as_text([record.get(name) for record in records]) for name in names}
    return RawBatch(columns, np.array(lines, dtype=np.int64), bad_lines)


def _read_uniform(block: TextBlock, request: ReadRequest) -> RawBatch | None:
    """The block's rows, if all have the keys and types of the first few.

    Arrow is several times faster than `json`, but cannot skip a bad line or mix types in a column.
    """
    if not request.columns or not block.terminated:
        return None
    try:
        sample: JsonObject = {}
        for line in block.lines[:_SAMPLE_LINES].to_pylist():
            record = _flat(json.loads(line))
            sample |= {key: value for key, value in record.items() if sample.get(key) is None}
        names = list(sample)
        used = [names[at] for places in request.locate(names).values() for at in places]
    except (ValueError, AttributeError, RecursionError):
        return None
    text = bytes(joined(block.lines))
    for whole_numbers in (pa.int64(), pa.float64()):
        kinds = {bool: pa.bool_(), int: whole_numbers, float: pa.float64()}
        types = {name: kinds.get(type(sample[name]), pa.string()) for name in used}
        options = pyarrow.json.ParseOptions(
            explicit_schema=pa.schema(_nested(types)), unexpected_field_behavior="ignore"
        )
        try:
            table = pyarrow.json.read_json(pa.py_buffer(text), None, options)
        except pa.ArrowInvalid:
            continue
        table = flattened(table)
        columns = {name: table[name].combine_chunks() for name in types}
        if table.num_rows == len(block.lines) and all(
            _is_lossless(name, column, text) for name, column in columns.items()
        ):
            return RawBatch(columns, block.first + np.arange(len(block.lines)))
    return None


def _is_lossless(name: str, column: pa.Array, text: bytes) -> bool:
    """Whether no digit was rounded away, and no null stands for a key with another spelling."""
    if pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53:
        return False
    return not column.null_count or text.count(f'"{name.split(".")[-1]}"'.encode()) >= len(column)


def _nested(types: dict[str, pa.DataType]) -> dict[str, pa.DataType]:
    inner: dict[str, dict[str, pa.DataType]] = {}
    for name, kind in types.items():
        if "." in name:
            parent, child = name.split(".", 1)
            inner.setdefault(parent, {})[child] = kind
    leaves = {name: kind for name, kind in types.items() if "." not in name}
    return leaves | {parent: pa.struct(_nested(fields)) for parent, fields in inner.items()}
