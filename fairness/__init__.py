"""The statistics: metrics, intervals, detector, attribution, mitigations, gate and policy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .auditing import audit
    from .detection.backtesting import backtest
    from .mitigations.reweighing import reweighing_weights
    from .mitigations.thresholds import fit_thresholds
    from .repair.searching import search

__all__ = ["audit", "backtest", "fit_thresholds", "reweighing_weights", "search"]

_MODULES = {
    "audit": ".auditing",
    "backtest": ".detection.backtesting",
    "fit_thresholds": ".mitigations.thresholds",
    "reweighing_weights": ".mitigations.reweighing",
    "search": ".repair.searching",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that `fairkeep status` does not wait for pandas and scikit-learn.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
