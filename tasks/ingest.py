"""Takes a monitor's new rows into its store."""

from collections.abc import Callable
from datetime import date

from ..fairness.data import Spread
from ..settings import Monitor
from ..storage.health import Ingested
from ..storage.ingest.sources import ingest
from ..storage.store import open_store


def take_in(
    monitor: Monitor, as_of: date, spread: Spread, progress: Callable[[str], None]
) -> Ingested:
    with open_store(monitor) as con:
        # A mistyped --as-of far ahead must not expire rows that retention would still keep.
        today = min(as_of, monitor.today())
        return ingest(con, monitor, today=today, spread=spread, progress=progress)
