"""Incidents and changes. They are not stored: they are what the ledger's entries add up to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from enum import StrEnum

from ..fairness.errors import FairkeepError
from ..fairness.repair.proposal import Report
from .ledger import Entry, Kind, StoredEntry, entries
from .published import from_plain


class Problem(StrEnum):
    """What an incident is about. A monitor has at most one open incident of each."""

    BREACH = "breach"
    STALE = "stale"
    BLIND = "blind"
    """Rows that are not counted, or no longer arrive, could hide a breach."""
    ERASURE = "erasure"
    """A change of settings will erase stored data, unless it is undone."""
    UNAPPROVED = "unapproved"
    """The logs carry the version of a policy that is not approved, or have lost the live one."""
    ALTERED = "altered"
    REFUSED = "refused"
    FAILURE = "failure"
    RETRAINING = "retraining"
    """The retraining flow fails, though the nightly one works."""


HEADLINES = {
    Problem.BREACH: ("fairness breach", "back within tolerance"),
    Problem.STALE: ("the decision feed has stopped", "decisions are arriving again"),
    Problem.BLIND: ("what is not counted could hide a breach", "nothing uncounted is in doubt now"),
    Problem.ERASURE: ("a change of settings will erase data", "no erasure is waiting any more"),
    Problem.UNAPPROVED: ("the wrong policy is deciding", "the right policy is deciding again"),
    Problem.ALTERED: ("the ledger or a policy was altered", "the ledger and policies verify again"),
    Problem.REFUSED: ("a log was refused", "every log is being read again"),
    Problem.FAILURE: ("the nightly run failed", "the nightly run works again"),
    Problem.RETRAINING: ("retraining failed", "retraining is no longer failing"),
}
"""How each problem is told of: when it begins, and when it ends."""


class Stage(StrEnum):
    """The states of a change, named as the entries that lead to them."""

    PROPOSED = "proposed"
    APPROVED = "approved"
    LIVE = "live"
    VERIFIED = "verified"
    INEFFECTIVE = "ineffective"
    REJECTED = "rejected"
    SUPERSEDED = "superseded"
    ROLLED_BACK = "rolled_back"


_STAGES = {Kind(stage.value): stage for stage in Stage}
ATTEMPTS = (Kind.WAITING, Kind.NO_SAFE_REPAIR, Kind.PROPOSED)
"""The ways in which a retraining ends."""
IN_FORCE = (Stage.APPROVED, Stage.LIVE, Stage.VERIFIED, Stage.INEFFECTIVE)


@dataclass(frozen=True)
class Story:
    """The entries about one incident or change, oldest first."""

    id: str
    entries: tuple[Entry, ...]

    def all(self, *kinds: Kind) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind in kinds]

    def last(self, *kinds: Kind) -> Entry | None:
        return next(reversed(self.all(*kinds)), None)


@dataclass(frozen=True)
class Incident(Story):
    """One problem, from the night it was found until it is over."""

    @property
    def opened(self) -> Entry:
        return self.entries[0]

    @property
    def problem(self) -> Problem:
        return Problem(self.opened.details["problem"])

    @property
    def is_open(self) -> bool:
        return self.last(Kind.RESOLVED) is None

    @property
    def raised(self) -> Entry:
        """The entry that last called for people: the opening, new trouble, or a failed repair."""
        return self.last(Kind.ALARM, Kind.WORSENED, Kind.INEFFECTIVE) or self.opened

    @property
    def muted(self) -> Entry | None:
        """The acknowledgement or snooze that stands. New trouble ends it."""
        entry = self.last(Kind.ACKNOWLEDGED, Kind.SNOOZED)
        return entry if entry and entry.seq > self.raised.seq else None

    @property
    def snoozed_until(self) -> date | None:
        until = self.muted.details.get("until") if self.muted else None
        return date.fromisoformat(until) if until else None


@dataclass(frozen=True)
class Change(Story):
    """One proposed policy, and what became of it."""

    @property
    def proposed(self) -> Entry:
        return self.entries[0]

    @property
    def state(self) -> Stage:
        return _STAGES[self.all(*_STAGES)[-1].kind]

    @property
    def method(self) -> str:
        return self.proposed.details["method"]

    @property
    def version(self) -> str:
        """What a serving system writes in its logs' version column."""
        return self.proposed.details["version"]

    @property
    def sha256(self) -> str:
        return self.proposed.details["sha256"]

    @property
    def requested_by(self) -> str:
        """Who asked for the retraining: a person, Fairkeep itself, or "" if nobody said."""
        return self.proposed.details["requested_by"]

    @property
    def report(self) -> Report:
        return from_plain(Report, self.proposed.details["report"])

    @property
    def trigger(self) -> str:
        """The alarm that led to it, or the reason that its requester gave."""
        return self.proposed.details["trigger"]

    @property
    def cause(self) -> str | None:
        return self.proposed.details["cause"]

    @property
    def live_on(self) -> date | None:
        live = self.last(Kind.LIVE)
        return date.fromisoformat(live.details["on"]) if live else None


