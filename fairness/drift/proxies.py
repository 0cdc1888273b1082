"""Which features are proxies for a protected attribute, and which groups lack a feature."""

from collections.abc import Iterable, Iterator
from math import sqrt

import numpy as np

from ..data import Decisions, Floats, Ints
from ..features import levels
from ..metrics.intervals import rate
from ..metrics.results import Group
from .group_rows import membership
from .results import Missingness, Proxy

_WEAKEST_PROXY = 0.2


def proxies(decisions: Decisions) -> tuple[Proxy, ...]:
    """The features that are clearly tied to an attribute, strongest first."""
    coded = {str(name): levels(values) for name, values in decisions.features.items()}
    found = [
        Proxy(attribute, name, strength)
        for attribute, members in _attributes(decisions)
        for name, codes in coded.items()
        if (strength := _cramers_v(members.values(), codes)) >= _WEAKEST_PROXY
    ]
    return tuple(sorted(found, key=lambda proxy: -proxy.strength))


def missingness(decisions: Decisions) -> tuple[Missingness, ...]:
    """Each group's share of missing values, for each feature that has any."""
    gaps = {str(name): values.isna().to_numpy() for name, values in decisions.features.items()}
    return tuple(
        Missingness(group, name, share)
        for _, members in _attributes(decisions)
        for name, missing in gaps.items()
        if missing.any()
        for group, each in members.items()
        if (share := rate(each[missing].sum(), each.sum()).estimate())
    )


def _attributes(decisions: Decisions) -> Iterator[tuple[str, dict[Group, Floats]]]:
    """Each attribute that is known for anyone, with the `membership` of its groups."""
    for name, column in decisions.groups.items():
        groups = (Group({str(name): value}) for value in column.cat.categories)
        members = {one: each for one in groups if (each := membership(decisions, one)).sum() >= 1}
        if members:
            yield str(name), members


def _cramers_v(members: Iterable[Floats], codes: Ints) -> float:
    """Bias-corrected Cramér's V, or 0 unless it exceeds chance by three standard deviations."""
    table = np.array([np.bincount(codes, each) for each in members])
    table = table[:, table.sum(axis=0) > 0]
    if min(table.shape) < 2:
        return 0.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    excess = float(((table - expected) ** 2 / expected).sum()) - freedom
    if excess < 3 * sqrt(2 * freedom):
        return 0.0
    return sqrt(excess / table.sum() / (min(table.shape) - 1))
