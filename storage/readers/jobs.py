"""Reads one file for ingest. It touches no store, so it can run on any worker."""

import math
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...fairness.arrow import flags, pc
from ...fairness.data import Missing
from ...fairness.errors import FairkeepError
from ...fairness.labels import quoted_values
from .files import DeniedError, File, digests, local_stamp, open_file
from .formats import read_sheets
from .rows import Batch, Field, FieldType, typed_rows
from .sheet import IncompleteFileError, ReadOptions, Sheet, UnusableFileError
from .times import TimestampParser

WRITING_SECONDS = 900
"""A file that has not changed for this long is no longer being written."""
_PAUSE_SECONDS = 1.5
_HOPELESS_ROWS = 200_000


@dataclass(frozen=True)
class Plan:
    """How to read any file of one feed."""

    fields: tuple[Field, ...]
    """The id comes first, if the feed has one."""
    header: tuple[str, ...] | None
    timezone: str
    date_format: str | None
    missing: Missing
    max_bad_share: float
    order: str | None = None
    """The order of day and month that the feed's other files have shown."""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(field.column for field in self.fields))


@dataclass(frozen=True)
class Earlier:
    """What was read of the file before."""

    size: int = 0
    digest: str = ""
    settled: int = 0


@dataclass(frozen=True)
class ReadJob:
    file: File
    plan: Plan
    earlier: Earlier
    ends_lines: bool = False
    """Whether the feed's other files end with a line end."""
    waited: bool = False
    """Whether an earlier run has waited for the file, as it is now."""


@dataclass(frozen=True)
class Opened:
    """Comes first. `skip` is the number of lines left out because the file only grew."""

    digest: str
    size: int = 0
    skip: int = 0


@dataclass(frozen=True)
class Closed:
    """Comes last. With a `refusal`, the batches before it must not be kept."""

    settled: int = 0
    order: str | None = None
    cut: str | None = None
    """Where the file stops without a line end: in a field, which may yet grow, or else `line`."""
    refusal: FairkeepError | None = None
    waiting: bool = False
    """The file is still being written, so its refusal is no fault."""
    is_sorted: bool = False
    """Whether the rows are in order of group or decision, so that a part of them misleads."""
    last_line_bad: bool = False


Event = Opened | Batch | Closed


def read_file(job: ReadJob) -> Iterator[Event]:
    """What the file holds, a batch at a time; nothing if it has gone since it was listed."""
    file, earlier = job.file, job.earlier
    try:
        with open_file(file.address) as stream:
            size = stream.seek(0, os.SEEK_END)
            digest, start = digests(stream, file.name, size, earlier.size)
            skip = earlier.settled if start == earlier.digest else 0
            yield Opened(digest, size, skip)
            request = ReadOptions(job.plan.columns, job.plan.header, skip)
            for event in read_rows(read_sheets(stream, file.name, request), job.plan, skip):
                yield _unless_unfinished(event, job) if isinstance(event, Closed) else event
    except FileNotFoundError:
        return
    except (PermissionError, DeniedError):
        yield Opened("", file.size)
        cause = "permission to read it was denied, or it is archived; grant that, or restore it"
        yield Closed(refusal=UnusableFileError(cause))


def _unless_unfinished(closed: Closed, job: ReadJob) -> Closed:
    """Holds back a file that is still being written, where a part of it would mislead."""
    age = time.time() - job.file.written
    fresh = abs(age) < WRITING_SECONDS
    if isinstance(closed.refusal, IncompleteFileError):
        return replace(closed, waiting=fresh and not job.waited)
    if closed.refusal or not closed.is_sorted:
        return closed
    cut_short = closed.cut and (closed.last_line_bad or (fresh and job.ends_lines))
    if fresh and not cut_short and "://" not in job.file.address:
        time.sleep(min(max(_PAUSE_SECONDS - age, 0), _PAUSE_SECONDS))
        cut_short = local_stamp(Path(job.file.address).stat()) != job.file.stamp
    if not cut_short:
        return closed
    cause = "it is sorted and stops short, so its rows would mislead; deliver it whole"
    return replace(closed, refusal=UnusableFileError(cause), waiting=fresh)


def read_whole_file(job: ReadJob) -> list[Event]:
    """`read_file`, in a form that a worker can send back."""
    return list(read_file(job))


def read_rows(sheets: Iterable[Sheet], plan: Plan, settled: int = 0) -> Iterator[Batch | Closed]:
    column = next((field.column for field in plan.fields if field.kind is FieldType.TIME), "")
    clock = TimestampParser(column, plan.timezone, plan.date_format, plan.order)
    rows, causes, first_line, closed = 0, Counter[str](), {}, Closed(settled)
    new_values = Counter[str]()
    try:
        for sheet in sheets:
            closed = replace(closed, settled=max(closed.settled, sheet.settled))
            if sheet.unfinished:
                cut = (field.name for field in plan.fields if field.column in sheet.open_end)
                closed = replace(closed, cut=next(cut, "line"))
            if not len(sheet.lines) and not sheet.broken:
                continue
            batch = typed_rows(sheet, plan.fields, clock, plan.missing)
            rows += len(sheet.lines) + len(sheet.broken)
            if len(batch.bad):
                totals = batch.bad.group_by("cause").aggregate([("line", "min"), ("line", "count")])
                for each in totals.to_pylist():
                    causes[each["cause"]] += each["line_count"]
                    first_line.setdefault(each["cause"], each["line_min"])
                new_values.update(batch.bad["value"].drop_null().to_pylist())
            closed = replace(
                closed,
                is_sorted=closed.is_sorted or _is_sorted(batch.rows, plan.fields),
                last_line_bad=sheet.unfinished and len(batch.bad) > 0,
            )
            yield batch
            if causes.total() > max(_HOPELESS_ROWS, max(0.9, plan.max_bad_share) * rows):
                break
    except FairkeepError as error:
        yield Closed(refusal=error)
        return
    except pa.ArrowException:
        yield Closed(refusal=FairkeepError("a column has a type that is not text, number or time"))
        return
    closed = replace(closed, order=clock.order)
    if causes.total() > math.ceil(plan.max_bad_share * rows - 1e-9):
        [(cause, _)] = causes.most_common(1)
        any_good = causes.total() < rows  # If not, the column may be some other one.
        refusal = UnusableFileError(
            f"{causes.total():,} of its {rows:,} rows are bad, most often because {cause}, first "
            f"at line {first_line[cause]}; mend them, or raise max_bad_share",
            f". The new values are {quoted_values(new_values)}" if new_values and any_good else "",
        )
        closed = replace(closed, refusal=refusal)
    yield closed


def _is_sorted(rows: pa.Table, fields: tuple[Field, ...]) -> bool:
    """Whether a group, the decision or the score's half changes far less often than by chance."""
    for field in fields:
        column = rows[field.name][:: max(len(rows) // 5_000, 1)] if len(rows) else None
        if column is not None and (field.attribute or field.name in ("decision", "score")):
            values = column.combine_chunks()
            if field.kind is FieldType.NUMBER:
                codes = flags(pc.greater(values, pc.approximate_median(values))).astype(np.int64)
            else:
                codes = np.asarray(values.indices.fill_null(-1)) + 1
            by_chance = len(codes) - (np.bincount(codes) ** 2).sum() / len(codes)
            if by_chance >= 10 and np.count_nonzero(np.diff(codes)) < by_chance / 4:
                return True
    return False
