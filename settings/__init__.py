"""The typed model of `fairkeep.toml`."""

from .loading import load_settings, settings_path
from .model import Alerts, Monitor, Settings
from .sections import Attributes, Cutoff, Favorable, FunnelStage, Outcome, Query, Source

__all__ = [
    "Alerts",
    "Attributes",
    "Cutoff",
    "Favorable",
    "FunnelStage",
    "Monitor",
    "Outcome",
    "Query",
    "Settings",
    "Source",
    "load_settings",
    "settings_path",
]
