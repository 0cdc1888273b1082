"""The append-only, hash-chained record of every alarm, proposal and decision."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from enum import StrEnum
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from ..fairness.errors import FairkeepError
from ..settings import Monitor
from .published import damage_named, from_json, read_file, to_json, write_file

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SYSTEM = "fairkeep"
"""The actor of entries that no person made."""
MAX_NAME = 100
COPY, LAST_WHOLE = "ledger.jsonl", "ledger.last-whole.jsonl"


class Kind(StrEnum):
    """What an entry records."""

    SETTINGS = "settings"
    ERASED = "erased"
    WITHDRAWN = "withdrawn"
    RESTORED = "restored"
    # About an incident
    OPENED = "opened"
    ALARM = "alarm"
    WORSENED = "worsened"
    ACKNOWLEDGED = "acknowledged"
    SNOOZED = "snoozed"
    REMINDED = "reminded"
    RESOLVED = "resolved"
    # About retraining
    WAITING = "waiting"
    NO_SAFE_REPAIR = "no_safe_repair"
    # About a change
    PROPOSED = "proposed"
    ENDORSED = "endorsed"
    APPROVED = "approved"
    REJECTED = "rejected"
    SUPERSEDED = "superseded"
    LIVE = "live"
    VERIFIED = "verified"
    INEFFECTIVE = "ineffective"
    ROLLED_BACK = "rolled_back"


@cache
def _code_version() -> str:
    return version("fairkeep")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """Who did what, when and why. It holds aggregates, and nothing about a decision's subject."""

    seq: int
    previous: str
    """The hash of the entry before."""
    kind: Kind
    actor: str
    reason: str
    as_of: date
    """The last day of data that had been judged."""
    settings: str
    """The hash of the monitor's settings; the latest `settings` entry holds them whole."""
    incident: str | None = None
    change: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    at: datetime = field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    code: str = field(default_factory=_code_version)


@dataclass(frozen=True)
class Head:
    """The newest entry, noted outside the store so that cutting the ledger's end shows."""

    seq: int = 0
    hash: str = ""


@dataclass(frozen=True)
class StoredEntry:
    """One stored entry: its exact text, and the SHA-256 of that text."""

    seq: int
    entry: str
    hash: str


def name_key(name: str) -> str:
    """What two spellings of one actor's name share."""
    return name.strip().casefold()


def is_persons_name(name: str) -> bool:
    key = name_key(name)
    return 0 < len(key) <= MAX_NAME and key.isprintable() and key != SYSTEM


def as_json_lines(links: Sequence[StoredEntry]) -> bytes:
    return b"".join(to_json(link) + b"\n" for link in links)


def digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def append(con: DuckDBPyConnection, entry: Entry) -> StoredEntry:
    text = to_json(entry).decode()
    return store_link(con, StoredEntry(entry.seq, text, digest(text)))


def store_link(con: DuckDBPyConnection, link: StoredEntry) -> StoredEntry:
    con.execute("INSERT INTO ledger VALUES (?, ?, ?)", [link.seq, link.entry, link.hash])
    return link


def stored_links(con: DuckDBPyConnection) -> list[StoredEntry]:
    rows = con.execute("SELECT seq, entry, hash FROM ledger ORDER BY seq").fetchall()
    return [StoredEntry(*row) for row in rows]


def published_links(monitor: Monitor, name: str = COPY) -> list[StoredEntry]:
    """The ledger as of the last write, read without the store."""
    path = monitor.folder / name
    lines = path.read_bytes().splitlines() if path.exists() else []
    with damage_named(path):
        return [from_json(StoredEntry, line) for line in lines]


def entries(links: Sequence[StoredEntry]) -> list[Entry]:
    """The readable entries. `chain_faults` reports any other, and monitoring goes on meanwhile."""
    found = []
    for link in links:
        with suppress(ValidationError):
            found.append(from_json(Entry, link.entry))
    return found


def head_of(links: Sequence[StoredEntry]) -> Head:
    return Head(links[-1].seq, links[-1].hash) if links else Head()


def noted_head(monitor: Monitor) -> Head | None:
    try:
        return read_file(Head, monitor.folder / "ledger.head")
    except FairkeepError:
        return None


def chain_faults(links: Sequence[StoredEntry], head: Head | None) -> list[str]:
    """How the ledger differs from what was written; empty when it is whole."""
    before = Head()
    for link in links:
        if link.seq != before.seq + 1:
            return [f"ledger entry {before.seq + 1} is missing or out of place"]
        read = entries([link])
        if digest(link.entry) != link.hash or not read or read[0].seq != link.seq:
            return [f"ledger entry {link.seq} was altered"]
        if read[0].previous != before.hash:
            return [f"ledger entry {link.seq} does not follow the one before; one was altered"]
        before = Head(link.seq, link.hash)
    if head is None:
        return (
            ["ledger.head is missing or damaged, so the ledger's end is unproven"] if links else []
        )
    # The head may lag: a run can be killed between its commit and noting the new head.
    if head.seq > len(links):
        return [f"the ledger ends at entry {len(links)}, but {head.seq} entries were written"]
    if head_of(links[: head.seq]) != head:
        return [f"the ledger was rewritten at or before entry {head.seq}"]
    return []


def publish_links(monitor: Monitor, links: Sequence[StoredEntry]) -> bool:
    """Copies the ledger out for readers, and says whether it is whole.

    The head of a damaged ledger stays where it was, so that later runs do not cover the damage,
    and the copy from before the damage is set aside.
    """
    head = noted_head(monitor)
    whole = not chain_faults(links, head)
    copy, kept = monitor.folder / COPY, monitor.folder / LAST_WHOLE
    if not whole and copy.exists() and not kept.exists():
        write_file(kept, copy.read_bytes())
    write_file(copy, as_json_lines(links))
    if whole and head != head_of(links):
        write_file(monitor.folder / "ledger.head", to_json(head_of(links)))
    return whole
