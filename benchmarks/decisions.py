"""Probabilities, amounts, funnels and pooled segments: their errors, false alarms and delay.

    python benchmarks/decisions.py [--years 400] [--seed 1]

People are drawn from the Census tables in ../shared/data/census.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from detection import CHANGE, DAYS, LIMIT, NIGHTS, delay, show

from fairkeep.fairness import audit, backtest
from fairkeep.fairness.bisg import RACES, bisg
from fairkeep.fairness.tolerance import Tolerance

CENSUS = Path(__file__).parents[2] / "shared" / "data" / "census"
COLUMNS = ["white", "black", "api", "native", "multiple", "hispanic"]
SHARES = np.array([197.17, 37.78, 14.99, 2.25, 5.98, 54.28]) / 312.45
WHITE = {"reference": {"race": "White"}}
KNOWN = {"groups": ["race"], **WHITE}
BARE = {"probabilities": {"race": {race: race for race in RACES}}, **WHITE}
BISG = {"bisg": {"surname": "surname", "zip": "zip", "tables": CENSUS}, **WHITE}
DECISION = {"decision": "approved", "favorable": True}
A_DAY = 300


def population(size: int, rng: np.random.Generator) -> pd.DataFrame:
    """Surname and area are independent given race, as BISG assumes."""
    names = pd.read_parquet(CENSUS / "race_given_surname.parquet")
    areas = pd.read_parquet(CENSUS / "zcta_given_race.parquet").fillna(0)
    # The table gives no counts, so names get the most even ones that fit the country's make-up.
    given, tilt = names[COLUMNS].fillna(0).to_numpy(), np.zeros(len(COLUMNS))
    for _ in range(300):
        often = given * np.exp(given @ tilt)[:, None]
        tilt += np.log(SHARES * often.sum() / often.sum(axis=0))
    race = rng.choice(len(RACES), size, p=SHARES)
    name, area = np.empty((2, size), dtype=int)
    for at, column in enumerate(COLUMNS):
        own = race == at
        name[own] = rng.choice(len(names), own.sum(), p=often[:, at] / often[:, at].sum())
        area[own] = rng.choice(len(areas), own.sum(), p=areas[column] / areas[column].sum())
    people = pd.DataFrame(
        {
            "race": pd.Categorical.from_codes(race, RACES),
            "surname": pd.Categorical(names.iloc[name, 0]),
            "zip": pd.Categorical(areas.iloc[area, 0]),
        }
    )
    by_race = areas[COLUMNS].to_numpy() * SHARES
    people["black_area"] = (by_race[:, 1] / np.maximum(by_race.sum(axis=1), 1e-300))[area]
    people[list(RACES)] = bisg(people["surname"], people["zip"], CENSUS)[0]
    return people


def chances(people: pd.DataFrame, by: str) -> np.ndarray:
    black, area = (people["race"] == "Black").to_numpy(), people["black_area"].to_numpy()
    return (
        0.6
        * {
            "race": 1 - 0.3 * black,
            "area": 1 - 0.68 * area,
            "both": (1 - 0.15 * black) * (1 - 0.37 * area),
        }[by]
    )


def of_black(frame: pd.DataFrame, columns: dict) -> object:
    groups = audit(frame, **DECISION, **columns).groups
    return next(group for group in groups if group.by == {"race": "Black"})


def errors(people: pd.DataFrame, draws: int, rng: np.random.Generator) -> pd.DataFrame:
    rows = {}
    for by in ("race", "area", "both"):
        chance = chances(people, by)
        rates = pd.Series(chance).groupby(people["race"]).mean()
        truth = rates["Black"] / rates["White"]
        log = people.assign(approved=rng.random(len(people)) < chance)
        bare, banded = of_black(log, BARE), of_black(log, BISG)
        rows[by] = {
            "truth": truth,
            "bisg": banded.impact_ratio.value,
            "bare": bare.impact_ratio.value,
            "as weights": bare.weighted_impact_ratio.value,
        }
        for name, columns in (("bare holds", BARE), ("bisg holds", BISG)):
            held = []
            for _ in range(draws):
                taken = rng.integers(len(people), size=20_000)
                sample = people.iloc[taken].assign(approved=rng.random(20_000) < chance[taken])
                found = of_black(sample, columns).impact_ratio
                held.append(found.low <= truth <= found.high)
            rows[by][name] = np.mean(held)
    return pd.DataFrame(rows).T


def first_night(log: pd.DataFrame, **columns: object) -> int:
    day = backtest(log, "day", **columns).first_alarm
    return NIGHTS if day is None else (day - DAYS[0].item()).days


def lending(people: pd.DataFrame, ratios: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    night = np.repeat(np.arange(NIGHTS), A_DAY)
    log = people.iloc[rng.integers(len(people), size=len(night))].assign(day=DAYS[night])
    chance = 0.6 * np.where(log["race"] == "Black", np.broadcast_to(ratios, NIGHTS)[night], 1)
    return log.assign(approved=rng.random(len(log)) < chance)


def by_area(people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """No decision looks at race, and the areas alone put the ratio at the limit."""
    log, mean = lending(people, LIMIT, rng), people.groupby("race")["black_area"].mean()
    slope = (1 - LIMIT) / (mean["Black"] - LIMIT * mean["White"])
    return log.assign(approved=rng.random(len(log)) < 0.6 * (1 - slope * log["black_area"]))


def two_groups(rng: np.random.Generator, a_day: int = A_DAY) -> tuple[pd.DataFrame, np.ndarray]:
    in_b = rng.random(NIGHTS * a_day) < 0.35
    group = pd.Categorical.from_codes(in_b * 1, ["A", "B"])
    return pd.DataFrame({"day": np.repeat(DAYS, a_day), "group": group}), in_b


def amounts(rng: np.random.Generator, tails: str, a_day: int) -> int:
    """B gets exactly the tolerated 0.2 less."""
    log, in_b = two_groups(rng, a_day)
    noise = rng.lognormal(size=len(log)) if tails == "lognormal" else rng.standard_t(3, len(log))
    log["paid"] = noise - 0.2 * in_b
    limit = Tolerance(mean_difference=0.2)
    return first_night(log, groups="group", amount="paid", favorable="high", tolerance=limit)


def funnel(rng: np.random.Generator) -> int:
    """The first stage and the whole are at the limit, and half of B's offers are still open."""
    log, in_b = two_groups(rng)
    screened = rng.random(len(log)) < 0.5 * np.where(in_b, LIMIT, 1)
    decided = screened & (rng.random(len(log)) > np.where(in_b, 0.5, 0.1))
    log["screened"], log["offered"] = (
        screened,
        np.where(decided, rng.random(len(log)) < 0.4, np.nan),
    )
    stages = [{"column": name, "favorable": 1} for name in ("screened", "offered")]
    return first_night(log.astype({"screened": int}), groups="group", stages=stages)


