"""Which amounts count. One typed with too many digits would otherwise set every figure."""

import numpy as np

from .data import Floats

MOST_LEFT_OUT = 0.05
"""With a larger share of the amounts left out, no check is within tolerance."""
_SPANS = 15


def fences(amounts: Floats) -> tuple[float, float]:
    """Beyond these an amount is wild: 15 times the width of the middle 90% away from it."""
    known = amounts[np.isfinite(amounts)]
    if len(known) < 20:
        return -np.inf, np.inf
    low, high = np.quantile(known, [0.05, 0.95], method="nearest")
    span = _SPANS * (high - low) or np.inf
    return float(low - span), float(high + span)
