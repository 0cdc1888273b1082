"""Writes the dated record of a search for a less discriminatory alternative."""

from base64 import b64encode
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..fairness.repair.proposal import Report, SearchRecord
from ..ledger.events import Attempted, NoSafeRepair
from ..ledger.record import Record
from ..settings import Monitor
from ..storage.chain import published_entries
from ..storage.published import write_file
from .rendering import STATIC, render
from .reports import write_folder
from .views.alternatives import alternatives_table, data_table, frontier_chart
from .views.change import ReportView
from .views.tables import DataTable, by_name


class FailedSearchView:
    def __init__(self, search: SearchRecord) -> None:
        self.search = search
        self.pareto = frontier_chart(search.candidates, search.definition, search.limit)

    @cached_property
    def tables(self) -> dict[str, DataTable[Any]]:
        search = self.search
        return by_name(
            alternatives_table(search.candidates, search.definition), data_table(search.parts)
        )


def write_search_report(
    folder: Path,
    search: SearchRecord,
    report: Report | None,
    reasons: tuple[str, ...],
    facts: dict[str, str],
    searched: datetime | None = None,
) -> Path:
    """One HTML file, named by when it `searched`, with its tables in a folder beside it."""
    searched = (searched or datetime.now(UTC)).astimezone(UTC)
    out = folder / f"search-{searched:%Y-%m-%d-%H%M%S}.html"
    view = ReportView(report) if report else FailedSearchView(search)
    style = (STATIC / "style.css").read_text(encoding="utf-8")
    page = render(
        "search.html",
        printed=True,
        view=view,
        search=search,
        reasons=list(reasons),
        facts=facts,
        searched=searched,
        folder=f"{out.stem}-files",
        style=style,
        style_hash=b64encode(sha256(style.encode()).digest()).decode(),
        version=version("fairkeep"),
    )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_file(out, page.encode())
    tables = {f"{name}.csv": table.csv() for name, table in view.tables.items()}
    write_folder(folder / f"{out.stem}-files", tables)
    return out


def write_failed_search(monitor: Monitor) -> Path | None:
    """The report of the monitor's latest retraining, if that tried candidates and found nothing."""
    entry = Record.of(published_entries(monitor)).last(Attempted)
    if not (isinstance(entry, NoSafeRepair) and entry.attempt.search):
        return None
    facts = {
        "Monitor": monitor.name,
        "What led to it": entry.trigger,
        "Starting point": f"The policy in use on {entry.as_of}",
        "Ledger entry": str(entry.seq),
    }
    attempt, folder = entry.attempt, monitor.folder / "searches"
    return write_search_report(folder, entry.attempt.search, None, attempt.reasons, facts, entry.at)
