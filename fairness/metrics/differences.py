"""The figures of amounts and of pooled segments, as fields of `GroupFigures`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..data import Schema
from ..groupings import Grouping
from .intervals import Bounds, complement
from .rates import GroupCounts
from .results import Estimate, Group, GroupFigures


def amount_figures(pooled: GroupCounts, schema: Schema) -> list[dict[str, Any]]:
    """For each group, against the named reference or else the one with the best mean."""
    if pooled.sums is None or pooled.sums.moments is None:
        return [{}] * len(pooled.sizes)
    means, sign = pooled.rates("amount"), pooled.sums.sign
    ranked = np.where(pooled.references & np.isfinite(means.value), sign * means.value, -np.inf)
    best = np.array([ranked.argmax()])

    def less_reference(metric: str, factor: float = 1) -> Bounds:
        value, low, high = (
            -factor * part[:, 0] + 0.0 for part in pooled.gaps(metric, best, relative=False)
        )
        missing = 0 if np.isfinite(ranked[best]).all() else np.nan
        return Bounds(value + missing, np.fmin(low, high), np.fmax(low, high))

    estimates = {
        "mean": means,
        "mean_difference": less_reference("amount"),
        "standardized_mean_difference": less_reference("amount", 1 / pooled.sums.deviation[0]),
    }
    if schema.controls:
        estimates["adjusted_difference"] = less_reference("mean", sign)
    return [
        {name: each.estimate(place) for name, each in estimates.items()}
        | {
            "amounts": round(n),
            "is_amount_reference": bool(place == ranked.argmax() and np.isfinite(ranked[place])),
        }
        for place, n in enumerate(pooled.people("amount").tolist())
    ]


def pooled_ratios(
    by_grouping: Sequence[tuple[Grouping, GroupCounts]],
) -> dict[tuple[Group, Group], Estimate | None]:
    """Each group's selection rate over each other's, within segments."""
    found = {}
    for grouping, pair in by_grouping:
        if grouping.pooled:
            ratios = complement(pair.gaps("selection_rate", np.arange(2), relative=True))
            groups = [Group(group.by) for group in grouping.groups]
            found |= {(groups[a], groups[b]): ratios.estimate((a, b)) for a, b in np.ndindex(2, 2)}
    return found


def mix_remarks(figures: Sequence[GroupFigures], limit: float) -> Iterator[str]:
    """Where the overall ratio and the pooled one tell different stories (Simpson's paradox)."""
    for one in figures:
        overall, pooled = one.impact_ratio, one.pooled_impact_ratio
        if not (overall and pooled) or overall.low <= pooled.value <= overall.high:
            continue
        if (overall.value < limit) != (pooled.value < limit):
            where = "more often in segments that select "
            where += "fewer people" if pooled.value > overall.value else "more people"
            yield (
                f"The impact ratio of {one.group.label} is {overall} overall, but {pooled} within "
                f"segments. The mix of segments is the cause of the difference: "
                f"the group is {where}."
            )
