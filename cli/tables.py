"""Prints a measurement as tables."""

import re
import shutil
import sys
from collections.abc import Sequence
from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ..fairness.metrics.results import (
    BY_AREA,
    Estimate,
    GroupFigures,
    GroupResult,
    Measurement,
    Verdict,
)
from .console import say, say_wrapped

_UNDEFINED = "-"
_MOST_NAMED = 8
_UNFOLDED_NAME = 20
_VERDICTS = {
    Verdict.WITHIN: "within tolerance",
    Verdict.OUTSIDE: "OUTSIDE tolerance",
    Verdict.INCONCLUSIVE: "too little data",
}


def print_measurement(measurement: Measurement) -> None:
    """Selection, outcomes and scores per group, where there are any, and then each check."""
    figures = (*measurement.groups, *measurement.stages, *measurement.segments)
    has_outcomes = any(g.outcome_coverage is not None for g in figures)
    if measurement.has_decisions:
        say(f"{measurement.rows:,} decisions, {measurement.selected:,} of them favorable.")
        _print_groups(
            figures,
            ("n", "Selection rate", "Impact ratio", "Within segments", "As weights", "Notes"),
            [
                (
                    f"{g.n:,}",
                    *map(_shown, (g.selection_rate, g.impact_ratio, g.pooled_impact_ratio)),
                    _shown(g.weighted_impact_ratio and g.weighted_impact_ratio.value),
                    _notes(g),
                )
                for g in figures
            ],
        )
    _print_amounts(measurement, (*measurement.groups, *measurement.segments))
    if has_outcomes:
        _print_groups(
            figures,
            ("Known", "Base rate", "TPR", "FPR"),
            [
                (_shown(g.outcome_coverage, ".0%"), *_of_outcomes(g, g.base_rate, g.tpr, g.fpr))
                for g in figures
            ],
        )
        _print_groups(
            figures,
            ("Precision", "Accuracy", "AUC", "Calibration gap"),
            [
                (
                    _shown(g.precision),
                    *_of_outcomes(g, g.accuracy, g.auc),
                    _shown(g.calibration_gap),
                )
                for g in figures
            ],
        )
    _print_groups(
        figures,
        ("Mean score", "Scoring rate", "Estimated TPR", "Estimated FPR"),
        [
            (_shown(g.mean_score), *map(_shown, (g.scoring_rate, g.estimated_tpr, g.estimated_fpr)))
            for g in figures
        ],
    )
    say("\nBrackets hold 95% intervals. A dash is undefined.")
    if has_outcomes:
        say("Known is the share of decisions with an outcome; estimates are for the rest.")
    if measurement.proxied:
        say(f"{measurement.proxied} comes from probabilities, so its counts are estimates.")
    print_left_out(measurement)
    say()
    print_checks(measurement)


def _print_amounts(measurement: Measurement, figures: Sequence[GroupFigures]) -> None:
    if measurement.amount is None:
        return
    if measurement.has_decisions:
        say()
    say(f"The mean {measurement.amount}, and each group's difference from its reference.")
    if measurement.controls:
        say(f"Adjusted is that difference given {', '.join(measurement.controls)}.")

    def row(g: GroupFigures) -> tuple[str, ...]:
        differences = g.mean_difference, g.standardized_mean_difference, g.adjusted_difference
        shown = ("reference", "", "") if g.is_amount_reference else map(_amount, differences)
        return f"{g.amounts or 0:,}", f"{g.mean.value:,.6g}" if g.mean else _UNDEFINED, *shown

    headers = "n", "Mean", "Difference", "Standardized", "Adjusted"
    _print_groups(figures, headers, list(map(row, figures)))


def _amount(figure: Estimate | None) -> str:
    if figure is None:
        return _UNDEFINED
    value, low, high = (format(x, figure.spec) for x in (figure.value, figure.low, figure.high))
    return f"{value} [{low}, {high}]"


