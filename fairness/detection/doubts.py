"""What can be said short of an alarm: notices, why there is no verdict, and repeated people."""

from collections.abc import Collection, Iterator, Sequence
from itertools import permutations

import numpy as np

from ..data import Floats
from ..metrics.results import BY_AREA, SMALL_CELL, BlindSpot, Check, Verdict
from ..metrics.trials import Trials
from ..tolerance import Definition
from .breach_intervals import Detector
from .results import Notice

_CYCLES = (1, 4, 5, 6, 7, 10, 14, 28)
"""After how many days with decisions a book of customers may come round again."""
_FEWEST_REPEATS = 14
_TOO_STEADY = 0.1
"""The share of chance variation that is left, below which the people must be the same."""


def notices_of(check: Check, detectors: Sequence[Detector]) -> Iterator[Notice]:
    """For the groups of single attributes, the largest gap first."""
    past = [
        one
        for one in check.standings
        if one.figure and check.is_past(one.figure) and one.n >= SMALL_CELL
    ]
    past.sort(key=lambda one: -abs(one.figure.value - check.limit) if one.figure else 0)
    main = {
        (each.limit.metric, group): each
        for each in detectors
        if len(each.grouping.attributes) == 1 and each.grouping.segment is None
        for group in permutations(each.grouping.groups, 2)
    }
    for one in past:
        detector = one.reference and main.get((one.metric, (one.group, one.reference)))
        if detector and one.figure and one.reference and detector.is_real(one.group, one.reference):
            yield Notice(
                definition=check.definition,
                metric=one.metric,
                limit=check.limit,
                group=one.group,
                reference=one.reference,
                figure=one.figure,
            )


def doubts(
    checks: Sequence[Check],
    blind_spots: Sequence[BlindSpot],
    rising: Collection[Definition],
) -> Iterator[str]:
    """Why there is no verdict, and what would settle it."""
    if blind_spots:
        yield "Rows that are not counted could hide a breach. There is no verdict until they are."
    for check in checks:
        if check.verdict is not Verdict.WITHIN and (why := _why(check, check.definition in rising)):
            yield f"{check.definition.replace('_', ' ').capitalize()}: {why}."


def _why(check: Check, rising: bool) -> str | None:
    worst = check.worst
    if check.reason:
        return f"it cannot be measured until this changes: {check.reason}"
    if rising:
        return "the latest days point to a breach; the next ones will raise the alarm or dispel it"
    if worst is None:
        return "there are too few decisions to compare; more will settle it"
    if worst.verdict is Verdict.WITHIN:
        return None  # Only a blind spot stands in the way.
    who = worst.group.label
    if worst.figure is None or worst.n < SMALL_CELL:
        return f"{who} has too few decisions to tell; more will settle it"
    if worst.hinges_on_area:
        return f"{who} is at {worst.figure}: {BY_AREA}"
    if worst.verdict is Verdict.OUTSIDE:
        return (
            f"{who} is at {worst.figure}, past the limit of {check.limit:g}, but the alarm needs "
            "stronger evidence, since it looks every night; if the gap lasts, more days give it"
        )
    why = f"{who} is at {worst.figure}, which may lie on either side of {check.limit:g}"
    if not worst.people_needed:
        return f"{why}; more decisions will settle it"
    people = f"{float(f'{worst.people_needed:.2g}'):,.0f}"
    return f"{why}; about {people} more decisions on that group, in one window, would settle it"


def repeats_people(sizes: Floats) -> bool:
    """Whether the mix of groups recurs far more exactly than new people would make it.

    `sizes` has shape (days, groups).
    """
    if sizes.shape[1] < 2:
        return False
    sizes = sizes[sizes.sum(axis=1) >= SMALL_CELL][-90:]
    mix = Trials(sizes[:, sizes.sum(axis=0).argmax()], sizes.sum(axis=1))
    mixed = np.minimum(mix.hits, mix.n - mix.hits) >= 5
    for cycle in _CYCLES:
        steps = (mix.rate[cycle:] - mix.rate[:-cycle]) ** 2
        steps = (steps / (mix.variance[cycle:] + mix.variance[:-cycle]))[mixed[cycle:]]
        if len(steps) >= _FEWEST_REPEATS and steps.mean() < _TOO_STEADY:
            return True
    return False
