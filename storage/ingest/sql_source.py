"""Takes a query's new rows, and works out from where to pull."""

import time
from datetime import date, timedelta
from pathlib import Path

from ...settings import Query
from ..readers.jobs import Plan, read_rows
from ..store import scalar
from .feeds import fingerprint
from .loader import Loader, Reading

_DAY = 86_400


def pull(intake: Loader, source: Query, plan: Plan, root: Path, today: date) -> None:
    """Takes the query's rows from a little before where the last pull ended."""
    from ..readers.database import Pull

    feed = intake.feed
    timed = not feed.joins_on
    cursor = source.cursor or next((f.column for f in plan.fields if f.name == "time"), None)
    reading = intake.begin(f"the query on ${source.url_env}")
    reading.digest, reading.written = fingerprint(source.query, cursor), time.time()
    reading.stamp = today.isoformat()
    past = [r for r in intake.earlier if not r.refusal and r.path == reading.path]
    reading.again = bool(past) and past[-1].shape != reading.shape
    past = [r for r in past if (r.shape, r.digest) == (reading.shape, reading.digest)]
    asked = Pull(source, root, cursor, past[-1].style if past else None)
    asked.since = _resume(past, source.lookback_days, today) if asked.kind else None

    events = read_rows(asked.sheets(plan.columns), plan)
    intake.take(reading, events, asked.since or -(2**62))
    intake.flush()
    # A row dated far ahead must not carry the mark past rows that have yet to be written.
    due = f"AND time < '{today + timedelta(1)}'" if timed else ""
    query = f"SELECT max(line) FROM {feed.table} WHERE reading = {reading.number} {due}"
    reading.settled = scalar(intake.con, query) or (past[-1].settled if past else 0)
    reading.style = asked.kind


def _resume(past: list[Reading], lookback_days: int, today: date) -> int | None:
    last = past[-1]
    if last.style == "number":
        # A serial number tells no time, so go back to where the pulls stood that long before.
        limit = (date.fromisoformat(last.stamp) - timedelta(lookback_days)).isoformat()
        return next((r.settled for r in reversed(past) if r.stamp <= limit), None)
    pulled = min(today, date.fromisoformat(last.stamp)) - date(1970, 1, 1)
    # One day more covers any difference between the database's time zone and UTC.
    return (min(last.settled // _DAY, pulled.days) - lookback_days - 1) * _DAY
