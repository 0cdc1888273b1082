"""Turns columns of probabilities, as people export them, into shares that add up to 1."""

from collections.abc import Sequence

import numpy as np

from .data import Bools, Floats

REST = "Other"
"""The group that has whatever probability the columns leave."""


def with_rest(groups: Sequence[str]) -> tuple[str, ...]:
    """The groups, with the one that takes the rest last. The user may have named it."""
    named = [group for group in groups if group.strip().casefold() != REST.casefold()]
    return (*named, next((group for group in groups if group not in named), REST))


def scale_of(given: Floats) -> int:
    """100 if the rows hold percentages, and else 1. A few bad rows do not change it."""
    known = given[~np.isnan(given).all(axis=1)]
    whole = np.isclose(np.nansum(known, axis=1), 1, 0.03).sum()
    return 100 if (known > 1).any(axis=1).sum() > max(whole, len(known) / 10) else 1


def completed(given: Floats, groups: int) -> tuple[Floats, dict[str, Bools]]:
    """Each row's shares of the groups, the last taking the rest; and the bad rows, by cause.

    A row that is bad or all blank gets NaN. A shortfall that rounding explains is no rest.
    """
    blank, given, columns = np.isnan(given), np.nan_to_num(given), given.shape[1]
    total, coarse = given.sum(axis=1), (np.abs(given - given.round(2)) < 1e-7).all(axis=1)
    rounding = columns * np.where(coarse, 0.005, 0.0005) + 1e-9
    rest = np.where(total < 1 - rounding, 1 - total, 0)
    faults = {
        "a probability is negative": (given < 0).any(axis=1),
        "the probabilities add up to over 1": total > 1 + columns * 0.005 + 1e-9,
        "some of the probabilities are empty": blank.any(axis=1) & ~blank.all(axis=1) & (rest > 0),
    }
    shares = np.zeros((len(given), groups))
    shares[:, :columns] = given
    shares[:, -1] += rest
    shares[blank.all(axis=1) | np.any(list(faults.values()), axis=0)] = np.nan
    return shares / shares.sum(axis=1, keepdims=True), faults
