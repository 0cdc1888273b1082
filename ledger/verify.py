"""Checks that the ledger and the policy files are as they were written."""

from collections.abc import Sequence

from ..fairness.errors import FairkeepError
from ..settings import Monitor
from ..storage import chain
from ..storage.chain import StoredEntry
from ..storage.policies import current_hash, policy_folder, verify_policy
from ..storage.store import RUN_PATIENCE, open_store
from .events import decode
from .record import Change, Record
from .recovery import catch_up


def verify(monitor: Monitor, witness: str | None = None) -> tuple[list[str], chain.Head]:
    """What is altered, and the ledger's head. `witness` is an entry's hash kept elsewhere."""
    if not monitor.store.exists():
        return faults_of(monitor, []), chain.Head()
    catch_up(monitor, RUN_PATIENCE)
    with open_store(monitor) as con:
        entries = chain.stored_entries(con)
        faults = faults_of(monitor, entries)
        try:
            copy = chain.published_entries(monitor)
        except FairkeepError:
            copy = None
        head = chain.noted_head(monitor) or chain.Head()
    # The copy may lag behind the store after a kill, but it is written before the head.
    if not faults and (copy is None or copy != entries[: max(len(copy), head.seq)]):
        faults.append("ledger.jsonl differs from the ledger in the store")
    if witness and witness not in {stored.hash for stored in entries}:
        faults.append("no ledger entry has the given hash")
    return faults, chain.head_of(entries)


def faults_of(monitor: Monitor, entries: Sequence[StoredEntry]) -> list[str]:
    """The faults of a ledger, stored or published, and of the policies that it names."""
    if faults := ledger_faults(monitor, entries):
        return faults
    record = Record.of(entries)
    faults = [
        fault for change in record.changes.values() for fault in policy_faults(monitor, change)
    ]
    return faults + export_faults(monitor, record)


def ledger_faults(monitor: Monitor, entries: Sequence[StoredEntry]) -> list[str]:
    unreadable = (stored.seq for stored in entries if decode(stored.entry) is None)
    return chain.chain_faults(entries, chain.noted_head(monitor)) or [
        f"ledger entry {seq} cannot be read" for seq in unreadable
    ]


def export_faults(monitor: Monitor, record: Record) -> list[str]:
    approved = record.exported
    if current_hash(monitor.policies) == (approved and approved.sha256):
        return []
    return ["policies/current.json does not name the approved policy"]


def policy_faults(monitor: Monitor, change: Change) -> list[str]:
    try:
        verify_policy(policy_folder(monitor.policies, change.sha256), change.sha256)
    except FairkeepError:
        return [f"the policy files of {change.id} were altered or removed"]
    return []
