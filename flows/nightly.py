"""The scheduled flow."""

from datetime import date

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.states import Failed

from ..settings import Monitor
from ..tasks.declaration import RunContext, run_context
from .pipeline import Night, run_monitors, run_night
from .prefect_runs import flow_settings, log, publish_summary


@flow(name="nightly", persist_result=False)
def nightly(as_of: date | None = None) -> State | None:
    """Takes in new decisions, measures them, alerts, and starts retraining for a breach.

    Args:
        as_of: The last day of data to judge. Leave it empty for today.
    """
    with run_context(RunContext(log, in_prefect=True)):
        nights = run_monitors(flow_settings(), as_of, night=_as_subflow)
    header = ["monitor", "state", "decisions", "what happened"]
    publish_summary("fairkeep-nightly", header, [_summary(night) for night in nights])
    failures = [f"{night.monitor}: {night.failure}" for night in nights if night.failure]
    return Failed(message="; ".join(failures)) if failures else None


def _as_subflow(monitor: Monitor, as_of: date | None) -> Night:
    # Prefect stores a flow's parameters, and a monitor's settings may hold a password.
    nights = []

    @flow(name="monitor", flow_run_name=monitor.name, persist_result=False)
    def subflow() -> State | None:
        nights.append(night := run_night(monitor, as_of))
        return Failed(message=night.failure) if night.failure else None

    state = subflow(return_state=True)
    if not nights:
        raise RuntimeError(f"{monitor.name}: {state.message}")
    return nights[0]


def _summary(night: Night) -> list[str]:
    status = night.status
    notes = [
        night.failure and f"Failed: {night.failure}",
        status.alarm and status.alarm.summary,
        night.retraining,
        *(
            f"Alerts wait for {each.channel or 'a channel'}: {each.failure}."
            for each in status.undelivered
        ),
    ]
    return [night.monitor, status.state, f"{status.rows:,}", " ".join(filter(None, notes))]
