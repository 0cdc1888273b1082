"""How soon `backtest` raises a true alarm and how seldom a false one, beside rival rules.

It is the first part of alarm.py, and its decisions are independent.

Two groups, 35% in B, A selected at 0.34. The ratio falls from 0.92 on night 120 of 365; a miss
counts as 245 nights. Each rival is tuned to 5% of years with a false alarm at a ratio of 0.80.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from statistics import geometric_mean

import numpy as np
import pandas as pd

from fairkeep.fairness import backtest
from fairkeep.fairness.metrics.intervals import rate

NIGHTS, CHANGE, RATE_A, LIMIT = 365, 120, 0.34, 0.8
VOLUMES, RATIOS = (200, 2_000, 20_000), (0.50, 0.64, 0.72, 0.77)
DAYS = np.datetime64("2026-01-01") + np.arange(NIGHTS).astype("timedelta64[D]")
WEEK = np.arange(NIGHTS) % 7
TUNING_YEARS = 4_000

TWO = pd.DataFrame({"group": ["A", "B"], "share": [0.65, 0.35]})
RACES = dict(zip("ABCDEFG", (0.45, 0.25, 0.15, 0.08, 0.04, 0.02, 0.01), strict=True))
CROSSED = pd.DataFrame(
    [(race, sex, share / 2) for (race, share), sex in product(RACES.items(), "FM")],
    columns=["race", "sex", "share"],
)

Years = tuple[np.ndarray, np.ndarray]
"""Hits and trials, with shape (years, nights, cells)."""


def simulate(
    cells: pd.DataFrame, volume: object, rates: np.ndarray, years: int, rng: np.random.Generator
) -> Years:
    n = rng.multinomial(np.broadcast_to(volume, (years, NIGHTS)), cells["share"])
    return rng.binomial(n, rates), n


def rates_of(ratios: object, behind: object = (False, True)) -> np.ndarray:
    """Each night's rate in each cell, where the cells that are `behind` have these ratios."""
    return RATE_A * np.where(behind, np.broadcast_to(ratios, NIGHTS)[:, None], 1)


def falling(to: float, over: int = 1) -> np.ndarray:
    return np.interp(np.arange(NIGHTS), [CHANGE - 1, CHANGE - 1 + over], [0.92, to])


def fairkeep(cells: pd.DataFrame, years: Years) -> np.ndarray:
    """Each year's night of the first alarm, or NIGHTS."""
    groups = list(cells.columns.drop("share"))
    frame = pd.DataFrame({"day": DAYS}).merge(cells[groups].astype("category"), how="cross")
    frame = frame.merge(pd.DataFrame({"hired": [True, False]}), how="cross")
    nights = []
    for hits, n in zip(*years, strict=True):
        frame["n"] = np.stack([hits, n - hits], axis=-1).ravel()
        alarm = backtest(frame, "day", groups, "hired", True, count="n").first_alarm
        nights.append(NIGHTS if alarm is None else (alarm - DAYS[0].item()).days)
    return np.array(nights)


def trailing_interval(years: Years, nights: int) -> np.ndarray:
    """How many standard errors the ratio of the last nights lies below the limit."""
    totals = (np.pad(x.cumsum(axis=1), ((0, 0), (nights, 0), (0, 0))) for x in years)
    hits, n = (total[:, nights:] - total[:, :-nights] for total in totals)
    p = (hits + 0.5) / (n + 1)
    log_ratio = np.log(p[..., 1] / p[..., 0] / LIMIT)
    return -log_ratio / np.sqrt(((1 - p) / (p * n)).sum(axis=-1))


def cusum(years: Years, ratio: float) -> np.ndarray:
    """Told the true rates after the change; its null is the nearest point on the boundary."""
    after, shares = RATE_A * np.array([1, ratio]), TWO["share"].to_numpy()
    nulls = np.linspace(0.2, 0.5, 3001)[:, None] * [1, LIMIT]
    null = nulls[((after * np.log(nulls) + (1 - after) * np.log(1 - nulls)) @ shares).argmax()]
    hits, n = years
    steps = (hits * np.log(after / null) + (n - hits) * np.log((1 - after) / (1 - null))).sum(
        axis=2
    )
    total = steps.cumsum(axis=1)
    return total - np.minimum.accumulate(total - steps, axis=1)


