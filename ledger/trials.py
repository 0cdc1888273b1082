"""Brings each live change to an end: verified, or unproven. An alarm makes it ineffective."""

from datetime import timedelta

from ..fairness.detection.results import Detection
from ..fairness.tolerance import State
from ..storage.figures import Figures, Window
from .events import Unproven, Verified
from .record import Change
from .recording import Recorder
from .transitions import UNDECIDED, Stage


def change_on_trial(recorder: Recorder, figures: Figures) -> Change | None:
    """The period's change, if it has no verdict. Any that it replaced can no longer get one."""
    current = recorder.record.changes.get(figures.era.change or "")
    for change in recorder.record.changes_in(Stage.LIVE):
        if current and change is not current and recorder.record.periods[-1] == figures.era:
            reason = f"{current.id} replaced it before its decisions gave a verdict."
            recorder.note(Unproven(reason=reason, change=change.id))
    return current if current and current.state in UNDECIDED else None


def judge_change(
    recorder: Recorder, change: Change, figures: Figures, policy: Detection
) -> Verified | None:
    """Records that a policy has worked, once its own decisions show it, or that it is unproven."""
    if days := _days_held(figures, policy):
        reason = f"Its decisions were within tolerance from {days}."
        return recorder.note(Verified(reason=reason, change=change.id, until=days.end))
    overdue = (figures.span.end - figures.span.start).days >= recorder.monitor.window_days
    if overdue and change.allows(Unproven) and policy.state is State.INCONCLUSIVE:
        reason = f"Its decisions from {figures.span} give no verdict. {' '.join(policy.doubts)}"
        advice = (
            "It stays in use, and is verified if more decisions show that it works. For a wider "
            f"margin, run `fairkeep retrain {recorder.monitor.name}`."
        )
        entry = recorder.note(Unproven(reason=f"{reason} {advice}", change=change.id))
        recorder.alert(entry, f"{change.id} is unproven", reason, advice)
    return None


def _days_held(figures: Figures, policy: Detection) -> Window | None:
    alarms, held = figures.watch.alarms, figures.span
    if figures.watch.blind_spots:
        return None
    if alarms and all(alarm.was_within for alarm in alarms):  # It worked until new drift came.
        held = Window(held.start, min(alarm.onset for alarm in alarms) - timedelta(days=1))
    elif policy.state is not State.WITHIN and not policy.held:
        return None
    return held if held.end > held.start else None
