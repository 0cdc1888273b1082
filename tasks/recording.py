"""The one way to write to a monitor's ledger: entries and their alerts commit together."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

from duckdb import DuckDBPyConnection

from ..fairness.errors import FairkeepError
from ..settings import Monitor
from ..storage import ledger, outbox
from ..storage.ledger import SYSTEM, Entry, Head, Kind
from ..storage.outbox import Alert
from ..storage.policies import set_current
from ..storage.published import mark_unpublished, to_json, to_plain, unpublished_marks, write_file
from ..storage.record import Change, Problem, Record, Stage
from ..storage.removals import publish_removals
from ..storage.status import load_last_run, publish_status, summarize
from ..storage.store import RUN_PATIENCE, open_store, transaction
from .channels import CHANNELS

_GATED_BY = frozenset(
    {"groups", "bands", "segment", "tolerance", "max_accuracy_loss", "selection_rate"}
)


class Recorder:
    """An open transaction on a monitor's ledger and outbox."""

    def __init__(self, monitor: Monitor, con: DuckDBPyConnection, as_of: date | None) -> None:
        self.monitor, self.con = monitor, con
        self.links = ledger.stored_links(con)
        self.faults = ledger.chain_faults(self.links, ledger.noted_head(monitor))
        self.record = Record.of(self.links)
        self.last_run = load_last_run(con)
        self.as_of = as_of or (self.last_run.as_of if self.last_run else monitor.today())
        self._settings = _without_secrets(monitor.model_dump(mode="json"))
        self._settings_hash = ledger.digest(json.dumps(self._settings, sort_keys=True))

    def note(
        self,
        kind: Kind,
        reason: str,
        *,
        actor: str = SYSTEM,
        incident: str | None = None,
        change: str | None = None,
        **details: Any,
    ) -> Entry:
        """Appends an entry. One about a change also joins the story of the change's incident."""
        if kind is not Kind.SETTINGS:
            self.note_settings()
        if change in self.record.changes:
            incident = incident or self.record.changes[change].proposed.incident
        head = ledger.head_of(self.links)
        entry = Entry(
            seq=head.seq + 1,
            previous=head.hash,
            kind=kind,
            actor=actor,
            reason=reason,
            as_of=self.as_of,
            settings=self._settings_hash,
            incident=incident,
            change=change,
            details={name: to_plain(value) for name, value in details.items()},
        )
        self.links.append(ledger.append(self.con, entry))
        self.record.add(entry)
        return entry

    def note_settings(self) -> None:
        """Records the settings whenever they differ from the last recorded ones."""
        last = self.record.last(Kind.SETTINGS)
        if last is None:
            self.note(Kind.SETTINGS, "Monitoring began.", settings=self._settings)
        elif last.settings != self._settings_hash:
            before = last.details["settings"]
            changed = [key for key, value in self._settings.items() if before.get(key) != value]
            self.note(Kind.SETTINGS, f"Changed: {', '.join(changed)}.", settings=self._settings)
            if _GATED_BY.intersection(changed):
                self.supersede("It was tested under other settings.")

    def supersede(self, reason: str) -> None:
        """Withdraws any open proposal, which the reason has put out of date."""
        for change in self.record.changes_in(Stage.PROPOSED):
            self.note(Kind.SUPERSEDED, reason, change=change.id)

    def open(self, problem: Problem, reason: str, **details: Any) -> Entry:
        incident = f"{self.monitor.name}-i{len(self.record.incidents) + 1}"
        return self.note(Kind.OPENED, reason, incident=incident, problem=problem, **details)

    def alert(self, entry: Entry, title: str, *lines: str) -> None:
        """Queues a message about the entry, linked to its change or else to the monitor."""
        name = self.monitor.name
        page = f"changes/{entry.change}" if entry.change else f"monitors/{name}"
        alert = Alert(
            # The entry's own hash: a receiver's copy then vouches for the ledger up to there.
            id=ledger.digest(to_json(entry).decode()),
            monitor=name,
            event=entry.kind.value,
            title=f"{name}: {title}",
            lines=tuple(line for line in lines if line),
            link=f"{self.monitor.dashboard_url}/{page}",
            at=entry.at,
        )
        outbox.enqueue(self.con, alert, entry.seq, CHANNELS)


@contextmanager
def recording(
    monitor: Monitor, as_of: date | None = None, wait: float = RUN_PATIENCE
) -> Iterator[Recorder]:
    """Keeps all that is noted inside, or nothing; then publishes the result for readers."""
    with open_store(monitor, wait) as con:
        recorder = Recorder(monitor, con, as_of)
        if not recorder.links and ledger.noted_head(monitor) is None:
            write_file(monitor.folder / "ledger.head", to_json(Head()))
        if unpublished_marks(monitor):
            _publish(recorder)
        with transaction(con):
            yield recorder
            mark_unpublished(monitor)
        _publish(recorder)
        marks = unpublished_marks(monitor)
    # Closing the store finishes any erasure, so the marks stay until then.
    for mark in marks:
        mark.unlink(missing_ok=True)


def _publish(recorder: Recorder) -> None:
    monitor, con = recorder.monitor, recorder.con
    publish_removals(con, monitor)
    whole = ledger.publish_links(monitor, recorder.links)
    if whole:
        whole = _export(monitor, recorder.record.exported)
    status = summarize(recorder.record, load_last_run(con), outbox.undelivered(con), whole)
    publish_status(monitor, status)


def _export(monitor: Monitor, change: Change | None) -> bool:
    """Points the serving system at the approved policy, unless its files were altered."""
    try:
        set_current(monitor.policies, change and change.sha256)
    except FairkeepError:
        return False
    return True


def _without_secrets(value: Any) -> Any:
    """The settings, less any password or token written into an address."""
    if isinstance(value, dict):
        return {key: _without_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    if isinstance(value, str) and "://" in value:
        return re.sub(r"(?<=://)[^/\s]*@|\?\S*=\S*", "", value)
    return value
