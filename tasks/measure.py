"""Turns a monitor's counts into its figures. `load` reads the store; `judge` only computes."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from ..fairness.data import Bools, Counts, Decisions
from ..fairness.history import history
from ..fairness.individual import individual_fairness
from ..fairness.labels import label_key
from ..fairness.measuring import measure
from ..fairness.proposal import Weight
from ..fairness.results import History, Measurement, Watch
from ..fairness.shifts import shifts
from ..fairness.tolerance import State
from ..fairness.watching import watch
from ..settings import Monitor
from ..storage.figures import Figures, Window
from ..storage.ledger import entries, stored_links
from ..storage.queries import load_counts, load_decisions, load_histogram
from ..storage.record import Change, Era, Record
from ..storage.store import open_store

COMPARED_DAYS = 30
"""The length of "then" and "now", where the policy is old enough."""
NEIGHBOUR_ROWS = 20_000


@dataclass(frozen=True, kw_only=True)
class Loaded:
    """What `judge` needs from the store."""

    monitor: Monitor
    as_of: date
    era: Era
    counts: Counts
    in_era: Bools
    carrying: Bools
    """The era's rows that name its policy."""
    span: Window
    recent: Window
    then: Window | None
    now: Window
    histograms: dict[Window, Counts]
    weights: tuple[Weight, ...]
    sample: Decisions | None


@dataclass(frozen=True)
class Judgement:
    figures: Figures
    policy_state: State
    """Of the era's policy alone, where the logs show it deciding beside others."""


def matured_until(monitor: Monitor, as_of: date) -> date | None:
    """The last day whose outcomes are complete; None where they come with the decision."""
    horizon = monitor.outcome.horizon_days if monitor.outcome else 0
    return as_of - timedelta(days=horizon) if horizon else None


def carries(counts: Counts, change: Change | None) -> Bools:
    """The rows whose version column names the change, by its version or its id."""
    if counts.version is None or change is None:
        return np.zeros(len(counts), dtype=bool)
    names = {label_key(change.version), label_key(change.id)}
    return counts.version.isin(
        [name for name in counts.version.categories if label_key(name) in names]
    )


def load(monitor: Monitor, as_of: date) -> Loaded | None:
    """None while the monitor has no decision up to that day."""
    with open_store(monitor) as con:
        counts = load_counts(con, monitor, end=as_of)
        if not len(counts):
            return None
        record = Record.of(entries(stored_links(con)))
        era = record.era(as_of)
        change = record.changes.get(era.change or "")
        start = np.datetime64(era.start or date.min)
        in_era = counts.day >= start
        carrying = in_era & carries(counts, change)
        if carrying.any():
            in_era &= carrying | (counts.day > start)  # The old policy's last hours are its own.
        days = counts.day[in_era] if in_era.any() else counts.day
        span = Window(days.min().item(), days.max().item())
        recent = _last(span, monitor.window_days)
        length = min(COMPARED_DAYS, ((span.end - span.start).days + 1) // 2)
        then = Window(span.start, span.start + timedelta(days=length - 1)) if length else None
        now = _last(span, length or 1)
        scored = {recent, now, then or now} if monitor.score else set()
        return Loaded(
            monitor=monitor,
            as_of=as_of,
            era=era,
            counts=counts,
            in_era=in_era,
            carrying=carrying,
            span=span,
            recent=recent,
            then=then,
            now=now,
            histograms={
                window: load_histogram(con, monitor, start=window.start, end=window.end)
                for window in scored
            },
            weights=change.report.after.weights if change else (),
            sample=load_decisions(
                con, monitor, start=now.start, end=now.end, limit=NEIGHBOUR_ROWS, sample="random"
            )
            if monitor.tolerance.individual_fairness
            else None,
        )


def judge(loaded: Loaded) -> Judgement:
    monitor, counts, tolerance = loaded.monitor, loaded.counts, loaded.monitor.tolerance
    matured = matured_until(monitor, loaded.as_of)
    shown = counts.take(loaded.in_era) if loaded.in_era.any() else counts
    individual = None
    if loaded.sample is not None and tolerance.individual_fairness:
        individual = individual_fairness(loaded.sample, tolerance.individual_fairness)

    def watched(rows: Bools) -> Watch:
        return watch(
            counts.take(rows),
            tolerance,
            false_alarm_rate=monitor.false_alarm_rate,
            matured_until=matured,
            window_days=monitor.window_days,
            individual=individual if rows.any() else None,
        )

    def measured(window: Window) -> Measurement:
        histogram = loaded.histograms.get(window)
        return measure(
            _within(shown, window),
            tolerance,
            histogram=histogram,
            matured_until=matured,
            individual=individual,
        )

    def binned(window: Window) -> Counts:
        return loaded.histograms[window] if loaded.histograms else _within(shown, window)

    era = watched(loaded.in_era)
    recent = measured(loaded.recent)
    figures = Figures(
        as_of=loaded.as_of,
        era=loaded.era,
        span=loaded.span,
        recent_span=loaded.recent,
        overall=recent if loaded.recent == loaded.span else measured(loaded.span),
        recent=recent,
        watch=era,
        history=history(counts, tolerance, matured_until=matured),
        then=loaded.then,
        now=loaded.now,
        shifts=shifts(
            binned(loaded.then or loaded.now),
            binned(loaded.now),
            weights=loaded.weights or None,
            matured_until=matured,
        ),
    )
    shared = loaded.carrying.any() and (loaded.carrying != loaded.in_era).any()
    return Judgement(figures, (watched(loaded.carrying) if shared else era).state)


def measure_period(
    monitor: Monitor, start: date | None, end: date
) -> tuple[Measurement, History] | None:
    """The figures of any run of days, whatever the policy; None where it has no decision."""
    with open_store(monitor) as con:
        counts = load_counts(con, monitor, start=start, end=end)
        if not len(counts):
            return None
        first = counts.day.min().item()
        histogram = load_histogram(con, monitor, start=first, end=end) if monitor.score else None
    matured = matured_until(monitor, max(end, monitor.today()))
    return (
        measure(counts, monitor.tolerance, histogram=histogram, matured_until=matured),
        history(counts, monitor.tolerance, matured_until=matured),
    )


def _last(span: Window, days: int) -> Window:
    return Window(max(span.start, span.end - timedelta(days=days - 1)), span.end)


def _within(counts: Counts, window: Window) -> Counts:
    start, end = np.datetime64(window.start), np.datetime64(window.end)
    return counts.take((counts.day >= start) & (counts.day <= end))
