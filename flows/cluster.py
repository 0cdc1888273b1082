"""Sends computing to a Dask cluster.

Prefect's Dask task runner would ship whole tasks, and so need the store and the Prefect server on
every worker. Its client ships only functions of data in memory.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from ..fairness.data import Executor
from ..fairness.errors import FairkeepError
from ..tasks.failures import without_rows


@contextmanager
def executor(address: str | None) -> Iterator[Executor]:
    """A `map` that runs on the cluster at `address`, or the plain one where there is none."""
    if address is None:
        yield map
        return
    try:
        from prefect_dask.client import PrefectDaskClient
    except ImportError:
        raise FairkeepError(
            "dask_scheduler needs a further package; run `pip install prefect-dask`"
        ) from None
    with without_rows(PrefectDaskClient, address, set_as_default=False) as client:

        def on_cluster(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
            ahead = 2 * max(sum(cast(dict[str, int], client.nthreads()).values()), 1)
            running = []
            for item in items:
                running.append(client.submit(without_rows, work, item, pure=False))
                if len(running) >= ahead:  # Bounds what a backfill holds in the cluster's memory.
                    yield running.pop(0).result()
            while running:
                yield running.pop(0).result()

        yield on_cluster
