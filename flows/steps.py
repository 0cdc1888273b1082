"""How the pipeline's steps are run: here, as Prefect tasks, or with a Dask cluster's help."""

import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from ..fairness.data import Spread
from ..fairness.errors import FairkeepError
from ..settings import Monitor

T = TypeVar("T")

RETRY_SECONDS = (1, 5)


class Unreachable(FairkeepError):
    """A file or a server failed in a way that may pass."""


def guarded(work: Callable[..., T], *args: Any) -> T:
    """Calls `work`, rewriting its errors: libraries quote rows in theirs, and logs keep them."""
    try:
        return work(*args)
    except FairkeepError as error:
        raise error.unquoted() from None
    except OSError as error:
        raise Unreachable(f"{type(error).__name__}: {error}".splitlines()[0]) from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[-3:]
        where = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
        full = "No space left" in str(error)
        cause = "the disk is full; free some space" if full else f"unexpected failure at {where}"
        raise FairkeepError(f"{type(error).__name__}: {cause}") from None


@dataclass(frozen=True)
class Steps:
    """Runs steps in this process. The Prefect flows use a subclass that makes each a task."""

    report: Callable[[str], None] = lambda message: None
    spread: Spread = map
    monitor: str = ""

    def of(self, monitor: Monitor) -> Self:
        return replace(self, monitor=monitor.name)

    def say(self, message: str) -> None:
        self.report(f"{self.monitor}: {message}")

    def run(self, name: str, work: Callable[..., T], *args: Any) -> T:
        """Every step may be repeated safely, so one that meets a passing fault is."""
        self.say(name)
        for seconds in RETRY_SECONDS:
            try:
                return guarded(work, *args)
            except Unreachable:
                time.sleep(seconds)
        return guarded(work, *args)

    def compute(self, name: str, work: Callable[[Any], T], given: Any) -> T:
        """A step that touches no file, and so can run on the cluster."""
        return self.run(name, lambda: next(iter(self.spread(work, [given]))))


@contextmanager
def cluster(address: str | None) -> Iterator[Spread]:
    """A `map` that runs on the Dask cluster at `address`, or the plain one where there is none.

    Workers only compute. They never open a store, so one that dies costs a recomputation.
    """
    if address is None:
        yield map
        return
    try:
        from prefect_dask.client import PrefectDaskClient
    except ImportError:
        raise FairkeepError(
            "dask_scheduler needs a further package; run `pip install prefect-dask`"
        ) from None
    with guarded(partial(PrefectDaskClient, address, set_as_default=False)) as client:

        def spread(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
            ahead = 2 * max(sum(cast(dict[str, int], client.nthreads()).values()), 1)
            running = []
            for item in items:
                running.append(client.submit(guarded, work, item, pure=False))
                if len(running) >= ahead:  # Bounds what a backfill holds in the cluster's memory.
                    yield running.pop(0).result()
            while running:
                yield running.pop(0).result()

        yield spread
