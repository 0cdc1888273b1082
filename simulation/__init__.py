"""The simulated hiring world that the demo, the tests and the benchmarks share."""

from .employer import Model, day_log
from .world import FEATURES, World

__all__ = ["FEATURES", "Model", "World", "day_log"]
