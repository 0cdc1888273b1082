"""Samples single decisions, for the findings that counts cannot give: causes, proxies, drift."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

from ..fairness.data import Decisions
from ..fairness.drift.explaining import explain
from ..fairness.drift.proxies import missingness, proxies
from ..settings import Monitor
from ..storage.figures import Figures, Window
from ..storage.queries import load_decisions
from ..storage.store import open_store

SAMPLE_ROWS = 40_000


@dataclass(frozen=True)
class Samples:
    """Seeded samples: of the figures' two windows, and of either side of an open alarm's onset."""

    figures: Figures
    then: Decisions | None
    now: Decisions
    before: Decisions | None = None
    after: Decisions | None = None


def draw_samples(monitor: Monitor, figures: Figures, rows: int) -> Samples:
    with open_store(monitor) as con:

        def drawn(start: date, end: date, limit: int) -> Decisions:
            return load_decisions(con, monitor, start=start, end=end, limit=limit, sample="random")

        def of(window: Window) -> Decisions:
            return drawn(window.start, window.end, rows)

        samples = Samples(figures, figures.then and of(figures.then), of(figures.now))
        if not figures.watch.open_alarms:
            return samples
        onset = figures.watch.open_alarms[0].onset
        # A breach from a policy's first day is compared with the policy before it.
        earliest = onset - timedelta(days=monitor.window_days)
        start = max(earliest, figures.span.start) if onset > figures.span.start else earliest
        before = drawn(start, onset - timedelta(days=1), SAMPLE_ROWS)
        after = drawn(onset, figures.span.end, SAMPLE_ROWS)
        return replace(samples, before=before if len(before) else None, after=after)


def explained(samples: Samples) -> Figures:
    """The figures, with the open alarm's cause and what the features give away."""
    figures, explanation = samples.figures, None
    if samples.after is not None and len(samples.after):
        explanation = explain(samples.before, samples.after, figures.watch.open_alarms[0])
    return replace(
        figures,
        explanation=explanation,
        proxies=proxies(samples.now),
        missingness=missingness(samples.now),
    )
