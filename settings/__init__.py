"""The typed model of `fairkeep.toml`."""

from .loading import load_settings, settings_path
from .model import Alerts, Attributes, Cutoff, Favorable, Monitor, Outcome, Query, Settings, Source

__all__ = [
    "Alerts",
    "Attributes",
    "Cutoff",
    "Favorable",
    "Monitor",
    "Outcome",
    "Query",
    "Settings",
    "Source",
    "load_settings",
    "settings_path",
]
