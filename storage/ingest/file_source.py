"""Finds what is new in a feed's files, and loads it."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from ...fairness.data import Executor
from ..readers.batches import AmbiguousError
from ..readers.columns import MissingColumnError
from ..readers.files import SourceFile
from ..readers.jobs import (
    Conventions,
    PreviousRead,
    ReadEvent,
    ReadJob,
    ReadPlan,
    ReadStart,
    read_file,
    read_whole_file,
)
from .loader import Loader, Reading

Progress = Callable[[str], object]
_BYTES_PER_WAVE = 256 << 20
_PREFETCH_BYTES = 16 << 20


class FileSource:
    """The files of one feed, and what has been read of them."""

    def __init__(self, loader: Loader, executor: Executor, progress: Progress) -> None:
        self.loader, self.executor, self.progress = loader, executor, progress
        self.shape = loader.feed.shape
        self.accepted: dict[str, Reading] = {}
        """The last reading of each path that was not refused."""
        self.contents: dict[str, list[Reading]] = {}
        self.replaced: dict[int, int] = {}
        """For each edition that was read again, the line after which its old rows are outdated."""
        self.conventions = Conventions()
        self.last_report = time.monotonic()
        self.withdrawn = {digest for (digest,) in loader.con.execute("FROM withdrawn").fetchall()}
        for reading in loader.earlier:
            self._remember(reading)

    def load(self, files: list[SourceFile], plan: ReadPlan) -> None:
        # A file that was waited for, or could not be opened, is tried again though unchanged.
        seen = {
            r.path: r.digest and not r.waiting and (r.stamp, r.shape) for r in self.loader.earlier
        }
        fresh = [file for file in files if seen.get(file.name) != (file.stamp, self.shape)]
        before = self.conventions
        self._read(fresh, plan)
        if self.conventions != before:  # They may settle the files that were ambiguous.
            codes = {r.path: r.refusal_code for r in [*self.loader.earlier, *self.loader.readings]}
            ambiguous = {p for p, code in codes.items() if code.startswith(AmbiguousError.__name__)}
            self._read([file for file in files if file.name in ambiguous], plan)

    def outdated(self) -> str | None:
        """A SQL condition for the stored rows that were read again."""
        numbers: dict[int, list[str]] = {}
        for reading in self.loader.earlier:
            if reading.edition in self.replaced:
                numbers.setdefault(self.replaced[reading.edition], []).append(str(reading.number))
        parts = (f"line > {line} AND reading IN ({', '.join(of)})" for line, of in numbers.items())
        return " OR ".join(parts) or None

    def _read(self, files: list[SourceFile], plan: ReadPlan) -> None:
        texts = [reading for reading in self.accepted.values() if reading.settled]
        ends_lines = bool(texts) and not any(reading.cut for reading in texts)
        waited = {(r.path, r.stamp) for r in self.loader.earlier if r.refusal}

        def job(file: SourceFile) -> ReadJob:
            last = self.accepted.get(file.name)
            earlier = PreviousRead()
            if last and last.shape == self.shape:
                earlier = PreviousRead(last.size, last.digest, last.settled)
            has_waited = (file.name, file.stamp) in waited
            return ReadJob(file, plan, earlier, self.conventions, ends_lines, has_waited)

        done = 0
        for wave in _waves(files):
            sent_with, results = self.conventions, [[]] * len(wave)
            if self.executor is not map and len(wave) > 1:
                results = self.executor(read_whole_file, list(map(job, wave)))
            for file, events in zip(wave, results, strict=True):
                # A worker may not see a file that is here, nor know what the files before it show.
                if not events or sent_with != self.conventions:
                    events = read_file(job(file))
                    events = _prefetched(events) if file.size > _PREFETCH_BYTES else events
                done += 1
                self._load_file(file, self._reported(events, f"file {done:,} of {len(files):,}"))

    def _reported(self, events: Iterable[ReadEvent], place: str) -> Iterator[ReadEvent]:
        for event in events:
            yield event
            if time.monotonic() - self.last_report > 2:
                self.last_report, loader = time.monotonic(), self.loader
                self.progress(
                    f"Reading {loader.feed.name}: {place}, {loader.inserted:,} rows stored"
                )

    def _load_file(self, file: SourceFile, events: Iterator[ReadEvent]) -> None:
        if not isinstance(start := next(events, None), ReadStart):
            return
        last, reading = self.accepted.get(file.name), self.loader.begin(file.name)
        reading.stamp, reading.size, reading.digest = file.stamp, start.size, start.digest
        if start.digest in self.withdrawn:
            return None
        if not start.digest and last and last.stamp == file.stamp:
            # It was archived after it was read, so its stored rows stand.
            reading.digest, reading.edition = last.digest, last.edition
            return None
        unchanged = last if last and last.digest == start.digest else None
        # A file that goes back to its own earlier content is a correction; a copy is a replay.
        copies = [r for r in self.contents.get(start.digest, ()) if r.path != file.name]
        same = [unchanged, *copies] if unchanged else copies
        reading.written = min((r.written for r in same), default=file.written)
        if known := next((r for r in same if r.shape == self.shape), None):
            reading.settled, reading.style, reading.cut = known.settled, known.style, known.cut
            reading.edition = unchanged.edition if unchanged else reading.edition
            if unchanged or not last:
                return self._remember(reading)
            # Stored rows of this path may differ from what it now holds.
            reading.written = file.written
        reading.again = last.shape != self.shape if last else bool(same)
        if start.skip and last:
            reading.edition = last.edition
        result = self.loader.load(reading, events, start.skip + 1)
        reading.settled, reading.cut = result.watermark, result.cut
        reading.style = result.conventions.style
        if unchanged and isinstance(result.refusal, MissingColumnError):
            # The file is older than a column that the settings have since named. Its rows stay.
            reading.refusal, reading.edition = None, unchanged.edition
        elif unchanged and not result.refusal:
            self.replaced[unchanged.edition] = 0
        elif start.skip and last and last.cut and not result.refusal:
            self.replaced[last.edition] = start.skip
        return self._remember(reading)

    def _remember(self, reading: Reading) -> None:
        if not reading.refusal:
            self.accepted[reading.path] = reading
            self.contents.setdefault(reading.digest, []).append(reading)
            if reading.style and reading.shape == self.shape:
                known, shown = self.conventions, Conventions.from_style(reading.style)
                self.conventions = Conventions(
                    known.date_order or shown.date_order,
                    {**known.decimal_marks, **shown.decimal_marks},
                )


def _waves(files: list[SourceFile]) -> Iterator[list[SourceFile]]:
    """Runs of files that together fit in memory. A larger file is alone, and so is streamed."""
    wave, size = [], 0
    for file in files:
        if size + file.size > _BYTES_PER_WAVE:
            yield wave
            wave, size = [], 0
        wave.append(file)
        size += file.size
    yield wave


def _prefetched(events: Iterator[ReadEvent]) -> Iterator[ReadEvent]:
    """Reads each batch while the one before is being written."""
    with ThreadPoolExecutor(1) as thread:
        event = next(events, None)
        while event:
            coming = thread.submit(next, events, None)
            yield event
            event = coming.result()
