"""What a repair is given and what it returns. Imports no numerical library."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from typing import TYPE_CHECKING

from ..metrics.results import Estimate, Group
from ..mitigations.catalog import check_permitted
from ..policy.parameters import Parameters
from ..tolerance import FOUR_FIFTHS, Definition, Tolerance

if TYPE_CHECKING:
    from ..policy.policy import Policy

MAX_ROWS = 200_000
"""How many of the latest decisions a repair should be given."""


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The part of a monitor's settings that a repair obeys."""

    tolerance: Tolerance = FOUR_FIFTHS
    remedies: tuple[str, ...] = ("reweighing",)
    legal_basis: str | None = None
    max_accuracy_loss: float = 0.02
    selection_rate: float | None = None
    """The share to select; by default, the share that the current policy selects."""
    bands: dict[str, tuple[float, ...]] = field(default_factory=dict)
    missing: tuple[str, ...] | None = None
    id_column: str = "id"
    score_column: str | None = "score"
    matured_until: date | None = None
    """The last day whose outcomes are complete; None where all are."""
    error_rate: float = 0.05
    """The chance, over all attempts together, that the gate passes a policy that it should not."""
    max_rows: int = MAX_ROWS
    """The most rows that the caller will ever give; the repair does not wait for more."""

    def __post_init__(self) -> None:
        check_permitted(self.remedies, self.legal_basis)


class RepairVerdict(StrEnum):
    """How an attempt ended."""

    PROPOSED = "proposed"
    WAITING = "waiting"
    NO_SAFE_REPAIR = "no_safe_repair"


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """The record of one attempt, which later attempts on the same incident need."""

    verdict: RepairVerdict
    reasons: tuple[str, ...]
    rows: int
    """How many rows it could use."""
    until: date | None
    """The last day of those rows."""
    rows_needed: int | None
    """How many rows after `until` make another attempt worthwhile; None where rows won't help."""
    tested: bool = False
    """Whether the gate ran, which uses up part of its error rate and the rows up to `until`."""
    inputs: str = ""
    """A digest of the rules and the data, used to recognise a repeated call."""


def worth_trying(attempts: Sequence[Attempt], new_rows: int) -> bool:
    """Whether to call `repair` again, given the count of rows dated after the last `until`."""
    return not attempts or new_rows >= (attempts[-1].rows_needed or 1)


@dataclass(frozen=True)
class Part:
    """One of the three separate parts of the data."""

    name: str
    """`fit`, `choose` or `test`."""
    first_day: date
    last_day: date
    rows: int
    with_outcome: int


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A point of the fairness-accuracy chart, measured on the `choose` part."""

    method: str
    """A mitigation's name, or `current`, or `unmitigated` for a plain refit."""
    strength: float | None
    figure: float | None
    """Its worst figure by the report's `definition`, over the groups that the gate must confirm."""
    accuracy: float | None
    selection_rate: float
    flipped: float
    """The share of decisions that differ from the current policy's."""
    on_frontier: bool = False
    chosen: bool = False
    objection: str | None = None
    """Why it could not be chosen."""


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """One group's held-out figures under one policy."""

    selection_rate: Estimate | None
    tpr: Estimate | None = None
    fpr: Estimate | None = None
    accuracy: Estimate | None = None
    calibration_error: float | None
    """Mean score minus the share of favorable outcomes, where scores are probabilities."""


@dataclass(frozen=True, kw_only=True)
class GroupEffect:
    """What the policy does to one group or intersection, on the `test` part."""

    group: Group
    """With no attribute for everyone together."""
    n: int
    before: HeldOut
    after: HeldOut
    gained: int
    """Decisions that flip to favorable."""
    lost: int


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    """One definition's worst comparison within one attribute or intersection."""

    definition: Definition
    attributes: tuple[str, ...]
    segment: str | None = None
    limit: float
    before: Estimate | None
    after: Estimate | None
    confirmed: bool
    """Shown to be within tolerance for all these groups; otherwise only not shown to be outside."""


@dataclass(frozen=True)
class BacktestPeriod:
    """The report's `definition` over a stretch of the rows that the policy was not fitted on."""

    first_day: date
    last_day: date
    rows: int
    before: Estimate | None
    after: Estimate | None


@dataclass(frozen=True)
class Importance:
    """The share of decisions that change when a feature is shuffled."""

    feature: str
    before: float
    """From a scorecard that imitates the logged decisions, where their model is not at hand."""
    after: float


@dataclass(frozen=True, kw_only=True)
class Report:
    """What a reviewer needs to judge a proposal. The trigger and cause are the caller's to add."""

    method: str
    strength: float
    why: str
    needs_attribute: bool
    legal_basis: str | None
    randomised: bool
    since: date | None
    parts: tuple[Part, ...]
    confidence: float
    """The gate's one-sided confidence in this attempt. The intervals shown are 95% ones."""
    before: Parameters
    """Empty where the current policy is not Fairkeep's."""
    after: Parameters
    definition: Definition
    """The definition of fairness in `candidates` and `periods`."""
    checks: tuple[CheckResult, ...]
    overall: GroupEffect
    groups: tuple[GroupEffect, ...]
    accuracy_change: Estimate | None
    """Against recorded outcomes; None where there are none."""
    levelling_down: bool
    """The gap closes, yet the group selected least does not gain."""
    candidates: tuple[Candidate, ...]
    periods: tuple[BacktestPeriod, ...]
    importances: tuple[Importance, ...]
    """Empty where the model is unchanged."""
    notes: tuple[str, ...]
    """Side effects and limits, a sentence each."""


@dataclass(frozen=True, kw_only=True)
class Repair:
    """The result of one call of `repair`."""

    attempt: Attempt
    """Store it, unless it is `repeated`, and pass it to later calls."""
    repeated: bool = False
    """Nothing has changed since the last attempt, and this is its result again."""
    candidates: tuple[Candidate, ...] = ()
    policy: "Policy | None" = None
    report: Report | None = None

    @property
    def verdict(self) -> RepairVerdict:
        return self.attempt.verdict

    @property
    def reasons(self) -> tuple[str, ...]:
        return self.attempt.reasons

    @property
    def rows_needed(self) -> int | None:
        return self.attempt.rows_needed if self.verdict is RepairVerdict.WAITING else None
