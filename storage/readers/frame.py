"""One file as a DataFrame, for the commands that keep no store."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from ...fairness.arrow import flags, pc
from ...fairness.data import Missing
from ...fairness.errors import FairkeepError
from .files import list_files, open_file, shown
from .formats import read_sheets
from .sheet import ReadOptions, Sheet
from .times import TimestampParser
from .values import read_labels, read_numbers


def read_frame(
    path: str | Path,
    columns: Sequence[str] | None = None,
    *,
    header: Sequence[str] | None = None,
    numbers: Sequence[str] = (),
    time: str | None = None,
    timezone: str = "UTC",
    date_format: str | None = None,
    missing: Sequence[str] | None = None,
    limit: int | None = None,
    skip_broken: bool = False,
) -> pd.DataFrame:
    """The named columns of a file or a folder of files, under the names as given.

    Columns are categorical text, as spelt in the file, but for two kinds. Those in `numbers` are
    floats, unless they hold mostly words; `time` holds local times. With no quarantine to put it
    in, a broken line or an unreadable value is an error that names the line.
    """
    wanted = None if columns is None else (*columns, *numbers, *([time] if time else []))
    request = ReadOptions(
        wanted and tuple(dict.fromkeys(wanted)), tuple(header) if header else None
    )
    clock = TimestampParser(time, timezone, date_format) if time else None
    absent = None if missing is None else tuple(missing)
    sheets, rows, place = [], 0, str(path)
    files = [f.address for f in list_files([place], Path())] if Path(path).is_dir() else [place]
    try:
        for place in files:
            with open_file(place) as stream:
                for sheet in read_sheets(stream, place, request):
                    if sheet.broken and not skip_broken:
                        raise FairkeepError(
                            "line {}: {}; mend or remove it".format(*sheet.broken[0])
                        )
                    sheets.append(sheet)
                    rows += len(sheet.lines)
                    if limit and rows >= limit:
                        break
        place = str(path)
        if not rows:
            raise FairkeepError("it has no rows; name a file of decisions")
        sheets = [sheet for sheet in sheets if len(sheet.lines)]
        names = dict.fromkeys(name for sheet in sheets for name in sheet.columns)
        table = {
            name: _times(sheets, clock)
            if clock and name == time
            else _numbers(sheets, name, absent)
            if name in numbers
            else _labels(sheets, name)
            for name in names
        }
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        cause = error.strerror or "not found"
        raise FairkeepError(f"{shown(place)}: {cause}; name a file that you can read") from None
    except FairkeepError as error:
        raise error.at(shown(place)) from None
    return pa.table(table).slice(0, limit).to_pandas()


def _labels(sheets: list[Sheet], name: str) -> pa.Array:
    parts = []
    for sheet in sheets:
        values = sheet.columns.get(name)
        if values is None or pa.types.is_nested(values.type):
            values = pa.nulls(len(sheet.lines), pa.string())
        parts.append(read_labels(values, name, sheet.delimiter))
    whole = pa.chunked_array(parts).unify_dictionaries().combine_chunks()
    trimmed = pc.utf8_trim_whitespace(whole.dictionary).dictionary_encode()
    return pa.DictionaryArray.from_arrays(trimmed.indices.take(whole.indices), trimmed.dictionary)


def _numbers(sheets: list[Sheet], name: str, missing: Missing) -> pa.ChunkedArray | pa.Array:
    parts = [read_numbers(s.columns[name], name, missing, s.delimiter) for s in sheets]
    numbers, words = (pa.chunked_array(part) for part in zip(*parts, strict=True))
    if numbers.null_count > words.null_count:
        return _labels(sheets, name)
    for sheet, (_, words) in zip(sheets, parts, strict=True):
        _refuse_first(
            sheet, words.is_valid(), f"{name!r} is not a number; mend it or leave it empty"
        )
    return numbers


def _times(sheets: list[Sheet], clock: TimestampParser) -> pa.ChunkedArray:
    parts = [clock.read(sheet.columns[clock.column])[0] for sheet in sheets]
    for sheet, times in zip(sheets, parts, strict=True):
        cause = f"{clock.column!r} is not a date; mend it, or give the date format"
        _refuse_first(sheet, times.is_null(), cause)
    return pa.chunked_array(parts)


def _refuse_first(sheet: Sheet, bad: pa.Array, cause: str) -> None:
    if bad.true_count:
        raise FairkeepError(f"line {sheet.lines[flags(bad)][0]}: {cause}")