def requisitions(rng: np.random.Generator) -> int:
    """3,000 of them, each open for a month, and each at the limit."""
    log, _ = two_groups(rng)
    job = (np.arange(len(log)) * 3_000 // len(log) + rng.integers(250, size=len(log))) % 3_000
    in_b = rng.random(len(log)) < rng.uniform(0.2, 0.6, 3_000)[job]
    chance = rng.uniform(0.1, 0.5, 3_000)[job] * np.where(in_b, LIMIT, 1)
    log = log.assign(
        group=np.where(in_b, "B", "A"), job=job, approved=rng.random(len(log)) < chance
    )
    return first_night(log, groups="group", segment="job", **DECISION)


def main() -> None:
    parser = argparse.ArgumentParser(description="The decisions beyond one yes-or-no column.")
    parser.add_argument("--years", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    years, rng = options.years, np.random.default_rng(options.seed)
    people = population(2_000_000, rng)
    title = "Black over White, by what decisions depend on (targets: 0.02 for bisg; 94% for bare)"
    show(title, errors(people, years // 2, rng), "{:.3f}")

    worlds: dict[str, Callable[[], int]] = {
        "bare probabilities": lambda: first_night(lending(people, LIMIT, rng), **DECISION, **BARE),
        "bisg": lambda: first_night(lending(people, LIMIT, rng), **DECISION, **BISG),
        "bare, decided by area": lambda: first_night(by_area(people, rng), **DECISION, **BARE),
        "bisg, decided by area": lambda: first_night(by_area(people, rng), **DECISION, **BISG),
        "lognormal amounts, 30 a day": lambda: amounts(rng, "lognormal", 30),
        "lognormal amounts": lambda: amounts(rng, "lognormal", A_DAY),
        "amounts from Student's t(3)": lambda: amounts(rng, "t", A_DAY),
        "a funnel": lambda: funnel(rng),
        "3,000 requisitions": lambda: requisitions(rng),
    }
    print(f"\nYears with a false alarm, at the limit and {A_DAY} a day (target 5%)")
    for name, world in worlds.items():
        print(f"{name:30}{np.mean([world() < NIGHTS for _ in range(years)]):.1%}", flush=True)

    rows = {}
    for ratio in (0.4, 0.55, 0.65):
        ratios = np.where(np.arange(NIGHTS) < CHANGE, 0.92, ratio)
        logs = (lending(people, ratios, rng) for _ in range(years // 8))
        ways = {"race known": KNOWN, "bare": BARE, "bisg": BISG}
        nights = np.array(
            [[first_night(log, **DECISION, **way) for way in ways.values()] for log in logs]
        )
        rows[ratio] = dict(zip(ways, map(delay, nights.T), strict=True))
    table = pd.DataFrame(rows).T
    table["bare over known (target 2)"] = table["bare"] / table["race known"]
    show("Nights to alarm after Black people's ratio falls from 0.92", table)


if __name__ == "__main__":
    main()
