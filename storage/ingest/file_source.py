"""Decides what is new in a feed's files, and takes it."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ...fairness.data import Spread
from ...fairness.errors import FairkeepError
from ..readers.files import File
from ..readers.jobs import Closed, Earlier, Event, Opened, Plan, ReadJob, read_file, read_whole_file
from ..readers.sheet import MissingColumnError
from ..readers.times import AMBIGUOUS
from .loader import Loader, Reading

Progress = Callable[[str], object]
_BYTES_A_WAVE = 256 << 20
_SMALL = 16 << 20


class Folder:
    """The files of one feed, and what has been read of them."""

    def __init__(self, intake: Loader, spread: Spread, progress: Progress) -> None:
        self.intake, self.spread, self.progress = intake, spread, progress
        self.shape = intake.feed.shape
        self.taken: dict[str, Reading] = {}
        """The last reading of each path that was not refused."""
        self.contents: dict[str, list[Reading]] = {}
        self.replaced: dict[int, int] = {}
        """The editions whose rows were read afresh, each after the given line."""
        self.order: str | None = None
        self.told = time.monotonic()
        self.withdrawn = {digest for (digest,) in intake.con.execute("FROM withdrawn").fetchall()}
        for reading in intake.earlier:
            self._remember(reading)

    def take(self, files: list[File], plan: Plan) -> None:
        # A file that was waited for, or could not be opened, is tried again though unchanged.
        seen = {
            r.path: r.digest and not r.waiting and (r.stamp, r.shape) for r in self.intake.earlier
        }
        fresh = [file for file in files if seen.get(file.name) != (file.stamp, self.shape)]
        self._read(fresh, plan)
        if self.order and fresh:
            # Another file has since shown whether the day or the month comes first.
            refusals = {r.path: r.refusal for r in [*self.intake.earlier, *self.intake.readings]}
            doubtful = {p for p, cause in refusals.items() if AMBIGUOUS in (cause or "")}
            self._read([file for file in files if file.name in doubtful], plan)

    def outdated(self) -> str | None:
        """The condition on the stored rows that were read afresh."""
        numbers: dict[int, list[str]] = {}
        for reading in self.intake.earlier:
            if reading.edition in self.replaced:
                numbers.setdefault(self.replaced[reading.edition], []).append(str(reading.number))
        parts = (f"line > {line} AND reading IN ({', '.join(of)})" for line, of in numbers.items())
        return " OR ".join(parts) or None

    def _read(self, files: list[File], plan: Plan) -> None:
        plan = replace(plan, order=self.order)
        texts = [reading for reading in self.taken.values() if reading.settled]
        ends_lines = bool(texts) and not any(reading.cut for reading in texts)
        waited = {(r.path, r.stamp) for r in self.intake.earlier if r.refusal}
        jobs = [
            ReadJob(file, plan, self._earlier(file), ends_lines, (file.name, file.stamp) in waited)
            for file in files
        ]
        for done, (job, events) in enumerate(zip(jobs, self._results(jobs), strict=True)):
            self._take(job.file, self._reported(events, f"file {done + 1:,} of {len(jobs):,}"))

    def _earlier(self, file: File) -> Earlier:
        last = self.taken.get(file.name)
        if last and last.shape == self.shape:
            return Earlier(last.size, last.digest, last.settled)
        return Earlier()

    def _results(self, jobs: list[ReadJob]) -> Iterator[Iterable[Event]]:
        """Each job's events: streamed here, or else read on workers, a bounded wave at a time."""
        wave, size = [], 0
        for job in jobs:
            if self.spread is map or job.file.size > _BYTES_A_WAVE or len(jobs) == 1:
                yield from self._on_workers(wave)
                yield _ahead(read_file(job)) if job.file.size > _SMALL else read_file(job)
                wave, size = [], 0
                continue
            wave.append(job)
            size += job.file.size
            if size >= _BYTES_A_WAVE or job is jobs[-1]:
                yield from self._on_workers(wave)
                wave, size = [], 0

    def _on_workers(self, jobs: list[ReadJob]) -> Iterator[Iterable[Event]]:
        for job, events in zip(
            jobs, self.spread(read_whole_file, jobs) if jobs else (), strict=True
        ):
            # A worker on another machine may not see a file that is here.
            yield events or read_file(job)

    def _reported(self, events: Iterable[Event], place: str) -> Iterator[Event]:
        for event in events:
            yield event
            if time.monotonic() - self.told > 2:
                self.told, intake = time.monotonic(), self.intake
                self.progress(
                    f"Reading {intake.feed.name}: {place}, {intake.inserted:,} rows stored"
                )

    def _take(self, file: File, events: Iterator[Event]) -> None:
        if not isinstance(opened := next(events, None), Opened):
            return
        last, reading = self.taken.get(file.name), self.intake.begin(file.name)
        reading.stamp, reading.size, reading.digest = file.stamp, opened.size, opened.digest
        if opened.digest in self.withdrawn:
            return None
        if not opened.digest and last and last.stamp == file.stamp:
            # It was archived after it was read, so its stored rows stand.
            reading.digest, reading.edition = last.digest, last.edition
            return None
        unchanged = last if last and last.digest == opened.digest else None
        # A file that goes back to its own earlier content is a correction; a copy is a replay.
        copies = [r for r in self.contents.get(opened.digest, ()) if r.path != file.name]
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
        if opened.skip and last:
            reading.edition = last.edition
        closed = self.intake.take(reading, self._in_order(events), opened.skip + 1)
        reading.settled, reading.style, reading.cut = closed.settled, closed.order, closed.cut
        if unchanged and isinstance(closed.refusal, MissingColumnError):
            # The file is older than a column that the settings have since named. Its rows stay.
            reading.refusal, reading.edition = None, unchanged.edition
        elif unchanged and not closed.refusal:
            self.replaced[unchanged.edition] = 0
        elif opened.skip and last and last.cut and not closed.refusal:
            self.replaced[last.edition] = opened.skip
        return self._remember(reading)

    def _in_order(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Closed) and self.order and event.order not in (None, self.order):
                cause = "it orders day and month unlike the other files; write all dates one way"
                event = Closed(refusal=FairkeepError(cause))
            yield event

    def _remember(self, reading: Reading) -> None:
        if not reading.refusal:
            self.taken[reading.path] = reading
            self.contents.setdefault(reading.digest, []).append(reading)
            if reading.shape == self.shape:
                self.order = self.order or reading.style


def _ahead(events: Iterator[Event]) -> Iterator[Event]:
    """Reads each batch while the one before is being written."""
    with ThreadPoolExecutor(1) as thread:
        event = next(events, None)
        while event:
            coming = thread.submit(next, events, None)
            yield event
            event = coming.result()
