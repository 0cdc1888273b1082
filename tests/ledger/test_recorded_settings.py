"""A setting that a later release adds is no change until somebody sets it."""

from dataclasses import asdict

import pytest

from fairkeep.fairness.tolerance import Tolerance
from fairkeep.ledger.events import SettingsChanged
from fairkeep.ledger.recording import recording

TOLERANCE = "tolerance = { selection_ratio = 0.9 }\n"


def record_without(monitor, *path):
    """Starts the ledger as a release would that did not know the key at this path."""
    table = settings = monitor.model_dump(mode="json")
    for key in path[:-1]:
        table = table[key]
    del table[path[-1]]
    with recording(monitor) as recorder:
        return recorder.note(SettingsChanged(reason="Monitoring began.", settings=settings))


@pytest.mark.parametrize(
    "path",
    [
        ["max_value_loss"],
        ["allow_scorecard"],
        ["bands"],
        ["outcome", "horizon_days"],
        ["tolerance", [*asdict(Tolerance(0.9))][-1]],
    ],
)
def test_a_new_key_at_its_default_is_no_change(employer, path):
    employer.configure(TOLERANCE + "max_value_loss = 0.1")
    first = record_without(employer.monitor, *path)
    with recording(employer.monitor) as recorder:
        assert recorder.note_settings() == first


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [
        ("", "max_value_loss = 0.3", "max_value_loss"),
        ("", "bands = { group = [1] }", "bands"),
        ("bands = { group = [1] }", "", "bands"),
        (TOLERANCE, "", "tolerance"),
    ],
)
def test_a_key_that_is_set_or_unset_is_a_change(employer, before, after, changed):
    employer.configure(before)
    first = record_without(employer.monitor, "max_value_loss")
    employer.configure(after)
    with recording(employer.monitor) as recorder:
        entry = recorder.note_settings()
        assert recorder.note_settings() == entry
    assert entry.reason == f"Changed: {changed}."
    assert entry.settings_hash != first.settings_hash
