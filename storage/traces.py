"""The traces of unexpected failures. They may quote a row, so they stay private and expire."""

from datetime import date
from pathlib import Path

from ..settings import Monitor
from .published import write_file

FOLDER = "errors"


def save(monitor: Monitor, name: str, trace: str) -> Path:
    """A failure that recurs replaces its own trace, so the folder stays small."""
    path = monitor.folder / FOLDER / f"{name}.txt"
    path.parent.mkdir(mode=0o700, exist_ok=True)
    write_file(path, trace.encode(errors="backslashreplace"))
    return path


def clear(monitor: Monitor, before: date = date.max) -> None:
    """Deletes the traces that were written before that day."""
    for path in (monitor.folder / FOLDER).glob("*"):
        if date.fromtimestamp(path.stat().st_mtime) < before:
            path.unlink()
