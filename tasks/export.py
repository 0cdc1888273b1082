"""Keeps the serving system's pointer on the approved policy, should it be lost or changed."""

from ..ledger.recording import recording
from ..settings import Monitor
from .declaration import task


@task("export")
def export(monitor: Monitor) -> None:
    if monitor.policies.exists():
        with recording(monitor) as recorder:
            recorder.export_policy()
