"""Takes whatever is new in a monitor's sources into its store, in one transaction."""

from collections import Counter
from dataclasses import replace
from datetime import date

from duckdb import DuckDBPyConnection

from ...fairness.attributes import FEWEST_ROWS
from ...fairness.data import UNKNOWN, Spread
from ...fairness.errors import FairkeepError
from ...fairness.labels import label_key, quoted_values
from ...settings import Monitor, Query
from ..counting import DirtyDays, recount
from ..health import Ingested, Refusal
from ..metadata import StoreMetadata, load_basis, save_basis, source_columns
from ..readers.files import list_files, shown
from ..readers.jobs import Plan
from ..readers.rows import Field
from ..readers.sheet import UnusableFileError
from ..readers.vocabulary import Vocabulary
from ..removals import inherit_removals
from ..retention import expire, horizon
from ..store import scalar, transaction
from .corrections import (
    carry_over,
    mark_matched,
    remove,
    remove_renamed,
    settle,
    settle_without_ids,
)
from .feeds import Feed, feeds_of, label_fields
from .file_source import Folder, Progress
from .loader import Loader
from .settings_changes import adapt
from .sql_source import pull


def ingest(
    con: DuckDBPyConnection,
    monitor: Monitor,
    *,
    today: date,
    spread: Spread = map,
    progress: Progress | None = None,
) -> Ingested:
    """Reads what is new, joins it, and brings the counts up to date.

    A fault in the settings raises FairkeepError and one of the disk or network OSError; either
    way the store stays as it was. A bad file is refused, and the others go on.
    """
    tell = progress or (lambda message: None)
    with transaction(con):
        basis = load_basis(con)
        if not basis.settings:
            inherit_removals(con, monitor, basis)
        stale = DirtyDays(everything=adapt(con, monitor, basis, today))
        sources = source_columns(monitor)
        moved = {name for name, old in basis.sources.items() if sources.get(name) != old}
        tally, refused = Counter[str](), []
        for feed in feeds_of(monitor):
            before = _size(con, feed)
            intake = Loader(con, feed, basis)
            replaced = _read(intake, _plan(feed, basis, moved), monitor, today, spread, tell)
            _stop_if_unreadable(intake)
            refused += [
                Refusal(feed.name, r.path, r.refusal)
                for r in intake.taken
                if r.refusal and not r.waiting
            ]
            if intake.inserted:
                carry_over(con, feed, intake.first)
            if replaced:
                remove(con, feed, stale, replaced)
            if feed.name == "logs" and "logs/id" in moved:
                remove_renamed(con, intake.first)
            if intake.inserted:
                if not feed.has_ids:
                    settle_without_ids(con, feed, stale, intake.first)
                new = f"reading >= {intake.first}"
                tally["corrected"] += settle(con, feed, stale, new, intake.inserted)
                _check_carried_over(intake, moved)
                tally["joined" if feed.joins_on else "added"] += max(_size(con, feed) - before, 0)
            tally["files"] += len(intake.taken)
            tally["quarantined"] += intake.quarantined
            tally["left_out"] += intake.offered - intake.inserted
        if tally["added"] > 1_000_000:
            tell(f"Counting {tally['added']:,} new decisions")
        tally["recounted_days"] = recount(con, monitor, basis, stale)
        if stale.everything or stale.days:
            _check_labels(monitor, basis, moved)
        if tally["files"] or stale.everything:
            mark_matched(con, monitor, anew=stale.everything)
        tally["expired"] = expire(con, monitor, basis, horizon(basis, today))
        basis.sources = sources
        save_basis(con, basis)
    return Ingested(**tally, refused=tuple(refused))


def _size(con: DuckDBPyConnection, feed: Feed) -> int:
    return scalar(con, f"SELECT count(*) FROM {feed.table}")


