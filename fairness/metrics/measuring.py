"""Every figure of a fixed set of decisions, for each attribute, intersection and segment."""

from collections.abc import Iterator
from datetime import date
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from ..data import Counts, Ints
from ..groupings import Grouping, groupings
from ..tolerance import Tolerance
from .checks import judge, overall
from .confusion import METRICS, ConfusionCounts, confusion_slots, outcome_codes
from .intervals import Bounds, complement, divide, z_score
from .rates import GroupCounts, largest, pair_count
from .results import BlindSpot, Check, Estimate, Gaps, Group, GroupFigures, Measurement
from .scores import Scores
from .significance import below_four_fifths, difference_test

_RATES = [name for name in METRICS if name != "outcome_coverage"]


def measure(
    counts: Counts,
    tolerance: Tolerance,
    *,
    histogram: Counts | None = None,
    median: float | None = None,
    high_is_favorable: bool | None = None,
    matured_until: date | None = None,
    individual: Check | None = None,
    blind_spots: tuple[BlindSpot, ...] = (),
) -> Measurement:
    """Rates, gaps and verdicts, with 95% intervals.

    `histogram` holds the same decisions by score. Where it is binned, `median` is the exact one,
    at which its bins are split. Outcomes after `matured_until` are pending.
    `individual` is the result of `individual_fairness`, where the tolerance names it.
    """
    outcomes = outcome_codes(counts, matured_until)
    slots, (days, day_of_row) = (
        confusion_slots(counts.selected, outcomes),
        np.unique(counts.day, return_inverse=True),
    )
    daily = confusion_slots(counts.selected, outcomes, day_of_row)
    by_grouping = [
        (grouping, GroupCounts.by_day(grouping, counts, daily, max(len(days), 1)).pooled())
        for grouping in groupings(counts)
    ]
    scores = (
        None
        if histogram is None
        else Scores.of(histogram, matured_until, median, high_is_favorable)
    )
    scored = scores.by_group() if scores else {}
    figures = [
        one
        for grouping, pooled in by_grouping
        for one in _group_figures(grouping, pooled, counts.outcome is not None, scored)
    ]
    checks = [
        judge(name, tolerance, by_grouping, individual=individual, blind=bool(blind_spots))
        for name in tolerance.limits
    ]
    unknown = {
        grouping.attributes[0]: _unknown(grouping, counts, slots)
        for grouping, _ in by_grouping
        if grouping.is_main
    }
    binned = scores is not None and scores.counts.score_bin is not None
    return Measurement(
        rows=int(counts.n.sum()),
        selected=int(counts.n[counts.selected].sum()),
        unknown={name: n for name, (n, _) in unknown.items()},
        unknown_selection_rate={name: rate for name, (_, rate) in unknown.items() if rate},
        unknown_intersections={
            " x ".join(grouping.attributes): int(counts.n.sum() - pooled.sizes.sum())
            for grouping, pooled in by_grouping
            if len(grouping.attributes) > 1
        },
        groups=tuple(one for one in figures if one.segment is None),
        segments=tuple(one for one in figures if one.segment is not None),
        gaps=tuple(_gaps(grouping, pooled) for grouping, pooled in by_grouping),
        checks=tuple(checks),
        verdict=overall(check.verdict for check in checks),
        median_score=scores.median if scores else None,
        high_scores_favorable=scores.rising if scores else None,
        median_estimated=binned and median is None,
        blind_spots=blind_spots,
    )


def _unknown(grouping: Grouping, counts: Counts, slots: Ints) -> tuple[int, Estimate | None]:
    """How many decisions lack the attribute, and their selection rate."""
    every, first = (
        ConfusionCounts.by_group(grouping, slots, n)[0, -1] for n in (counts.n, counts.first)
    )
    rates = GroupCounts(every, first, every.total).rates("selection_rate")
    return int(every.total), rates.estimate()


def _group_figures(
    grouping: Grouping, pooled: GroupCounts, has_outcomes: bool, scored: dict[Group, dict[str, Any]]
) -> Iterator[GroupFigures]:
    eligible = pooled.references
    references, present = np.flatnonzero(eligible), np.flatnonzero(pooled.sizes).tolist()
    if not present:
        return
    every, first = (
        [(int(hits), int(n)) for hits, n in zip(x.selected, x.total, strict=True)]
        for x in (pooled.every, pooled.first)
    )
    best = max(references.tolist(), key=lambda one: (Fraction(*every[one]), every[one][1]))
    rates = _RATES if has_outcomes else ["selection_rate"]
    estimates = {name: pooled.rates(name) for name in rates}
    shortfalls = partial(pooled.shortfalls, "selection_rate")
    estimates["impact_ratio"] = ratios = complement(shortfalls(eligible, relative=True))
    if (eligible != pooled.major).any():
        ratios = complement(shortfalls(pooled.major, relative=True))
    estimates["local_law_144_ratio"] = ratios
    estimates["parity_difference"] = shortfalls(eligible, relative=False)
    coverage, compared = divide(*pooled.trials("outcome_coverage")), len(present) > 1
    for place in present:
        group, (selected, n) = grouping.groups[place], every[place]
        z, p_value, exact = (
            difference_test(first[place], first[best]) if place != best else (None, None, False)
        )
        covered = has_outcomes and not np.isnan(coverage[place])
        figures: dict[str, Any] = {name: each.estimate(place) for name, each in estimates.items()}
        yield GroupFigures(
            by=group.by,
            segment=group.segment,
            n=n,
            selected=selected,
            small=not pooled.major[place],
            is_reference=compared and place == best,
            below_four_fifths=below_four_fifths(every[place], every[best]) if compared else None,
            standard_deviations=z,
            p_value=p_value,
            exact_test=exact,
            outcome_coverage=float(coverage[place]) if covered else None,
            outcomes_one_sided=bool(pooled.selective_outcomes[place]),
            **figures,
            **scored.get(group, {}),
        )


def _gaps(grouping: Grouping, pooled: GroupCounts) -> Gaps:
    references = np.flatnonzero(pooled.references)
    z = z_score(comparisons=pair_count(int(np.count_nonzero(pooled.sizes)), len(references)))

    def widest(metric: str, relative: bool = False) -> Bounds:
        return largest(largest(pooled.gaps(metric, references, relative=relative, z=z)))

    return Gaps(
        attributes=grouping.attributes,
        segment=grouping.segment,
        impact_ratio=complement(widest("selection_rate", relative=True)).estimate(),
        parity_difference=widest("selection_rate").estimate(),
        tpr_gap=widest("tpr").estimate(),
        fpr_gap=widest("fpr").estimate(),
    )
