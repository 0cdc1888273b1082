"""Takes a monitor's new rows into its store."""

from datetime import date

from ..settings import Monitor
from ..storage.health import Ingested
from ..storage.ingest import sources
from ..storage.store import open_store
from .declaration import HOUR, context, task


@task("ingest", timeout_seconds=20 * HOUR)  # A first run may load years of logs.
def ingest(monitor: Monitor, as_of: date) -> Ingested:
    run = context()
    with open_store(monitor) as con:
        return sources.ingest(
            con,
            monitor,
            # A mistyped --as-of far ahead must not expire rows that retention would still keep.
            today=min(as_of, monitor.today()),
            executor=run.executor,
            progress=lambda message: run.progress(f"{monitor.name}: {message}"),
        )