def print_summary(measurement: Measurement) -> None:
    """Each attribute's groups and stages, without the intersections."""
    figures = [g for g in (*measurement.groups, *measurement.stages) if len(g.by) == 1]
    _print_groups(
        figures,
        ("n", "Selected", "Impact ratio", "Within segments", "TPR", "FPR"),
        [
            (
                f"{g.n:,}" if measurement.has_decisions else "",
                _shown(g.selection_rate and g.selection_rate.value, ".2%"),
                _shown(g.impact_ratio),
                _shown(g.pooled_impact_ratio),
                *(_shown(rate and rate.value, ".2%") for rate in (g.tpr, g.fpr)),
            )
            for g in figures
        ],
    )
    _print_amounts(measurement, [g for g in figures if g.stage is None])
    print_left_out(measurement)


def print_local_law_144(measurement: Measurement, *, has_decisions: bool) -> None:
    """The columns that a New York City bias audit publishes (6 RCNY 5-301)."""
    figures = measurement.groups
    if has_decisions:
        say("Selection rates")
        _print_groups(
            figures,
            ("Applicants", "Selected", "Selection rate", "Impact ratio", "Notes"),
            [
                (
                    f"{g.n:,}",
                    f"{g.selected:,}",
                    *_published(g, g.selection_rate, g.local_law_144_ratio),
                )
                for g in figures
            ],
        )
        say()
    if measurement.median_score is not None:
        side = "above" if measurement.high_scores_favorable else "below"
        say(f"Scoring rates: the share {side} the median score of {measurement.median_score:g}")
        _print_groups(
            figures,
            ("Scored", "Scoring rate", "Impact ratio", "Notes"),
            [
                (f"{g.scored or 0:,}", *_published(g, g.scoring_rate, g.scoring_ratio))
                for g in figures
            ],
        )
        say()
    for attribute, n in (measurement.unknown | measurement.unknown_intersections).items():
        say(f"Not in the rows for {attribute}, because it is unknown: {n:,}")
    _print_undecided(measurement)


def print_checks(measurement: Measurement) -> None:
    """Each check's verdict, and the groups that are not within tolerance."""
    for check in measurement.checks:
        blind = measurement.blind_spots and check.verdict is Verdict.INCONCLUSIVE
        hinges = check.worst and check.worst.hinges_on_area
        verdict = "inconclusive" if blind or hinges else _VERDICTS[check.verdict]
        say(f"{check.definition} (limit {check.limit:g}): {verdict}")
        if check.reason:
            say_wrapped("  ", f"Not measurable: {check.reason}.")
        if not check.standings and check.figure:
            say(f"  Agreement among neighbours: {check.figure:.3f}")
        named = [one for one in check.standings if one.verdict is check.verdict and one.reference]
        if check.verdict is Verdict.WITHIN:
            named = [one for one in named if one is check.worst]
        for one in named[:_MOST_NAMED]:
            say_wrapped("  ", _standing(one))
        if len(named) > _MOST_NAMED:
            say(f"  and {len(named) - _MOST_NAMED:,} more; --json lists them all")
        if small := check.too_small:
            labels = "; ".join(group.label for group in small[:_MOST_NAMED])
            more = f"; and {len(small) - _MOST_NAMED:,} more" if len(small) > _MOST_NAMED else ""
            say_wrapped("  Too small to judge: ", labels + more)
    for spot in measurement.blind_spots:
        say_wrapped("Could hide a breach: ", spot.sentence)


def _standing(one: GroupResult) -> str:
    against = f" against {one.reference.label}" if one.reference else ""
    metric = {"tpr": "TPR gap ", "fpr": "FPR gap ", "selection_rate": ""}.get(
        one.metric, "worse by "
    )
    needs = (
        f"; a verdict needs about {one.people_needed:,} more people" if one.people_needed else ""
    )
    needs = f"; {BY_AREA}" if one.hinges_on_area else needs
    return f"{one.group.label}: {metric}{_shown(one.figure)}{against}{needs}"


