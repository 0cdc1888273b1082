"""An alarm for the tests of explanations."""

from datetime import date

from fairkeep.fairness.detection.results import Alarm
from fairkeep.fairness.metrics.results import Group
from fairkeep.fairness.tolerance import Definition

A, B = Group({"group": "A"}), Group({"group": "B"})
ALARM = Alarm(
    key="",
    date=date(2026, 1, 1),
    definition=Definition.SELECTION_RATIO,
    metric="selection_rate",
    limit=0.8,
    group=B,
    reference=A,
    onset=date(2026, 1, 1),
    figure=None,
    n=0,
    reference_n=0,
    short=0,
    was_within=True,
)
