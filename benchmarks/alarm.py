"""The alarm: its delay, and its false alarms, onsets and intervals where decisions are dependent.

    python benchmarks/alarm.py [--years 400] [--seed 1]

Two groups, 35% in B, A selected at 0.34, as in detection.py.
"""

import argparse
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial

import numpy as np
import pandas as pd
from detection import CHANGE, DAYS, LIMIT, NIGHTS, RATE_A, falling, report, show

from fairkeep.fairness import backtest
from fairkeep.fairness.detection.results import Detection

Year = tuple[np.ndarray, np.ndarray]
"""Hits and trials, with shape (nights, groups)."""
World = Callable[[np.random.Generator], Year]


def swings(
    rng: np.random.Generator, volume: int, ratio: object, size: float = 0.0, lasting: str = "day"
) -> Year:
    """Each group's rate swings by `size` of itself, on its own."""
    noise = rng.normal(size=(NIGHTS, 2))
    if lasting == "week":
        noise = noise[np.arange(NIGHTS) // 7]
    if lasting == "fading":  # Each day keeps six sevenths of the last one's swing.
        for night in range(1, NIGHTS):
            noise[night] = 6 / 7 * noise[night - 1] + np.sqrt(1 - (6 / 7) ** 2) * noise[night]
    rates = RATE_A * np.exp(size * noise - size**2 / 2)
    rates[:, 1] *= ratio
    n = rng.multinomial(np.full(NIGHTS, volume), [0.65, 0.35])
    return rng.binomial(n, rates.clip(0, 1)), n


def campaigns(rng: np.random.Generator, volume: int) -> Year:
    """Four a day, each with its own mix and rate. No decision looks at the group."""
    b = rng.binomial(volume // 4, rng.beta(3.5, 6.5, (NIGHTS, 4)))
    n = np.stack([volume // 4 - b, b], axis=-1)
    return rng.binomial(n, rng.beta(6.8, 13.2, (NIGHTS, 4, 1))).sum(axis=1), n.sum(axis=1)


def twice(rng: np.random.Generator, volume: int, ratio: object) -> Year:
    hits, n = swings(rng, volume // 2, ratio)
    return 2 * hits, 2 * n


def watched(year: Year, nights: int = NIGHTS) -> Detection:
    hits, n = (each[:nights] for each in year)
    log = pd.DataFrame(
        {
            "day": np.repeat(DAYS[:nights], 4),
            "group": pd.Categorical(np.tile(list("AABB"), nights)),
            "hired": np.tile([True, False], 2 * nights),
            "n": np.stack([hits, n - hits], axis=-1).ravel(),
        }
    )
    return backtest(log, "day", ["group"], "hired", True, count="n")


def book(rng: np.random.Generator, people: int, ratio: float, falls_to: float | None) -> Detection:
    """Each customer is decided once a week, and always alike unless the model changes."""
    in_b, standing = rng.random(people) < 0.35, rng.random(people)
    night, who = np.nonzero(np.arange(NIGHTS)[:, None] % 7 == np.arange(people) % 7)
    ratios = np.where(night >= CHANGE, falls_to or ratio, ratio)
    log = pd.DataFrame(
        {
            "day": DAYS[night],
            "person": who,
            "group": pd.Categorical.from_codes(in_b[who].astype(int), ["A", "B"]),
            "hired": standing[who] < RATE_A * np.where(in_b[who], ratios, 1),
        }
    )
    return backtest(log, "day", ["group"], "hired", True, person="person")


QUIET: dict[str, World] = {
    "swings of 10%, 2,000 a day, ratio 0.9": partial(swings, volume=2_000, ratio=0.9, size=0.1),
    "swings of 10%, 2,000 a day, ratio 0.8": partial(swings, volume=2_000, ratio=LIMIT, size=0.1),
    "swings of 10%, 20,000 a day, ratio 1": partial(swings, volume=20_000, ratio=1, size=0.1),
    "swings of 2%, 2,000 a day, ratio 0.8": partial(swings, volume=2_000, ratio=LIMIT, size=0.02),
    "four campaigns, 2,000 a day, ratio 1": partial(campaigns, volume=2_000),
    "four campaigns, 20,000 a day, ratio 1": partial(campaigns, volume=20_000),
    "every row twice, 400 a day, ratio 0.8": partial(twice, volume=400, ratio=LIMIT),
}
PERSISTENT: dict[str, World] = {
    f"{size:.0%}, {volume:,} a day, ratio {ratio}, {lasting}": partial(
        swings, volume=volume, ratio=ratio, size=size, lasting=lasting
    )
    for volume, ratio, size in (
        (2_000, 0.9, 0.05),
        (2_000, 1, 0.1),
        (20_000, 1, 0.1),
        (2_000, 0.9, 0.1),
        (2_000, LIMIT, 0.05),
    )
    for lasting in ("week", "fading")
}
BREACHED: dict[str, Callable[..., Year]] = {
    "200 a day": partial(swings, volume=200),
    "2,000 a day": partial(swings, volume=2_000),
    "2,000 a day, swings of 10%": partial(swings, volume=2_000, size=0.1),
    "400 a day, every row twice": partial(twice, volume=400),
}


def night_of(day: object) -> int:
    return int((np.datetime64(day) - DAYS[0]).astype(int))


def false_alarms(worlds: dict[str, World], years: int, rng: np.random.Generator) -> pd.DataFrame:
    """Also how often the interval of the last 90 days holds the lasting ratio."""
    rows = {}
    for name, world in worlds.items():
        ratio, found = world.keywords.get("ratio", 1), [watched(world(rng)) for _ in range(years)]
        figures = [
            one.figure
            for each in found
            for one in each.checks[0].standings
            if one.group.by["group"] == "B" and not each.alarms
        ]
        rows[name] = {
            "years with an alarm": np.mean([bool(each.alarms) for each in found]),
            "interval holds": np.mean([one.low <= ratio <= one.high for one in figures]),
        }
    return pd.DataFrame(rows).T


def alarm_nights(years: Iterator[Year]) -> Iterator:
    """Each year's first alarm, as it was on its own night."""
    for year in years:
        if first := watched(year).first_alarm:
            yield watched(year, night_of(first) + 1).alarms[0]


def onsets(years: int, rng: np.random.Generator) -> pd.DataFrame:
    rows = {}
    for name, world in BREACHED.items():
        for ratio in (0.64, 0.72, 0.77):
            standing = list(alarm_nights(world(rng, ratio=ratio) for _ in range(years)))
            fallen = alarm_nights(world(rng, ratio=falling(ratio)) for _ in range(years))
            fallen = [alarm for alarm in fallen if night_of(alarm.date) >= CHANGE]
            dated = [alarm.onset_range for alarm in fallen if alarm.onset_range]
            change = DAYS[0].item() + timedelta(CHANGE)

            def holds(alarm: object, truth: np.ndarray) -> bool:
                days = slice(night_of(alarm.onset), night_of(alarm.date) + 1)
                return alarm.figure.low <= truth[days].mean() <= alarm.figure.high

            rows[name, ratio] = {
                "standing: alarms": len(standing),
                "false onsets": sum(not alarm.standing for alarm in standing),
                "interval held": sum(holds(one, np.full(NIGHTS, ratio)) for one in standing),
                "fall: alarms": len(fallen),
                "dated": len(dated),
                "range held": sum(first <= change <= last for first, last in dated),
                "interval held too": sum(holds(one, falling(ratio)) for one in fallen),
            }
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description="False alarms, onsets and intervals.")
    parser.add_argument("--years", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    years, rng = options.years, np.random.default_rng(options.seed)

    report(years, rng)
    share = "{:.1%}"
    show("Dependent decisions (targets 5% and 94%)", false_alarms(QUIET, years, rng), share)
    show("Swings that last a week, or fade over one", false_alarms(PERSISTENT, years, rng), share)
    for people in (500, 3_000):
        alarmed = np.mean([bool(book(rng, people, 0.9, None).alarms) for _ in range(years)])
        print(f"An unchanging book of {people:,} at 0.9: an alarm in {alarmed:.1%} of years")
    caught = [book(rng, 3_000, 0.9, 0.24).first_alarm for _ in range(years // 4)]
    nights = [night_of(day) - CHANGE + 1 if day else NIGHTS for day in caught]
    print(f"It falls to 0.24: median {np.median(nights):.0f} nights, longest {max(nights)}")

    table = onsets(years // 4, rng)
    show("On the night of the alarm, for a gap that was always there and for a fall", table)
    total = table.sum()
    held = total["interval held"] + total["interval held too"]
    false = total["false onsets"] / total["standing: alarms"]
    print(f"False onsets, and so false causes: {false:.1%} (target 5%)")
    print(f"The range holds a real onset: {total['range held'] / total['dated']:.1%}")
    print(f"The interval holds: {held / total.filter(like='alarms').sum():.1%} (target 94%)")


if __name__ == "__main__":
    main()