@dataclass(frozen=True)
class PolicyPeriod:
    """The time under one policy. Each era starts the detector afresh."""

    start: date | None = None
    """None for the first, which starts with the log."""
    change: str | None = None
    """The change whose policy is in use; None for the team's own."""


@dataclass
class Record:
    """A monitor's whole history."""

    entries: list[Entry] = field(default_factory=list)
    incidents: dict[str, Incident] = field(default_factory=dict)
    changes: dict[str, Change] = field(default_factory=dict)

    @classmethod
    def of(cls, links: Sequence[StoredEntry]) -> "Record":
        record = cls()
        for entry in entries(links):
            record.add(entry)
        return record

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        if entry.incident and entry.kind is Kind.OPENED:
            self.incidents[entry.incident] = Incident(entry.incident, ())
        if entry.change and entry.kind is Kind.PROPOSED:
            self.changes[entry.change] = Change(entry.change, ())
        if incident := self.incidents.get(entry.incident or ""):
            self.incidents[incident.id] = replace(incident, entries=(*incident.entries, entry))
        if change := self.changes.get(entry.change or ""):
            self.changes[change.id] = replace(change, entries=(*change.entries, entry))

    def last(self, *kinds: Kind) -> Entry | None:
        return next((entry for entry in reversed(self.entries) if entry.kind in kinds), None)

    def change(self, id: str) -> Change:
        if id not in self.changes:
            raise FairkeepError(f"no change {id!r}; `fairkeep status` lists the changes")
        return self.changes[id]

    def incident(self, id: str) -> Incident:
        if id not in self.incidents:
            raise FairkeepError(f"no incident {id!r}; `fairkeep status` lists the open ones")
        return self.incidents[id]

    def open_incident(self, problem: Problem) -> Incident | None:
        found = (each for each in self.incidents.values() if each.problem is problem)
        return next((incident for incident in found if incident.is_open), None)

    def changes_in(self, *states: Stage) -> list[Change]:
        return [change for change in self.changes.values() if change.state in states]

    @property
    def exported(self) -> Change | None:
        """The change whose policy a serving system should load."""
        return next(reversed(self.changes_in(*IN_FORCE)), None)

    @property
    def eras(self) -> list[PolicyPeriod]:
        eras = [PolicyPeriod()]
        for entry in self.entries:
            if entry.kind in (Kind.LIVE, Kind.ROLLED_BACK) and entry.details.get("on"):
                change = entry.change if entry.kind is Kind.LIVE else entry.details["restored"]
                if entry.kind is Kind.LIVE and eras[-1].change == change:
                    eras.pop()  # A correction of the day.
                eras.append(PolicyPeriod(date.fromisoformat(entry.details["on"]), change))
        return eras

    def era(self, as_of: date) -> PolicyPeriod:
        return next(era for era in reversed(self.eras) if not era.start or era.start <= as_of)
