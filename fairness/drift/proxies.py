"""Which features are proxies for a protected attribute, and which groups lack a feature."""

from math import sqrt

import numpy as np

from ..data import Decisions, Floats
from ..features import levels
from ..groupings import groupings
from ..metrics.intervals import rate
from .results import Missingness, Proxy

_WEAKEST_PROXY = 0.2


def proxies(decisions: Decisions) -> tuple[Proxy, ...]:
    """The features that are clearly tied to an attribute, strongest first."""
    coded = {str(name): levels(values) for name, values in decisions.features.items()}
    ones = np.ones(len(decisions))
    found = [
        Proxy(grouping.attributes[0], name, strength)
        for grouping in groupings(decisions, main_only=True)
        for name, codes in coded.items()
        if (strength := _cramers_v(grouping.add_up(ones, codes, codes.max(initial=0) + 1)[:-1]))
        >= _WEAKEST_PROXY
    ]
    return tuple(sorted(found, key=lambda proxy: -proxy.strength))


def missingness(decisions: Decisions) -> tuple[Missingness, ...]:
    """Each group's share of missing values, for each feature that has any."""
    gaps = {str(name): values.isna().to_numpy() for name, values in decisions.features.items()}
    ones, found = np.ones(len(decisions)), []
    for grouping in groupings(decisions, main_only=True):
        for name in (name for name, missing in gaps.items() if missing.any()):
            table = grouping.add_up(ones, gaps[name].astype(np.int64), 2)
            shares = rate(table[:, 1], table.sum(axis=1))
            found += [
                Missingness(group, name, share)
                for place, group in enumerate(grouping.groups)
                if (share := shares.estimate(place))
            ]
    return tuple(found)


def _cramers_v(table: Floats) -> float:
    """Bias-corrected Cramér's V, or 0 unless it exceeds chance by three standard deviations."""
    table = table[:, table.sum(axis=0) > 0]
    if min(table.shape) < 2:
        return 0.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    excess = float(((table - expected) ** 2 / expected).sum()) - freedom
    if excess < 3 * sqrt(2 * freedom):
        return 0.0
    return sqrt(excess / table.sum() / (min(table.shape) - 1))
