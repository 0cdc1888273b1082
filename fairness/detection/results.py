"""What the detector reports. Plain values only, so reading one imports no NumPy."""

from dataclasses import dataclass
from datetime import date as Date  # `Alarm.date` hides the plain name

from ..metrics.results import SMALL_CELL, BlindSpot, Check, Estimate, Group
from ..tolerance import RATE_NAMES, Definition, Rate, State


@dataclass(frozen=True, kw_only=True)
class Alarm:
    """One episode of one check in breach. Later days never change its key or date."""

    key: str
    date: Date
    """The day of the data on which the evidence crossed the threshold."""
    definition: Definition
    metric: Rate
    limit: float
    group: Group
    """The first group to cross of those still in breach; its `segment` is the alarm's."""
    reference: Group
    onset: Date
    """About when the breach began."""
    figure: Estimate | None
    """From the onset until the group recovered, or else until the last day."""
    n: int
    """The group's decisions in `figure`."""
    reference_n: int
    short: int
    """The further favorable decisions that would have kept the group within tolerance."""
    short_of_parity: int
    was_within: bool
    """True where a working mitigation was undone; False where none was ever shown to work."""
    others: tuple[Group, ...] = ()
    """The other groups that crossed during the episode."""
    joined: tuple["Alarm", ...] = ()
    """An alarm for each other group still in breach, unless it is part of a wider one."""
    cleared: Date | None = None
    """The day on which the last group was back within tolerance, or had left the log."""
    departed: bool = False
    """It cleared because one of its two groups is no longer among the decisions."""

    @property
    def outstanding(self) -> tuple[Group, ...]:
        return () if self.cleared else (self.group, *(one.group for one in self.joined))

    @property
    def sentence(self) -> str:
        """Who is affected, by how much and since when, with no figure about a very small cell."""
        name, since = RATE_NAMES[self.metric], f"since about {self.onset}"
        if self.figure is None or min(self.n, self.reference_n) < SMALL_CELL:
            gap = f"too far below that of {self.reference.label} {since} (too few to give figures)"
        else:
            how = "times" if self.definition is Definition.SELECTION_RATIO else "below"
            gap = (
                f"{self.figure} {how} that of {self.reference.label} {since}, against a limit of "
                f"{self.limit:g}: {self.short:,} favorable decisions short"
            )
        past = (
            "was within tolerance before"
            if self.was_within
            else "was never shown to be within tolerance"
        )
        return f"The {name} of {self.group.label} has been {gap}. The check {past}."


@dataclass(frozen=True)
class Evidence:
    """The strongest evidence against one check. It is 1 at the threshold and during a breach."""

    definition: Definition
    days: tuple[Date, ...]
    levels: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Detection:
    """The state, alarms and checks of one policy period."""

    state: State
    """Breached, within or inconclusive."""
    alarms: tuple[Alarm, ...]
    """In order of date. A check has at most one open at a time."""
    checks: tuple[Check, ...]
    """On the last `window_days` of data, or since the latest breach began or ended."""
    evidence: tuple[Evidence, ...]
    blind_spots: tuple[BlindSpot, ...] = ()

    @property
    def open_alarms(self) -> tuple[Alarm, ...]:
        return tuple(alarm for alarm in self.alarms if alarm.cleared is None)

    @property
    def first_alarm(self) -> Date | None:
        return self.alarms[0].date if self.alarms else None
