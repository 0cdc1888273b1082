"""Keeps two processes or threads from doing the same work on a monitor at once."""

from contextlib import AbstractContextManager

from filelock import FileLock, Timeout

from ..fairness.errors import FairkeepError
from ..settings import Monitor


def exclusive(monitor: Monitor, work: str, wait: float = -1) -> AbstractContextManager[object]:
    """Waits until nobody else is doing this kind of work: for `wait` seconds, or else for ever."""
    try:
        monitor.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        monitor.folder.mkdir(mode=0o700, exist_ok=True)
        return FileLock(monitor.folder / f"{work}.lock", mode=0o600).acquire(timeout=wait)
    except Timeout:
        raise FairkeepError(f"{monitor.name} is busy with another run; try again shortly") from None
    except OSError as error:
        raise FairkeepError(f"cannot write in {monitor.folder}: {error.strerror}") from None
