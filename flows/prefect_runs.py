"""What both Prefect flows need: their settings, their log, and a summary on the run's page."""

import re

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from ..fairness.errors import FairkeepError
from ..settings import Alerts, Settings, load_settings
from ..tasks.notify import send_now


def log(message: str) -> None:
    get_run_logger().info("%s", message)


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