def rivals(ratio: float) -> dict[str, Callable[[Years], np.ndarray]]:
    return {
        "CUSUM limit": partial(cusum, ratio=ratio),
        "7 nights": partial(trailing_interval, nights=7),
        "each night": partial(trailing_interval, nights=1),
        "30 nights": partial(trailing_interval, nights=30),
    }


def delay(nights: np.ndarray) -> float:
    """Mean nights to the alarm, the night of the change being the first."""
    return float(np.minimum(nights[nights >= CHANGE] - CHANGE + 1, NIGHTS - CHANGE).mean())


def delays(years: int, over: int, rng: np.random.Generator) -> pd.DataFrame:
    rows = {}
    for volume in VOLUMES:
        boundary = simulate(TWO, volume, rates_of(LIMIT), TUNING_YEARS, rng)
        for ratio in RATIOS:
            drifted = simulate(TWO, volume, rates_of(falling(ratio, over)), years, rng)
            row = rows[volume, ratio] = {"Fairkeep": delay(fairkeep(TWO, drifted))}
            for name, rule in rivals(ratio).items():
                crossed = rule(drifted) > np.quantile(rule(boundary).max(axis=1), 0.95)
                row[name] = delay(np.where(crossed.any(axis=1), crossed.argmax(axis=1), NIGHTS))
    table = pd.DataFrame(rows).T
    table.loc[("geometric", "mean"), :] = table.apply(geometric_mean)
    return table


def one_intersection(years: int, rng: np.random.Generator) -> pd.DataFrame:
    """Women of race C, 7.5% of everyone, fall from 0.92; all others stay at 1."""
    behind = (CROSSED["race"] == "C") & (CROSSED["sex"] == "F")
    return pd.DataFrame(
        {
            ratio: {
                volume: delay(fairkeep(CROSSED, simulate(CROSSED, volume, rates, years, rng)))
                for volume in VOLUMES
            }
            for ratio in RATIOS[:3]
            for rates in [rates_of(falling(ratio), behind)]
        }
    )


def false_alarms(years: int, rng: np.random.Generator) -> pd.DataFrame:
    """The share of years with any alarm, while every gap lies exactly at the limit."""
    swing = np.array([1.5, 1.2, 1, 1, 0.8, 0.5, 0.4])[WEEK, None]
    busy = np.array([1.6, 1.4, 1.3, 1.2, 1.1, 0.3, 0.1])[WEEK]
    half_behind = rates_of(LIMIT, CROSSED["race"].isin(list("BDF")))
    cases = {
        "two groups": (TWO, 1, rates_of(LIMIT)),
        "weekday swings": (TWO, busy, rates_of(LIMIT) * swing),
        "2 x 7": (CROSSED, 1, half_behind),
        "2 x 7, weekday swings": (CROSSED, busy, half_behind * swing),
    }
    rows: dict[str, dict[int, str]] = {name: {} for name in cases}
    for (name, (cells, load, rates)), volume in product(cases.items(), (10, *VOLUMES)):
        n = years if cells is TWO else years // 4
        drawn = simulate(cells, np.round(volume * load).astype(int), rates, n, rng)
        alarmed = (fairkeep(cells, drawn) < NIGHTS).sum()
        rows[name][volume] = f"{rate(alarmed, n).estimate():.1%}"
    return pd.DataFrame(rows).T


def show(title: str, table: pd.DataFrame, numbers: str = "{:.1f}") -> None:
    print(f"\n{title}\n{table.to_string(float_format=numbers.format)}", flush=True)


def report(years: int, rng: np.random.Generator) -> None:
    for title, table in (
        ("after a sudden fall", delays(years // 2, 1, rng)),
        ("from the start of a fall over 60 nights", delays(years // 8, 60, rng)),
    ):
        show(f"Nights to alarm {title}, by decisions a night and ratio", table)
        ours, limit, *practical = (mean := table.iloc[-1]).index
        best = mean[practical].idxmin()
        print(f"Against the limit: {mean[ours] / mean[limit]:.2f} (target 1.25)")
        print(f"Against the best practical rival, {best}: {mean[ours] / mean[best]:.2f}")
    show("One of 2 x 7 intersections falls", one_intersection(years // 16, rng))
    show("Years with a false alarm (target 5%)", false_alarms(years, rng))
