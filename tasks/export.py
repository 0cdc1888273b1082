"""Keeps the serving system's pointer, and any alias in a registry, on the approved policy."""

from dataclasses import replace

from ..fairness.errors import FairkeepError
from ..ledger.record import Record
from ..ledger.recording import recording
from ..ledger.verify import ledger_faults
from ..settings import Monitor
from ..storage import outbox
from ..storage.chain import stored_entries
from ..storage.policies import policy_folder
from ..storage.registry import point_alias
from ..storage.store import open_store
from .declaration import task


@task("export")
def export(monitor: Monitor) -> None:
    if monitor.policies.exists():
        with recording(monitor) as recorder:
            recorder.export_policy()


def move_alias(monitor: Monitor) -> None:
    """Delivers the move that waits in the outbox. People hear of its first failure."""
    with open_store(monitor) as con:
        if not (waiting := outbox.pending_move(con)):
            return
        faults = ledger_faults(monitor, stored_entries(con))
        change = Record.load(con).exported
    (move, seq, attempts), failure = waiting, None
    try:
        if faults:
            raise FairkeepError(faults[0])
        if monitor.register_as:
            folder = change and policy_folder(monitor.policies, change.sha256)
            point_alias(monitor.register_as, folder, change.id if change else "")
    except FairkeepError as error:
        failure = error.message
    with recording(monitor) as recorder:
        outbox.note_attempt(recorder.con, move, outbox.REGISTRY, failure)
        if not monitor.register_as:
            outbox.drop_moves(recorder.con)
        if failure and not attempts:
            lines = (f"It still names what it did before: {failure}.", "Each run tries again.")
            alert = replace(move, id=f"{move.id}-failed", event="unregistered", lines=lines)
            outbox.enqueue(recorder.con, alert, seq, monitor.alerts.variables)