def print_left_out(measurement: Measurement) -> None:
    for attribute, rate in measurement.unknown_selection_rate.items():
        n = measurement.unknown[attribute]
        say(f"Unknown {attribute}: {n:,} decisions, selected at {rate:.3f}")
    _print_undecided(measurement)
    if measurement.waiting:
        say(f"Still in process, and so no rejection: {measurement.waiting:,}")
    if measurement.unlisted_segments:
        say(
            f"Segments that do not stand out, and are not listed: {measurement.unlisted_segments:,}"
        )
    for remark in measurement.remarks:
        say_wrapped("", remark)


def _print_undecided(measurement: Measurement) -> None:
    if measurement.undecided:
        say(f"Left out for want of a decision: {measurement.undecided:,}")
    if measurement.ignored:
        say(f"Ignored, as no decision: {measurement.ignored:,}")


def _shown(figure: Estimate | float | None, spec: str = ".3f") -> str:
    if isinstance(figure, Estimate):
        # Without their leading zeros, three intervals fit a line of 80.
        bounds = re.sub(r"\b0\.", ".", f"{figure.low:.2f},{figure.high:.2f}")
        return f"{figure.value:{spec}} [{bounds}]"
    return _UNDEFINED if figure is None else f"{figure:{spec}}"


def _of_outcomes(group: GroupFigures, *figures: Estimate | None) -> list[str]:
    return ["not measurable" if group.outcomes_one_sided else _shown(one) for one in figures]


def _published(group: GroupFigures, rate: Estimate | None, ratio: Estimate | None) -> list[str]:
    return [
        _shown(rate and rate.value, ".1%"),
        _shown(ratio and ratio.value),
        "under 2%" if group.small else "",
    ]


def _notes(group: GroupFigures) -> str:
    notes = ["reference"] if group.is_reference else ["under 2%"] if group.small else []
    if group.below_four_fifths:
        notes.append("below 4/5")
    if group.p_value is not None and group.standard_deviations is not None:
        if group.exact_test and (group.below_four_fifths or group.p_value < 0.05):
            notes.append(f"Fisher p={group.p_value:.2g}")
        elif not group.exact_test and (group.below_four_fifths or group.standard_deviations <= -2):
            notes.append(f"{group.standard_deviations:.1f} SD")
    return ", ".join(notes)


def _print_groups(
    figures: Sequence[GroupFigures], headers: Sequence[str], rows: Sequence[Sequence[str]]
) -> None:
    """One section per attribute or intersection. Empty columns are left out, but for the first
    two, and so is a table with nothing in it."""
    filled = [any(row[at] not in ("", _UNDEFINED) for row in rows) for at in range(len(headers))]
    if not any(filled):
        return
    kept = [at for at, any_value in enumerate(filled) if any_value or at < 2]
    columns = [
        Column("Notes", overflow="fold")
        if headers[at] == "Notes"
        else Column(headers[at], justify="right", no_wrap=True)
        for at in kept
    ]
    names = ["  " + ", ".join(group.by.values()) for group in figures]
    table = Table(
        Column("Group", overflow="fold", no_wrap=max(map(len, names)) <= _UNFOLDED_NAME),
        *columns,
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    lines = zip(figures, names, rows, strict=True)
    for grouping, section in groupby(lines, lambda line: line[0].group.grouping):
        table.add_row(Text(grouping))
        for _, name, row in section:
            table.add_row(Text(name), *(Text(row[at]) for at in kept))
    width = max(shutil.get_terminal_size().columns, 80) if sys.stdout.isatty() else 200
    console = Console(width=width, color_system=None)
    with console.capture() as captured:
        console.print(table)
    say("\n" + "\n".join(line.rstrip() for line in captured.get().splitlines()))
