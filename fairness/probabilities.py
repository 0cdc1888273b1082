"""An attribute that is known only as probabilities. Nobody is ever assigned a group."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from .data import Counts, Decisions, Floats, Ints

RIDGE = 0.05
"""A twentieth of a person, so that an area with a few people has a solution."""


def by_probability(
    counts: Counts, attribute: str, names: Sequence[str], products: Floats, moments: Floats | None
) -> Counts:
    """Shares each row among the attribute's groups, in proportion to their probabilities.

    `products` has shape (rows, groups, groups), and holds the sum of `p p'` over the row's
    decisions, whose probabilities add up to 1; it is 0 where they have none. `moments` holds that
    of `v v'` for `v = [*p, amount, *controls]`. Whatever ignores `products` then gives the figures
    weighted by probability.
    """
    groups, sizes = len(names), products.sum(axis=2)
    row, column = _memberships(sizes, pd.Index(names))
    # An unknown row has no sums of probabilities, so any group of them gives it 0.
    known, group = column.codes >= 0, column.codes.clip(0)
    share = np.where(known, sizes[row, group] / np.maximum(counts.n[row], 1), 1)
    shared = counts.take(row)
    if moments is not None:
        own = np.zeros((len(row), *np.add(moments.shape[1:], 1 - groups)))
        own[:, 0, 0] = moments[row, group, :groups].sum(axis=1)
        own[:, 0, 1:] = own[:, 1:, 0] = moments[row, group, groups:]
        own[:, 1:, 1:] = moments[row, groups:, groups:] * (share * known)[:, None, None]
        moments = own
    return replace(
        shared,
        groups=shared.groups.assign(**{attribute: column}),
        n=shared.n * share,
        first=shared.first * share,
        weekly=None if shared.weekly is None else shared.weekly * share,
        products=products[row, group],
        moments=moments,
        schema=replace(counts.schema, proxied=attribute),
    )


def shared_rows(rows: Decisions) -> tuple[pd.DataFrame, Ints, Floats] | None:
    """Each row once for each group that it may be in: the groups, the row, and its probability."""
    attribute, p = rows.schema.proxied, rows.probabilities
    if p is None or attribute not in rows.groups:
        return None
    shares = np.nan_to_num(p)
    row, column = _memberships(shares, rows.groups[attribute].cat.categories)
    groups = rows.groups.iloc[row].reset_index(drop=True).assign(**{str(attribute): column})
    return groups, row, np.where(column.codes >= 0, shares[row, column.codes], 1.0)


def _memberships(shares: Floats, names: pd.Index) -> tuple[Ints, pd.Categorical]:
    """Each row with each group that it has a share in; a row with none is unknown, once."""
    row, group = np.nonzero(np.column_stack([shares > 0, ~shares.any(axis=1)]))
    return row, pd.Categorical.from_codes(np.where(group < len(names), group, -1), names)


def regression_weights(p: Floats, band: Ints | None) -> Floats:
    """For each group, the weight of each row in its rate: the linear estimator, row by row.

    They add up to the group's effective number of people, and some are negative.
    """
    weights = np.zeros_like(p)
    for each in [None] if band is None else np.unique(band):
        own = slice(None) if band is None else band == each
        inverse = np.linalg.inv(p[own].T @ p[own] + RIDGE * np.eye(p.shape[1]))
        weights[own] = p[own] @ inverse * p[own].sum(axis=0)
    weights /= np.maximum(weights.sum(axis=0), 1e-12)
    return weights * effective_people(weights.T @ weights, p.sum(axis=0), p.mean(axis=0))


def effective_people(covariance: Floats, sizes: Floats, mix: Floats) -> Floats:
    """From the covariance of the groups' estimates, for a variance of 1 in each row.

    Two estimates err in opposite ways, so each also bears its covariance with a large group.
    """
    others = (mix >= 0.05)[..., None, :] & ~np.eye(mix.shape[-1], dtype=bool)
    variance = np.einsum("...gg->...g", covariance) + np.abs(covariance * others).max(axis=-1)
    return np.minimum(1 / np.maximum(variance, 1e-300), sizes)
