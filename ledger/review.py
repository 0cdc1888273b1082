"""What people decide about changes and incidents. Each decision is one ledger transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from ..fairness.errors import FairkeepError
from ..settings import Monitor
from ..storage.actors import is_persons_name, name_key
from .events import (
    Acknowledged,
    Approved,
    Endorsed,
    Rejected,
    RolledBack,
    Snoozed,
    Superseded,
    WentLive,
)
from .record import Change
from .recording import Recorder, recording
from .transitions import IN_FORCE, Stage
from .verify import policy_faults

NEEDS_DECISIONS = (
    "Under a new policy the score alone no longer says who was selected. Log each decision, and "
    "name that column as `decision` in place of any `cutoff`; only then can the change go live."
)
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
        change = recorder.record.change(id)
        change.require(Approved)
        proposal = change.proposed
        if sha256 is not None and not (len(sha256) >= 8 and proposal.sha256.startswith(sha256)):
            raise FairkeepError(f"{id} holds the policy {proposal.version}, not the one given")
        if proposal.method not in monitor.remedies:
            raise FairkeepError(f"{proposal.method} is no longer in remedies; reject {id} instead")
        _refuse_damage(recorder, change)
        if not monitor.single_reviewer and _needs_second_approver(change, by):
            recorder.note(Endorsed(**vars(by), change=id, sha256=proposal.sha256))
            return change
        for earlier in recorder.record.changes_in(Stage.APPROVED):
            reason = f"{id} was approved before this went live."
            recorder.note(Superseded(reason=reason, change=earlier.id))
        recorder.note(Approved(**vars(by), change=id, sha256=proposal.sha256))
        recorder.commit()
        recorder.export_policy()
        return change


def _needs_second_approver(change: Change, by: Signature) -> bool:
    requester, endorsed = change.requested_by, change.endorsed
    if name_key(by.actor) == name_key(requester):
        raise FairkeepError(
            f"{by.actor} asked for {change.id}, so another person must approve it; "
            "a team of one sets single_reviewer = true"
        )
    if endorsed and name_key(by.actor) == name_key(endorsed.actor):
        raise FairkeepError(f"{by.actor} has endorsed {change.id}; it needs a second person")
    return not requester and not endorsed


def reject(monitor: Monitor, id: str, by: Signature) -> Change:
    with _deciding(monitor) as recorder:
        change = recorder.record.change(id)
        recorder.note(Rejected(**vars(by), change=id))
        return change


def mark_live(monitor: Monitor, id: str, by: Signature, on: date | None = None) -> Change:
    """Says that the policy made every decision from the day `on`, or corrects that day."""
    with _deciding(monitor) as recorder:
        change = recorder.record.change(id)
        change.require(WentLive)
        if not monitor.decision:
            raise FairkeepError(NEEDS_DECISIONS)
        periods = recorder.record.periods
        if change.state is Stage.LIVE and periods.pop().change != id:
            raise FairkeepError(f"a later policy has replaced {id}, so its first day stands")
        earliest = max(change.proposed.last_day, periods[-1].start or date.min)
        recorder.note(WentLive(**vars(by), change=id, on=_period_start(recorder, on, earliest)))
        return change


def rollback(monitor: Monitor, id: str, by: Signature, on: date | None = None) -> Change | None:
    """Withdraws the exported policy and returns the change that it gives way to, if any."""
    with _deciding(monitor) as recorder:
        change = recorder.record.change(id)
        change.require(RolledBack)
        *earlier, newest = recorder.record.changes_in(*IN_FORCE)
        if newest.id != id:
            raise FairkeepError(f"{newest.id} has replaced {id}; roll {newest.id} back first")
        restored = earlier[-1] if earlier else None
        _refuse_damage(recorder, restored)
        since = recorder.record.periods[-1].start
        on = _period_start(recorder, on, since) if change.live_on and since else None
        entry = recorder.note(
            RolledBack(**vars(by), change=id, restored=restored and restored.id, on=on)
        )
        now = f"{restored.id} is exported again" if restored else "no policy is exported now"
        recorder.alert(entry, f"{id} was rolled back", f"{by.actor} rolled it back, and {now}.")
        recorder.commit()
        recorder.export_policy()
        return restored


def acknowledge(monitor: Monitor, id: str, by: Signature, until: date | None = None) -> None:
    """Stops an incident's reminders: until the given day, or else until there is new trouble."""
    with _deciding(monitor) as recorder:
        recorder.record.incident(id).require(Acknowledged)
        if until is None:
            recorder.note(Acknowledged(**vars(by), incident=id))
        elif until > recorder.as_of:
            recorder.note(Snoozed(**vars(by), incident=id, until=until))
        else:
            raise FairkeepError(f"snooze until a day after {recorder.as_of}, not {until}")


def require_store(monitor: Monitor) -> None:
    if not monitor.store.exists():
        raise FairkeepError(f"{monitor.name} has not run yet; start with `fairkeep run`")


@contextmanager
def _deciding(monitor: Monitor) -> Iterator[Recorder]:
    require_store(monitor)
    with recording(monitor, wait=PATIENCE) as recorder:
        recorder.note_settings()
        yield recorder


def _refuse_damage(recorder: Recorder, exporting: Change | None) -> None:
    faults = recorder.faults + (policy_faults(recorder.monitor, exporting) if exporting else [])
    if faults:
        raise FairkeepError(f"{faults[0]}; restore a backup before any policy is exported")


def _period_start(recorder: Recorder, on: date | None, earliest: date) -> date:
    """A policy period's first day. Dating one too early would hide a breach from the detector."""
    today = max(recorder.monitor.today(), recorder.as_of)
    if on and on < earliest:
        raise FairkeepError(f"the day must be {earliest} or later, not {on}")
    if on and (on - today).days > 1:
        raise FairkeepError(f"{on} is in the future; record this once it has happened")
    return on or max(today, earliest)
