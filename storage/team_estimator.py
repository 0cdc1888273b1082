"""Finds the estimator that a monitor's settings name."""

import sys
from importlib import import_module
from typing import Any

from ..fairness.errors import FairkeepError
from ..settings import Monitor
from .registry import registered_estimator


def team_estimator(monitor: Monitor) -> Any:
    """From a model registry, or from a module that is installed or lies beside the settings."""
    if monitor.estimator is None:
        return None
    if str(monitor.root) not in sys.path:
        sys.path.append(str(monitor.root))
    if monitor.estimator.startswith("models:/"):
        return registered_estimator(monitor.estimator)
    module, name = monitor.estimator.split(":")
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise FairkeepError(
            f"estimator = {monitor.estimator!r} cannot be loaded ({error}); "
            "put the module beside fairkeep.toml"
        ) from None
    return found() if isinstance(found, type) or not hasattr(found, "fit") else found
