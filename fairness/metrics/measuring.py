"""Every figure of a fixed set of decisions, for each attribute, intersection and segment."""

from collections.abc import Iterator
from datetime import date
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from ..data import Counts
from ..groupings import Grouping, groupings
from ..tolerance import Tolerance
from .checks import judge, overall
from .intervals import Bounds, complement, divide, z_score
from .rates import METRICS, Tally, largest, outcome_slots, pair_count
from .results import BlindSpot, Check, Estimate, Gaps, GroupFigures, Measurement
from .scores import Scores
from .significance import below_four_fifths, difference_test

_RATES = [name for name in METRICS if name != "outcome_coverage"]


def measure(
    counts: Counts,
    tolerance: Tolerance,
    *,
    histogram: Counts | None = None,
    matured_until: date | None = None,
    individual: Check | None = None,
    blind_spots: tuple[BlindSpot, ...] = (),
) -> Measurement:
    """Rates, gaps and verdicts, with 95% intervals.

    `histogram` holds the same decisions by score. Outcomes after `matured_until` are pending.
    `individual` is the result of `individual_fairness`, where the tolerance names it.
    """
    slots = outcome_slots(counts, matured_until)
    tallies = [
        (grouping, Tally.of(grouping, counts, slots).pooled()) for grouping in groupings(counts)
    ]
    scores = None if histogram is None else Scores.of(histogram, matured_until)
    scored = scores.by_group() if scores else {}
    figures = [
        GroupFigures(**fields, **scored.get(grouping.groups[place], {}))
        for grouping, tally in tallies
        for place, fields in _group_fields(grouping, tally, counts.outcome is not None)
    ]
    checks = [
        judge(name, tolerance, tallies, individual=individual, blind=bool(blind_spots))
        for name in tolerance.limits
    ]
    unknown = {
        grouping.attributes[0]: _unknown(grouping, counts, slots)
        for grouping, _ in tallies
        if grouping.is_main
    }
    return Measurement(
        rows=int(counts.n.sum()),
        selected=int(counts.n[counts.selected].sum()),
        unknown={name: n for name, (n, _) in unknown.items()},
        unknown_selection_rate={name: rate for name, (_, rate) in unknown.items() if rate},
        groups=tuple(one for one in figures if one.segment is None),
        segments=tuple(one for one in figures if one.segment is not None),
        gaps=tuple(_gaps(grouping, tally) for grouping, tally in tallies),
        checks=tuple(checks),
        verdict=overall(check.verdict for check in checks),
        median_score=scores.median if scores else None,
        high_scores_favorable=scores.rising if scores else None,
        blind_spots=blind_spots,
    )


def _unknown(grouping: Grouping, counts: Counts, slots: np.ndarray) -> tuple[int, Estimate | None]:
    every, first = (
        grouping.add_up(n, slots, 8)[-1].reshape(2, 4) for n in (counts.n, counts.first)
    )
    return int(every.sum()), Tally(every, first, every.sum()).rates("selection_rate").estimate()


def _group_fields(
    grouping: Grouping, tally: Tally, has_outcomes: bool
) -> Iterator[tuple[int, dict[str, Any]]]:
    eligible = tally.references
    references, present = np.flatnonzero(eligible), np.flatnonzero(tally.sizes).tolist()
    if not present:
        return
    every, first = (
        [
            (int(hits), int(n))
            for hits, n in zip(*tally.trials("selection_rate", first=f), strict=True)
        ]
        for f in (False, True)
    )
    best = max(references.tolist(), key=lambda one: (Fraction(*every[one]), every[one][1]))
    rates = _RATES if has_outcomes else ["selection_rate"]
    estimates = {name: tally.rates(name) for name in rates}
    shortfalls = partial(tally.shortfalls, "selection_rate")
    estimates["impact_ratio"] = ratios = complement(shortfalls(eligible, relative=True))
    if (eligible != tally.major).any():
        ratios = complement(shortfalls(tally.major, relative=True))
    estimates["local_law_144_ratio"] = ratios
    estimates["parity_difference"] = shortfalls(eligible, relative=False)
    coverage, lopsided = divide(*tally.trials("outcome_coverage")), tally.one_sided
    for place in present:
        group, compared = grouping.groups[place], len(present) > 1
        tested = (
            difference_test(first[place], first[best]) if place != best else (None, None, False)
        )
        covered = has_outcomes and not np.isnan(coverage[place])
        yield (
            place,
            {name: bounds.estimate(place) for name, bounds in estimates.items()}
            | dict(zip(("standard_deviations", "p_value", "exact_test"), tested, strict=True))
            | {
                "by": group.by,
                "segment": group.segment,
                "n": every[place][1],
                "selected": every[place][0],
                "small": not tally.major[place],
                "is_reference": compared and place == best,
                "below_four_fifths": below_four_fifths(every[place], every[best])
                if compared
                else None,
                "outcome_coverage": float(coverage[place]) if covered else None,
                "outcomes_one_sided": bool(lopsided[place]),
            },
        )


def _gaps(grouping: Grouping, tally: Tally) -> Gaps:
    references = np.flatnonzero(tally.references)
    z = z_score(comparisons=pair_count(int(np.count_nonzero(tally.sizes)), len(references)))

    def widest(metric: str, relative: bool = False) -> Bounds:
        return largest(largest(tally.gaps(metric, references, relative=relative, z=z)))

    return Gaps(
        attributes=grouping.attributes,
        segment=grouping.segment,
        impact_ratio=complement(widest("selection_rate", relative=True)).estimate(),
        parity_difference=widest("selection_rate").estimate(),
        tpr_gap=widest("tpr").estimate(),
        fpr_gap=widest("fpr").estimate(),
    )
