"""The scheduled flow."""

from datetime import date

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Failed

from ..fairness.errors import FairkeepError
from ..settings import Monitor
from ..storage.ledger import SYSTEM
from .pipeline import Night, run_monitors
from .prefect_steps import PrefectSteps, flow_settings, publish_summary
from .retrain import DEPLOYMENT


@flow(name="nightly", persist_result=False)
def nightly(as_of: date | None = None) -> State | None:
    """Takes in new decisions, measures them, alerts, and starts retraining for a breach.

    Args:
        as_of: The last day of data to judge. Leave it empty for today.
    """
    nights = run_monitors(flow_settings(), as_of, steps=PrefectSteps(), trigger=_start_retraining)
    header = ["monitor", "state", "decisions", "what happened"]
    publish_summary("fairkeep-nightly", header, [_summary(night) for night in nights])
    failures = [f"{night.monitor}: {night.failure}" for night in nights if night.failure]
    return Failed(message="; ".join(failures)) if failures else None


def _start_retraining(monitor: Monitor, key: str) -> str:
    def start() -> None:
        try:
            run_deployment(
                f"retrain/{DEPLOYMENT}",
                parameters={"monitor": monitor.name, "reason": "", "requested_by": SYSTEM},
                idempotency_key=key,
                timeout=0,
                as_subflow=False,
            )
        except ObjectNotFound:
            raise FairkeepError(
                f"retrain/{DEPLOYMENT} is not deployed; run `prefect deploy --all`"
            ) from None

    PrefectSteps().of(monitor).run("start retraining", start)
    return "Retraining has started."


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
