"""Copies a monitor's store and folder together, and puts such a copy back."""

import shutil
from pathlib import Path

from ..fairness.errors import FairkeepError
from ..settings import Monitor
from .locks import exclusive
from .store import RUN_PATIENCE, copy_store, open_store, replace_store


def backup(monitor: Monitor, destination: Path) -> Path:
    """Writes the monitor into the folder `destination`, laid out like the state folder.

    Runs and reviews wait meanwhile. The store's file comes last, so a copy that has it is whole.
    """
    store, folder = destination / monitor.store.name, destination / monitor.name
    if not monitor.store.exists():
        raise FairkeepError(f"{monitor.name} has no store yet; run `fairkeep run` first")
    if (
        store.exists()
        or folder.exists()
        or folder.resolve().is_relative_to(monitor.folder.resolve())
    ):
        raise FairkeepError(f"{destination} already holds {monitor.name}; name a new folder")
    destination.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = folder / "store.draft"
    try:
        with open_store(monitor) as con:
            _copy_folder(monitor.folder, folder)
            copy_store(con, draft)
        draft.replace(store)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return store


def restore(monitor: Monitor, source: Path) -> None:
    """Puts back what `backup` wrote into `source`. It never replaces a store."""
    store, folder = source / monitor.store.name, source / monitor.name
    if not store.is_file() or not folder.is_dir():
        raise FairkeepError(f"{source} holds no whole backup of {monitor.name}; name one that does")
    with exclusive(monitor, "store", RUN_PATIENCE):
        if monitor.store.exists():
            raise FairkeepError(f"{monitor.store} exists; move it away, then restore")
        _copy_folder(folder, monitor.folder)
        replace_store(monitor, store)


def _copy_folder(source: Path, target: Path) -> None:
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("*.lock"), dirs_exist_ok=True)
