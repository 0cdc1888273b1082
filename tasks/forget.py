"""Erases a person's rows, and records that it happened without saying whose they were."""

import re

from ..settings import Monitor
from ..storage.erasure import forget
from ..storage.figures import publish_drift
from ..storage.ledger import Kind
from ..storage.locks import exclusive
from .recording import recording
from .review import Signature


def erase(monitor: Monitor, by: Signature, *, id: str | None, person: str | None) -> int:
    with exclusive(monitor, "run"):
        rows = forget(monitor, id=id, person=person)
        publish_drift(monitor, None, None)  # The one published file that is drawn from rows.
    # The ledger can never be erased, so the name must not get into it through the reason.
    named = rf"(?<!\w){re.escape((id or person or '').strip())}(?!\w)"
    with recording(monitor) as recorder:
        reason = re.sub(named, "[erased]", by.reason, flags=re.IGNORECASE)
        recorder.note(Kind.ERASED, reason, actor=by.actor, rows=rows)
    return rows
