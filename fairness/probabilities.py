"""An attribute that is known only as probabilities. Nobody is ever assigned a group."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from .data import Counts, Floats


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
    unknown = sizes.sum(axis=1) == 0
    row, group = np.nonzero(np.column_stack([sizes > 0, unknown]))
    known, safe = group < groups, np.minimum(group, groups - 1)
    share = np.where(known, sizes[row, safe] / np.maximum(counts.n[row], 1), 1)
    shared = counts.take(row)
    if moments is not None:
        own = np.zeros((len(row), *np.add(moments.shape[1:], 1 - groups)))
        own[:, 0, 0] = moments[row, safe, :groups].sum(axis=1)
        own[:, 0, 1:] = own[:, 1:, 0] = moments[row, safe, groups:]
        own[:, 1:, 1:] = moments[row, groups:, groups:] * (share * known)[:, None, None]
        moments = own
    column = pd.Categorical.from_codes(np.where(known, group, -1), pd.Index(names))
    return replace(
        shared,
        groups=shared.groups.assign(**{attribute: column}),
        n=shared.n * share,
        first=shared.first * share,
        weekly=None if shared.weekly is None else shared.weekly * share,
        products=products[row, safe],
        moments=moments,
        schema=replace(counts.schema, proxied=attribute),
    )
