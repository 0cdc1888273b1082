"""What the statistics report. Plain values only, so that reading a result imports no NumPy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float
