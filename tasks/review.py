"""What people decide about changes and incidents. Each decision is one ledger transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from ..fairness.errors import FairkeepError
from ..settings import Monitor
from ..storage.ledger import Kind, is_persons_name, name_key
from ..storage.record import IN_FORCE, Change, Stage
from .recording import Recorder, recording
from .verify import policy_faults
from .versions import NEEDS_DECISIONS

MAX_REASON = 2000
PATIENCE = 30
"""Seconds that a person waits for a run to let go of the store."""


@dataclass(frozen=True)
class Signature:
    """Who decides, and why."""

    actor: str
    reason: str

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise FairkeepError("give a reason; the ledger records why each decision was made")
        if len(self.reason) > MAX_REASON:
            raise FairkeepError(f"the reason is over {MAX_REASON:,} characters; shorten it")
        if not is_persons_name(self.actor):
            raise FairkeepError("give the name of the person who decides, with --by")


def approve(monitor: Monitor, id: str, by: Signature, sha256: str | None = None) -> Change:
    """Approves and exports the policy; `sha256` is the one that the reviewer looked at.

    A retraining that names no requester takes two approvers, since either might have asked.
    """
    with _deciding(monitor) as recorder:
        change = _change(recorder, id, "approved", Stage.PROPOSED)
        if sha256 is not None and not (len(sha256) >= 8 and change.sha256.startswith(sha256)):
            raise FairkeepError(f"{id} holds the policy {change.version}, not the one given")
        if change.method not in monitor.remedies:
            raise FairkeepError(f"{change.method} is no longer in remedies; reject {id} instead")
        _refuse_damage(recorder, change)
        kind = Kind.APPROVED
        if not monitor.single_reviewer:
            if name_key(by.actor) == name_key(change.requested_by):
                raise FairkeepError(
                    f"{by.actor} asked for {id}, so another person must approve it; "
                    "a team of one sets single_reviewer = true"
                )
            endorsed = change.last(Kind.ENDORSED)
            if endorsed and name_key(by.actor) == name_key(endorsed.actor):
                raise FairkeepError(f"{by.actor} has endorsed {id}; it needs a second person")
            if not change.requested_by and not endorsed:
                kind = Kind.ENDORSED
        if kind is Kind.APPROVED:
            for earlier in recorder.record.changes_in(Stage.APPROVED):
                reason = f"{id} was approved before this went live."
                recorder.note(Kind.SUPERSEDED, reason, change=earlier.id)
        recorder.note(kind, by.reason, actor=by.actor, change=id, sha256=change.sha256)
        return recorder.record.change(id)


def reject(monitor: Monitor, id: str, by: Signature) -> Change:
    with _deciding(monitor) as recorder:
        _change(recorder, id, "rejected", Stage.PROPOSED)
        recorder.note(Kind.REJECTED, by.reason, actor=by.actor, change=id)
        return recorder.record.change(id)


def mark_live(monitor: Monitor, id: str, by: Signature, on: date | None = None) -> Change:
    """Says that the policy made every decision from the day `on`, or corrects that day."""
    with _deciding(monitor) as recorder:
        change = _change(recorder, id, "marked live", Stage.APPROVED, Stage.LIVE)
        if not monitor.decision:
            raise FairkeepError(NEEDS_DECISIONS)
        eras = recorder.record.eras
        if change.state is Stage.LIVE and eras.pop().change != id:
            raise FairkeepError(f"a later policy has replaced {id}, so its first day stands")
        learnt_until = date.fromisoformat(change.proposed.details["last_day"])
        on = _era_start(recorder, on, max(learnt_until, eras[-1].start or date.min))
        recorder.note(Kind.LIVE, by.reason, actor=by.actor, change=id, on=on)
        return recorder.record.change(id)


def rollback(monitor: Monitor, id: str, by: Signature, on: date | None = None) -> Change | None:
    """Withdraws the exported policy and returns the change that it gives way to, if any."""
    with _deciding(monitor) as recorder:
        change = _change(recorder, id, "rolled back", *IN_FORCE)
        *earlier, newest = recorder.record.changes_in(*IN_FORCE)
        if newest.id != id:
            raise FairkeepError(f"{newest.id} has replaced {id}; roll {newest.id} back first")
        restored = earlier[-1] if earlier else None
        _refuse_damage(recorder, restored)
        since = recorder.record.eras[-1].start
        entry = recorder.note(
            Kind.ROLLED_BACK,
            by.reason,
            actor=by.actor,
            change=id,
            restored=restored and restored.id,
            on=_era_start(recorder, on, since) if change.live_on and since else None,
        )
        now = f"{restored.id} is exported again" if restored else "no policy is exported now"
        recorder.alert(entry, f"{id} was rolled back", f"{by.actor} rolled it back, and {now}.")
        return restored


def acknowledge(monitor: Monitor, id: str, by: Signature, until: date | None = None) -> None:
    """Stops an incident's reminders: until the given day, or else until there is new trouble."""
    with _deciding(monitor) as recorder:
        if not recorder.record.incident(id).is_open:
            raise FairkeepError(f"{id} is already resolved")
        if until and until <= recorder.as_of:
            raise FairkeepError(f"snooze until a day after {recorder.as_of}, not {until}")
        kind = Kind.SNOOZED if until else Kind.ACKNOWLEDGED
        recorder.note(kind, by.reason, actor=by.actor, incident=id, until=until)


def require_store(monitor: Monitor) -> None:
    if not monitor.store.exists():
        raise FairkeepError(f"{monitor.name} has not run yet; start with `fairkeep run`")


@contextmanager
def _deciding(monitor: Monitor) -> Iterator[Recorder]:
    require_store(monitor)
    with recording(monitor, wait=PATIENCE) as recorder:
        recorder.note_settings()
        yield recorder


def _change(recorder: Recorder, id: str, verb: str, *states: Stage) -> Change:
    change = recorder.record.change(id)
    if change.state not in states:
        now, needed = change.state.replace("_", " "), " or ".join(states)
        raise FairkeepError(f"{id} is {now}; only a change that is {needed} can be {verb}")
    return change


def _refuse_damage(recorder: Recorder, exporting: Change | None) -> None:
    faults = recorder.faults + (policy_faults(recorder.monitor, exporting) if exporting else [])
    if faults:
        raise FairkeepError(f"{faults[0]}; restore a backup before any policy is exported")


def _era_start(recorder: Recorder, on: date | None, earliest: date) -> date:
    """A day for a new era. Dating one too early would hide a breach from the detector."""
    today = max(recorder.monitor.today(), recorder.as_of)
    if on and on < earliest:
        raise FairkeepError(f"the day must be {earliest} or later, not {on}")
    if on and (on - today).days > 1:
        raise FairkeepError(f"{on} is in the future; record this once it has happened")
    return on or max(today, earliest)
