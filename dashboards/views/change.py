"""All that a change's page and its report show."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...fairness.metrics.results import Group
from ...fairness.policy.parameters import Threshold
from ...fairness.repair.proposal import Candidate, CheckResult, GroupEffect, Report
from ...ledger.record import Change
from ..snapshot import Snapshot
from . import charts
from .context_tables import ledger_table
from .plot import Chart
from .tables import Badge, Column, DataTable, Scale, by_name, count, figure, rate
from .wording import limit_of, words

_PARTS = {
    "fit": "Fitting the candidates",
    "choose": "Choosing among them",
    "test": "Testing the one chosen",
}


@dataclass(frozen=True)
class ChangeView:
    snapshot: Snapshot
    change: Change

    @cached_property
    def report(self) -> Report:
        return self.change.report

    @property
    def worst(self) -> CheckResult | None:
        """The comparison that stood worst before, among those that the gate confirmed."""
        definition = self.report.definition
        checks = [each for each in self.report.checks if each.definition is definition]
        sign = 1 if definition.higher_is_better else -1

        def standing(check: CheckResult) -> tuple[bool, bool, float]:
            before = sign * check.before.value if check.before else 0
            return not check.confirmed, check.before is None, before

        return min(checks, key=standing, default=None)

    @property
    def pareto(self) -> Chart | None:
        return self.worst and charts.pareto_chart(self.report, self.worst.limit)

    @property
    def over_time(self) -> Chart | None:
        return self.worst and charts.periods_chart(self.report, self.worst.limit)

    def download(self, table: str) -> str:
        return f"/changes/{self.change.id}/tables/{table}"

    @cached_property
    def tables(self) -> dict[str, DataTable[Any]]:
        report = self.report
        return by_name(
            *_result_tables(report),
            *_parameter_tables(report),
            *_search_tables(report),
            ledger_table(self.change.entries),
        )


def _result_tables(report: Report) -> list[DataTable[Any]]:
    def compared(check: CheckResult) -> str:
        names = " and ".join(check.attributes)
        return names if check.segment is None else f"{names} in {check.segment}"

    def gate(check: CheckResult) -> Badge:
        return Badge("Within", "good") if check.confirmed else Badge("Unconfirmed", "warn")

    doubt = "An unconfirmed comparison is not shown to be outside its limit, nor to be within."
    groups = (report.overall, *report.groups)
    name = Column[GroupEffect]("Group", lambda each: each.group.label or "Everyone")
    return [
        DataTable(
            "gate",
            "Checks",
            report.checks,
            [
                Column("Check", lambda each: words(each.definition)),
                Column("By", compared),
                figure("Before", lambda each: each.before, lambda each: each.limit),
                figure("After", lambda each: each.after, lambda each: each.limit),
                Column("Limit", lambda each: limit_of(each.definition, each.limit)),
                Column("Finding", gate),
            ],
            "" if all(each.confirmed for each in report.checks) else doubt,
        ),
        DataTable(
            "before-after",
            "Who is selected",
            groups,
            [
                name,
                rate("Before", lambda each: each.before.selection_rate),
                rate("After", lambda each: each.after.selection_rate),
                count("Gain", lambda each: each.gained),
                count("Lose", lambda each: each.lost),
                count("Decisions", lambda each: each.n),
            ],
            "Gain and lose count the decisions that flip to favorable, and away from it.",
        ),
        DataTable(
            "errors",
            "Errors and calibration",
            groups if report.accuracy_change else (),
            [
                name,
                rate("Accuracy before", lambda each: each.before.accuracy),
                rate("Accuracy after", lambda each: each.after.accuracy),
                rate("TPR before", lambda each: each.before.tpr),
                rate("TPR after", lambda each: each.after.tpr),
                rate("FPR before", lambda each: each.before.fpr),
                rate("FPR after", lambda each: each.after.fpr),
                Column("Calibration before", lambda each: each.before.calibration_error, "+z.3f"),
                Column("Calibration after", lambda each: each.after.calibration_error, "+z.3f"),
            ],
            "TPR is how often people with a favorable outcome are selected, and FPR how often the "
            "others are. Calibration is the mean score less the share of favorable outcomes.",
        ),
    ]


def _parameter_tables(report: Report) -> list[DataTable[Any]]:
    """Weights and thresholds side by side, whichever of the two policies has them."""
    sides = (report.before, report.after)
    old, new = (
        {(Group(w.by).label or "Unknown", w.favorable): w.weight for w in side.weights}
        for side in sides
    )
    cut, recut = (
        {Group(rule.by).label or "Common rule": rule for rule in side.thresholds} for side in sides
    )

    def rule_columns(when: str, rules: dict[str, Threshold]) -> list[Column[str]]:
        def drawn(name: str) -> str | None:
            rule = rules.get(name)
            if rule is None or rule.draw_from is None:
                return None
            return f"{rule.chance:.1%} of those from {rule.draw_from:.6g}"

        return [
            Column(f"Score {when}", lambda name: (one := rules.get(name)) and one.score, ".6g"),
            Column(f"Also drawn {when}", drawn),
        ]

    unknown = "" if report.before.weights or cut else "The earlier policy's figures are not known."
    return [
        DataTable(
            "weights",
            "Training weights",
            list(new | old),
            [
                Column("Group", lambda key: key[0]),
                Column("Outcome", lambda key: "Favorable" if key[1] else "Unfavorable"),
                Column("Before", old.get, ".3f"),
                Column("After", new.get, ".3f"),
            ],
            unknown,
        ),
        DataTable(
            "thresholds",
            "Thresholds",
            list(recut | cut),
            [
                Column("Group", lambda name: name),
                *rule_columns("before", cut),
                *rule_columns("after", recut),
            ],
            f"A score that reaches the threshold is selected. {unknown}",
        ),
    ]


def _search_tables(report: Report) -> list[DataTable[Any]]:
    def finding(each: Candidate) -> Badge | str:
        return Badge("Proposed", "good") if each.chosen else each.objection or ""

    shares = [0.01, *(share for one in report.importances for share in (one.before, one.after))]
    scale = Scale(0, max(shares))
    return [
        DataTable(
            "candidates",
            "All candidates",
            report.candidates,
            [
                Column("Method", charts.candidate_name),
                Column("Strength", lambda each: each.strength, "g"),
                Column(words(report.definition), lambda each: each.figure, ".3f"),
                Column("Accuracy", lambda each: each.accuracy, ".1%"),
                Column("Selected", lambda each: each.selection_rate, ".1%"),
                Column("Flipped", lambda each: each.flipped, ".1%"),
                Column("Finding", finding),
            ],
        ),
        DataTable(
            "periods",
            "The figures over time",
            report.periods,
            [
                Column("From", lambda each: each.first_day),
                Column("To", lambda each: each.last_day),
                figure("Before", lambda each: each.before),
                figure("After", lambda each: each.after),
                count("Decisions", lambda each: each.rows),
            ],
        ),
        DataTable(
            "importances",
            "Which features matter",
            report.importances,
            [
                Column("Feature", lambda each: each.feature),
                Column("Before", lambda each: each.before, ".1%", scale=scale),
                Column("After", lambda each: each.after, ".1%", scale=scale),
            ],
            "The share of decisions that change when the feature is shuffled.",
        ),
        DataTable(
            "data",
            "The data used",
            report.parts,
            [
                Column("Used for", lambda part: _PARTS[part.name]),
                Column("From", lambda part: part.first_day),
                Column("To", lambda part: part.last_day),
                count("Decisions", lambda part: part.rows),
                count("With an outcome", lambda part: part.with_outcome),
            ],
        ),
    ]
