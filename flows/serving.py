"""Serves the two deployments from this process. Import it after the server's address is set."""

import asyncio
from typing import cast

from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from ..fairness.errors import FairkeepError
from ..settings import Settings
from ..tasks.retrain import DEPLOYMENT
from .nightly import nightly
from .retrain import retrain

CONCURRENT_RUNS = 3


def serve_flows(settings: Settings) -> None:
    """Runs the flows as they fall due or are asked for, until interrupted."""
    try:
        schedule = Cron(settings.schedule, timezone=settings.schedule_timezone)
    except ValueError:
        raise FairkeepError(
            f'schedule = "{settings.schedule}" is no cron line; "0 2 * * *" means 02:00 each day'
        ) from None
    by_module = EntrypointType.MODULE_PATH
    each_night = nightly.to_deployment(DEPLOYMENT, schedule=schedule, entrypoint_type=by_module)
    on_request = retrain.to_deployment(DEPLOYMENT, entrypoint_type=by_module)

    async def run() -> None:
        # Left unpaused, the schedule survives a restart.
        runner = Runner(limit=CONCURRENT_RUNS, pause_on_shutdown=False, query_seconds=3)
        retraining = await runner.aadd_deployment(cast(RunnerDeployment, on_request))
        deployment = await runner.aadd_deployment(cast(RunnerDeployment, each_night))
        form = retrain.parameters.model_dump_for_openapi()
        form["properties"]["monitor"]["enum"] = list(settings.monitors)
        async with get_client() as client:
            await client.update_deployment(
                retraining, DeploymentUpdate(parameter_openapi_schema=form)
            )
            # One run takes in everything since the last, so this catches up on any missed nights.
            await client.create_flow_run_from_deployment(deployment, name="catch-up")
        await runner.start()

    asyncio.run(run())