def _plan(feed: Feed, basis: StoreMetadata, moved: set[str]) -> Plan:
    """The feed's plan, where the values learnt so far are the only unfavorable ones."""
    fields = []
    for field in feed.plan.fields:
        told = _learnt(field, basis, moved)
        fields.append(field if told == field.told else replace(field, told=told, strict=True))
    return replace(feed.plan, fields=tuple(fields))


def _learnt(field: Field, basis: StoreMetadata, moved: set[str]) -> Vocabulary | None:
    told = field.told
    if not told or told.unfavorable or any(name.endswith(f"/{field.name}") for name in moved):
        return told
    if not any(told.verdict(value) == 1 for value in basis.labels.get(field.name, ())):
        return told
    known = tuple(value for value in basis.learnt.get(field.name, ()) if told.verdict(value) == 0)
    return replace(told, unfavorable=known or None)


def _read(
    intake: Loader, plan: Plan, monitor: Monitor, today: date, spread: Spread, tell: Progress
) -> str | None:
    """Reads the feed's source; returns the condition on the rows that were read afresh."""
    feed = intake.feed
    if isinstance(feed.source, Query):
        pull(intake, feed.source, plan, monitor.root, today)
        intake.finish(())
        return None
    state = f"{monitor.store.parent}/"
    files = list_files(feed.source, monitor.root)
    if monitor.store.parent != monitor.root:
        files = [file for file in files if not file.address.startswith(state)]
    if not files and not intake.earlier and not feed.joins_on:
        raise FairkeepError(
            f"no file matches {', '.join(map(shown, feed.source))}; correct the logs of "
            f"{monitor.name}, which are relative to {monitor.root}"
        )
    folder = Folder(intake, spread, tell)
    folder.take(files, plan)
    intake.finish(file.name for file in files)
    return folder.outdated()


def _stop_if_unreadable(intake: Loader) -> None:
    """Where these settings have never read a row of the feed, they are the likely cause."""
    shape, feed = intake.feed.shape, intake.feed
    readings = [*intake.earlier, *intake.readings]
    if any(r.rows and r.shape == shape for r in readings):
        return
    for path, error in intake.refusals.items():
        # One bad file of outcomes or attributes is no reason to stop taking decisions.
        if not (feed.joins_on and isinstance(error, UnusableFileError)):
            raise error.at(path)


def _check_carried_over(intake: Loader, moved: set[str]) -> None:
    """Rows that could not be read again hold an earlier column's values, which must make sense."""
    feed = intake.feed
    for field in feed.plan.fields:
        if (told := field.told) and not told.unfavorable and f"{feed.name}/{field.name}" in moved:
            values = intake.con.execute(
                f"""SELECT {field.name}, count(*), max(reading) >= {intake.first}
                FROM {feed.table} GROUP BY 1"""
            ).fetchall()
            current = {label_key(value) for value, _, is_new in values if is_new}
            old = {
                v: n for v, n, _ in values if told.verdict(v) == 0 and label_key(v) not in current
            }
            _stop_if_unlisted(old, told.column)


def _check_labels(monitor: Monitor, basis: StoreMetadata, moved: set[str]) -> None:
    """Asks about any stored value whose meaning would be a guess, and learns the others."""
    learnt = {}
    for name, field in label_fields(monitor).items():
        rows = basis.labels[name]
        if field.attribute:
            field.limit([value for value, n in rows.items() if n >= FEWEST_ROWS])
        if told := _learnt(field, basis, moved):
            verdicts = dict(zip(rows, told.verdicts(rows), strict=True))
            learnt[name] = [value for value in rows if verdicts[value] == 0]
            unlisted = {
                v: n for v, n in rows.items() if verdicts[v] == UNKNOWN and not told.is_missing(v)
            }
            _stop_if_unlisted(unlisted if field.required else {}, told.column)
    basis.learnt |= learnt


def _stop_if_unlisted(rows: dict[str, int], column: str) -> None:
    if rows:
        raise FairkeepError(
            f"stored rows have values of {column!r} that the settings do not list; list each as "
            "favorable, unfavorable or ignore",
            f". They are {quoted_values(rows)}",
        )
