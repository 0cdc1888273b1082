"""The simulated hiring world that the demo, the tests and the benchmarks share."""

from .world import FEATURES, World

__all__ = ["FEATURES", "World"]
