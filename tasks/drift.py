"""Measures with Evidently how the score and the features have moved since the policy started."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from math import sqrt

import numpy as np
import pandas as pd
from scipy.special import chdtri

from ..fairness.data import Decisions
from ..fairness.errors import FairkeepError
from ..fairness.metrics.results import SMALL_CELL
from ..settings import Monitor
from ..storage.figures import ColumnDrift, Drift, Window, publish_drift, read_drift
from ..storage.store import open_store
from .declaration import compute, task
from .explain import sample
from .measure import Findings

SAMPLE_ROWS = 10_000
MIN_ROWS = 100
MIN_DISTANCE = 0.05
"""Half of Evidently's default, since the other groups dilute a shift within one."""
MIN_MISSING_SHIFT = 0.05
NOISE = 3.5
"""In units of sqrt(1/n + 1/m), what chance alone stays below about 999 times in 1,000."""
MAX_CATEGORIES = 30
OTHER = "(other)"
_INERT = str.maketrans("<>&", "‹›＆")  # Evidently writes names into a script unescaped.


@dataclass(frozen=True)
class Sample:
    """The columns to compare, for some decisions of one window."""

    window: Window
    frame: pd.DataFrame
    people: np.ndarray

    @classmethod
    def of(cls, window: Window, decisions: Decisions, score: str | None) -> "Sample":
        frame = decisions.features
        if score and decisions.score is not None:
            frame = frame.assign(**{score: decisions.score})
        return cls(window, frame, decisions.id if decisions.person is None else decisions.person)


@task("drift")
def drift(monitor: Monitor, findings: Findings | None) -> None:
    """Compares the policy's first days with its latest, unless that is already done."""
    if findings is None or findings.figures.then is None:
        return publish_drift(monitor, None, None)
    with open_store(monitor) as con:
        then, now = (
            Sample.of(window, sample(con, monitor, window, SAMPLE_ROWS), monitor.score)
            for window in (findings.figures.then, findings.figures.now)
        )
    if not (len(then.people) and len(now.people)):
        publish_drift(monitor, None, None)
    elif not _is_published(monitor, (then, now)):
        publish_drift(monitor, *compute(measure_drift, (then, now)))


def _is_published(monitor: Monitor, samples: tuple[Sample, Sample]) -> bool:
    with suppress(FairkeepError):
        published = read_drift(monitor)
        return published is not None and published.samples == _digest(samples)
    return False


def _digest(samples: tuple[Sample, Sample]) -> str:
    digest = sha256()
    for each in samples:
        digest.update(repr((each.window, list(each.frame))).encode())
        if not each.frame.empty:
            digest.update(pd.util.hash_pandas_object(each.frame).to_numpy().tobytes())
    return digest.hexdigest()


def measure_drift(samples: tuple[Sample, Sample]) -> tuple[Drift, str | None]:
    """The drift of each column, and Evidently's page. The page holds no value of one person."""
    then, now = samples
    people = np.concatenate([then.people, now.people])
    columns, compared = {}, {}
    for name in now.frame:
        pooled = pd.concat([then.frame[name], now.frame[name]], ignore_index=True)
        columns[name], values = _prepare(str(name), pooled, people, len(then.frame))
        if values is not None:
            compared[name] = values
    page = None
    if compared:
        distances, page = _evidently(compared, columns, len(then.frame))
        for name, distance in distances.items():
            drifted = bool(columns[name].drifted or distance >= columns[name].threshold)
            columns[name] = replace(columns[name], distance=distance, drifted=drifted)
    found = Drift(
        then=then.window,
        now=now.window,
        rows_then=len(then.frame),
        rows_now=len(now.frame),
        columns=tuple(columns.values()),
        samples=_digest(samples),
    )
    return found, page


def _prepare(
    name: str, pooled: pd.Series, people: np.ndarray, cut: int
) -> tuple[ColumnDrift, pd.Series | None]:
    """Judges missingness, which Evidently ignores, and picks its method and threshold."""
    missing = pooled.isna().to_numpy()
    before, after = float(missing[:cut].mean()), float(missing[cut:].mean())
    noise = NOISE / 2 * sqrt(1 / cut + 1 / (len(pooled) - cut))
    moved = abs(after - before) >= max(MIN_MISSING_SHIFT, noise)
    column = ColumnDrift(column=name, missing_then=before, missing_now=after, drifted=moved or None)
    n, m = int((~missing[:cut]).sum()), int((~missing[cut:]).sum())
    if min(n, m) < MIN_ROWS:
        return replace(column, reason=f"fewer than {MIN_ROWS} values in a window"), None
    scale = 1 / n + 1 / m
    if pd.api.types.is_numeric_dtype(pooled):
        # The extremes belong to single people, and would show as the ends of a histogram.
        finite = pooled.where(np.isfinite(pooled))
        values = finite.clip(*finite.quantile([0.005, 0.995]))
        method, chance = "wasserstein", NOISE * sqrt(scale)
    else:
        holders = pd.Series(people).groupby(pooled.to_numpy(dtype=object)).nunique()
        common = holders[holders >= SMALL_CELL].nlargest(MAX_CATEGORIES).index
        if common.empty:
            return replace(column, reason="no value is shared by enough people"), None
        names = {value: str(value).translate(_INERT) for value in common}
        values = pooled.astype(object).map(names).fillna(OTHER).mask(missing).astype(object)
        method, chance = "jensenshannon", sqrt(chdtri(len(common), 0.001) * scale / 8)
    return replace(column, method=method, threshold=max(MIN_DISTANCE, chance)), values


def _evidently(
    compared: dict[str, pd.Series], columns: dict[str, ColumnDrift], cut: int
) -> tuple[dict[str, float], str]:
    # Importing Evidently takes seconds, so a night with nothing to compare does without.
    from evidently import DataDefinition, Dataset, Report
    from evidently.metrics import ValueDrift

    shown = {name: name.translate(_INERT) for name in compared}
    frame = pd.DataFrame(compared).rename(columns=shown)
    numeric = [shown[name] for name in compared if columns[name].method == "wasserstein"]
    definition = DataDefinition(
        numerical_columns=numeric,
        categorical_columns=[name for name in shown.values() if name not in numeric],
    )
    then, now = (
        Dataset.from_pandas(part.reset_index(drop=True), data_definition=definition)
        for part in (frame[:cut], frame[cut:])
    )
    metrics = [
        ValueDrift(
            column=shown[name], method=columns[name].method, threshold=columns[name].threshold
        )
        for name in compared
    ]
    with warnings.catch_warnings(action="ignore"):  # It divides by 0 for a constant column.
        snapshot = Report(list(metrics), include_tests=False).run(now, then)
    found = {
        each["config"]["column"]: round(float(each["value"]), 6)
        for each in snapshot.dict()["metrics"]
    }
    return {name: found[shown[name]] for name in compared}, snapshot.get_html_str(as_iframe=False)
