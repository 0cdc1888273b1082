"""The steps of a night and of a retraining, in order. Prefect and the commands both run these."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, replace
from datetime import date

from ..fairness.errors import FairkeepError
from ..settings import Monitor, Settings
from ..storage.figures import Figures, publish_drift, publish_figures
from ..storage.health import Ingested
from ..storage.locks import exclusive
from ..storage.record import Problem
from ..storage.status import Status, mark_failed, read_status
from ..tasks import drift, measure, retrain
from ..tasks.explain import Samples, draw_samples, explained
from ..tasks.incidents import record_night, record_outcome
from ..tasks.ingest import take_in
from ..tasks.notify import notify, send_now
from ..tasks.retrain import RetrainRequest
from ..tasks.versions import notice_live
from .steps import Steps, cluster, guarded

MONITORS_AT_ONCE = 8
"""With a cluster. Without one they take turns, since DuckDB already uses every core."""

Trigger = Callable[[Monitor, str], str]
"""Starts the retraining that a key names, once, and says what became of it."""


@dataclass(frozen=True)
class Night:
    """How one monitor's night went."""

    monitor: str
    status: Status
    ingested: Ingested | None = None
    retraining: str | None = None
    failure: str | None = None
    quote: str = ""
    """What the failure quotes from a file, for the terminal alone."""


def run_monitors(
    settings: Settings,
    as_of: date | None = None,
    *,
    only: Sequence[str] = (),
    steps: Steps | None = None,
    trigger: Trigger | None = None,
) -> list[Night]:
    """A night for each monitor. With no `trigger`, any retraining happens here and now."""
    monitors = settings.chosen(only)
    with cluster(settings.dask_scheduler) as spread:
        steps = replace(steps or Steps(), spread=spread)
        start = trigger or (lambda monitor, key: run_retraining(monitor, RetrainRequest(), steps))
        if settings.dask_scheduler is None:
            return [_night(monitor, as_of, steps, start) for monitor in monitors]
        with ThreadPoolExecutor(MONITORS_AT_ONCE) as pool:
            nights = [
                pool.submit(copy_context().run, _night, monitor, as_of, steps, start)
                for monitor in monitors
            ]
            return [night.result() for night in nights]


def _night(monitor: Monitor, chosen: date | None, steps: Steps, trigger: Trigger) -> Night:
    steps, as_of = steps.of(monitor), chosen or monitor.today()
    ingested = retraining = failure = None
    quote = ""
    try:
        with exclusive(monitor, "run"):
            ingested = steps.run("ingest", take_in, monitor, as_of, steps.spread, steps.say)
            _judge(monitor, as_of, chosen is not None, steps)
    except FairkeepError as error:
        failure, quote = str(error), error.quote
    failure = _wrap_up(monitor, Problem.FAILURE, as_of, failure, steps)
    try:
        if not failure and (key := guarded(retrain.retraining_due, monitor)):
            retraining = trigger(monitor, key)
    except FairkeepError as error:
        failure = _wrap_up(monitor, Problem.RETRAINING, as_of, str(error), steps)
    return Night(monitor.name, read_status(monitor), ingested, retraining, failure, quote)


def judge_again(monitor: Monitor, steps: Steps) -> Status:
    """Brings the last run's verdict up to date with the stored rows, and reads nothing new."""
    steps = steps.of(monitor)
    with exclusive(monitor, "run"):
        if as_of := read_status(monitor).as_of:
            _judge(monitor, as_of, False, steps)
    steps.run("notify", notify, monitor)
    return read_status(monitor)


def _judge(monitor: Monitor, as_of: date, chosen: bool, steps: Steps) -> None:
    steps.run("follow changes", notice_live, monitor, as_of)
    judged = None
    if counted := steps.run("load counts", measure.load, monitor, as_of):
        detected = steps.compute("detect", measure.detect, counted)
        scored = steps.run("load scores", measure.load_scores, counted, detected)
        judged = steps.compute("measure", measure.judge, scored)
    samples = None
    try:
        if judged:
            samples = steps.run("sample", draw_samples, monitor, judged.figures, drift.SAMPLE_ROWS)
            judged = replace(judged, figures=steps.compute("explain", explained, samples))
    finally:  # An alarm is recorded and sent even where its explanation fails.
        steps.run("record", record_night, monitor, as_of, judged, chosen)
        steps.run("publish", publish_figures, monitor, judged and judged.figures)
    _drift(monitor, judged and judged.figures, samples, steps)


def _drift(
    monitor: Monitor, figures: Figures | None, samples: Samples | None, steps: Steps
) -> None:
    found, page = None, None
    if figures and figures.then and samples and samples.then and len(samples.now):
        pair = (
            drift.Sample.of(figures.then, samples.then, monitor.score),
            drift.Sample.of(figures.now, samples.now, monitor.score),
        )
        if drift.is_published(monitor, pair):
            return
        found, page = steps.compute("drift", drift.measure_drift, pair)
    steps.run("publish drift", publish_drift, monitor, found, page)


def run_retraining(monitor: Monitor, request: RetrainRequest, steps: Steps) -> str:
    """One attempt at a repair. Returns what came of it, in a sentence."""
    steps = steps.of(monitor)
    outcome = "No retraining is due."
    with exclusive(monitor, "retrain"):
        if job := steps.run("load decisions", retrain.prepare, monitor, request):
            result = steps.run("fit, choose and test", retrain.search, job, steps.spread)
            outcome = steps.run("record proposal", retrain.conclude, job, result)
    if failure := _wrap_up(monitor, Problem.RETRAINING, None, None, steps):
        raise FairkeepError(failure)
    return outcome


def report_retraining_failure(monitor: Monitor, error: FairkeepError, steps: Steps) -> None:
    _wrap_up(monitor, Problem.RETRAINING, None, str(error), steps.of(monitor))


def _wrap_up(
    monitor: Monitor, problem: Problem, as_of: date | None, failure: str | None, steps: Steps
) -> str | None:
    """Records how the run went and sends its alerts. Returns the run's failure, if any."""
    try:
        guarded(record_outcome, monitor, problem, as_of, failure)
        steps.run("notify", notify, monitor)
    except FairkeepError as error:
        failure = failure or str(error)
        # The store itself has failed, so there is no outbox to go through.
        title, link = f"{monitor.name}: the run failed", monitor.dashboard_url
        send_now(monitor.alerts, link, "failure", title, failure)
        with suppress(OSError):
            mark_failed(monitor, failure)
    return failure
