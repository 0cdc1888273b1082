"""The pipeline's steps as Prefect tasks, and the settings and summary of a flow run."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from prefect import Task, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from ..fairness.errors import FairkeepError
from ..settings import Alerts, Settings, load_settings
from ..tasks.notify import send_now
from .steps import RETRY_SECONDS, Steps, Unreachable, guarded

T = TypeVar("T")


def _log(message: str) -> None:
    get_run_logger().info("%s", message)


@dataclass(frozen=True)
class PrefectSteps(Steps):
    report: Callable[[str], None] = _log

    def run(self, name: str, work: Callable[..., T], *args: Any) -> T:
        # Prefect walks through arguments and results, so the rows stay out of its sight.
        results: list[T] = []

        def step() -> None:
            results.append(guarded(work, *args))

        Task(
            step,
            name=name,
            task_run_name=f"{self.monitor}: {name}",
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(RETRY_SECONDS),
            retry_delay_seconds=list(RETRY_SECONDS),
            retry_condition_fn=lambda task, run, state: isinstance(state.data, Unreachable),
        )()
        return results[-1]


def flow_settings() -> Settings:
    """The settings at `$FAIRKEEP_CONFIG`. Nobody watches a flow, so a fault in them is sent."""
    try:
        return load_settings()
    except FairkeepError as error:
        link = Settings.model_fields["dashboard_url"].default
        send_now(Alerts(), link, "failure", "Fairkeep cannot read its settings", str(error))
        raise


def publish_summary(key: str, header: list[str], rows: list[list[str]]) -> None:
    """Leaves a table on the flow run's page."""

    def line(cells: list[str]) -> str:
        escaped = (re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(cell.split())) for cell in cells)
        return f"| {' | '.join(escaped)} |"

    table = [line(header), "|" + " --- |" * len(header), *map(line, rows)]
    create_markdown_artifact("\n".join(table), key=key)
