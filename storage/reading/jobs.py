"""Reads one file for ingest. It touches no store, so it can run on any worker."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from ...fairness.data import Missing
from ...fairness.errors import FairkeepError
from .files import File, digests, open_file
from .formats import read_sheets
from .rows import Batch, Field, Kind, typed_rows
from .sheet import Request, Sheet, UnusableFileError
from .times import Clock


@dataclass(frozen=True)
class Plan:
    """How to read any file of one feed."""

    fields: tuple[Field, ...]
    """The id comes first."""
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
class Job:
    file: File
    plan: Plan
    earlier: Earlier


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
    """The field in which the file stops without a line end, and which may yet grow."""
    refusal: FairkeepError | None = None


Event = Opened | Batch | Closed


def read_file(job: Job) -> Iterator[Event]:
    """What the file holds, a batch at a time; nothing if it has gone since it was listed."""
    file, earlier = job.file, job.earlier
    try:
        with open_file(file.address) as stream:
            size = stream.seek(0, os.SEEK_END)
            digest, start = digests(stream, size, earlier.size)
            skip = earlier.settled if start == earlier.digest else 0
            yield Opened(digest, size, skip)
            request = Request(job.plan.columns, job.plan.header, skip)
            yield from read_rows(read_sheets(stream, file.name, request), job.plan, skip)
    except FileNotFoundError:
        return
    except PermissionError:
        yield Opened("")
        yield Closed(refusal=UnusableFileError("permission to read it was denied; grant it"))


def read_whole_file(job: Job) -> list[Event]:
    """`read_file`, in a form that a worker can send back."""
    return list(read_file(job))


def read_rows(sheets: Iterable[Sheet], plan: Plan, settled: int = 0) -> Iterator[Batch | Closed]:
    time = next((field.column for field in plan.fields if field.kind is Kind.TIME), "")
    clock = Clock(time, plan.timezone, plan.date_format, plan.order)
    rows, causes, first_line, cut = 0, Counter[str](), {}, None
    try:
        for sheet in sheets:
            settled = max(settled, sheet.settled)
            cut = next((field.name for field in plan.fields if field.column in sheet.open_end), cut)
            if not len(sheet.lines) and not sheet.broken:
                continue
            batch = typed_rows(sheet, plan.fields, clock, plan.missing)
            rows += len(sheet.lines) + len(sheet.broken)
            for cause, lines in batch.bad.items():
                causes[cause] += len(lines)
                first_line.setdefault(cause, lines[0])
            yield batch
    except FairkeepError as error:
        yield Closed(refusal=error)
        return
    except pa.ArrowException:
        yield Closed(refusal=FairkeepError("a column has a type that is not text, number or time"))
        return
    closed = Closed(settled, clock.order, cut)
    if causes.total() > math.ceil(plan.max_bad_share * rows - 1e-9):
        [(cause, _)] = causes.most_common(1)
        refusal = UnusableFileError(
            f"{causes.total():,} of its {rows:,} rows are bad, most often because {cause}, first "
            f"at line {first_line[cause]}; mend them, or raise max_bad_share"
        )
        closed = replace(closed, refusal=refusal)
    yield closed
