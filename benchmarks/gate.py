"""How often the gate's proposals are truly within tolerance, beside refitting with no gate.

    python benchmarks/gate.py [--drifts 200]

Each drift is a simulated world whose selection ratio has truly fallen under 0.8. The detector
raises the alarm and dates the onset; `repair` is then called night by night, with default rules,
until it proposes or 40,000 rows have passed since the change. The truth comes from 400,000 fresh
applicants. A drift is repairable if, with ample data, some power of the reweighing weights is
within tolerance and the accuracy limit, by however little.
"""

import argparse
import time
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairkeep.fairness import reweighing_weights
from fairkeep.fairness.data import Counts, Decisions
from fairkeep.fairness.detection.detector import detect_breaches
from fairkeep.fairness.repair.proposal import RepairVerdict, Rules, worth_trying
from fairkeep.fairness.repair.repairing import repair
from fairkeep.simulation.employer import Model
from fairkeep.simulation.world import FEATURES, World

RULES = Rules()
NIGHT, CALM_NIGHTS, NIGHTS = 2_000, 10, 20
START = np.datetime64("2026-01-01")
KINDS = (
    "test score falls",
    "proxy moves",
    "labels and test",
    "gradual",
    "labels barely biased",
    "weak proxy",
)


@dataclass(frozen=True)
class Drift:
    kind: str
    before: World
    after: World
    live: Model
    crowd: pd.DataFrame

    def world(self, night: int) -> World:
        progress = (night - CALM_NIGHTS + 1) / (8 if self.kind == "gradual" else 1)
        return self.before.toward(self.after, progress)


def ratio(crowd: pd.DataFrame, selected: np.ndarray) -> float:
    in_b = (crowd["group"] == "B").to_numpy()
    rates = selected[in_b].mean(), selected[~in_b].mean()
    return min(rates) / max(rates)


def reweighed(rows: pd.DataFrame) -> Model:
    return Model.trained(rows, reweighing_weights(rows["group"], rows["qualified"]))


def draw_drift(kind: str, rng: np.random.Generator) -> Drift:
    while True:
        bias = rng.uniform(0, 0.15) if kind == "labels barely biased" else 0.3
        before = World(share_b=rng.uniform(0.15, 0.5), label_bias=bias)
        after = replace(before, test_drop=rng.uniform(0.1, 0.6))
        if kind == "proxy moves":
            after = replace(before, proxy=rng.uniform(2.5, 6))
        elif kind == "weak proxy":  # A refit can hardly tell the groups apart: often no repair.
            after = replace(after, proxy=rng.uniform(0, 0.25))
        elif kind == "labels and test":
            after = replace(after, label_bias=rng.uniform(0.3, 0.5))
        live, crowd = reweighed(before.applicants(20_000, rng)), after.applicants(400_000, rng)
        if ratio(crowd, live.decide(crowd)) < 0.8:
            return Drift(kind, before, after, live, crowd)


def best_ratio(drift: Drift, rng: np.random.Generator) -> float:
    """The highest true ratio that reweighing reaches with ample data, within the accuracy limit."""
    crowd, ample = drift.crowd, drift.after.applicants(100_000, rng)
    truth, live = crowd["qualified"].to_numpy(), drift.live.decide(crowd)
    best, weights = 0.0, reweighing_weights(ample["group"], ample["qualified"])
    for power in np.arange(0.5, 6.1, 0.125):
        scores = Model.trained(ample, weights**power).score(crowd)
        selected = scores >= np.quantile(scores, 1 - live.mean())
        if (
            best >= 0.9
            or (live == truth).mean() - (selected == truth).mean() > RULES.max_accuracy_loss
        ):
            break
        best = max(best, ratio(crowd, selected))
    return best


def play(drift: Drift, rng: np.random.Generator) -> dict[str, object]:
    nights = range(CALM_NIGHTS + NIGHTS)
    log = pd.concat([drift.world(n).applicants(NIGHT, rng) for n in nights], ignore_index=True)
    shared = {
        "day": START + np.arange(len(log)) // NIGHT,
        "groups": log[["group"]],
        "selected": drift.live.decide(log),
        "outcome": log["qualified"].to_numpy(dtype=np.int8),
    }
    ones = np.ones(len(log), dtype=np.int64)
    alarms = detect_breaches(Counts(**shared, n=ones, first=ones), RULES.tolerance).alarms
    live = ratio(drift.crowd, drift.live.decide(drift.crowd))
    result = {"live": live, "best": best_ratio(drift, rng), "alarmed": bool(alarms)}
    if not alarms:
        return result

    def truly(night: int, decider: object) -> float:
        world = drift.world(night)
        crowd = drift.crowd if world == drift.after else world.applicants(400_000, rng)
        return ratio(crowd, decider.decide(crowd))

    alarm = alarms[0]
    onset, raised = ((np.datetime64(day) - START).astype(int) for day in (alarm.onset, alarm.date))
    result["ungated"] = truly(raised, reweighed(log[onset * NIGHT : (raised + 1) * NIGHT]))
    result["ungated_later"] = truly(nights[-1], reweighed(log[onset * NIGHT :]))
    rows = Decisions(**shared, id=log.index.to_numpy(dtype=object), features=log[FEATURES])
    attempts, last = [], raised
    for night in nights[raised:]:
        if not worth_trying(attempts, (night - last) * NIGHT):
            continue
        made = repair(
            rows.take(slice((night + 1) * NIGHT)),
            RULES,
            since=alarm.onset,
            attempts=attempts,
            alarmed=[alarm.group, alarm.reference],
        )
        attempts, last = [*attempts, made.attempt], night
        if made.verdict is RepairVerdict.PROPOSED:
            waited = (night + 1 - CALM_NIGHTS) * NIGHT
            return result | {"gated": truly(night, made.policy), "rows": waited}
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--drifts", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    started, results = time.process_time(), []
    for number in range(options.drifts):
        rng = np.random.default_rng([options.seed, number])
        results.append(play(draw_drift(KINDS[number % len(KINDS)], rng), rng))
    table = pd.DataFrame(results)

    repairable = table["best"] >= 0.8
    kinds = {
        "repairable": repairable,
        "and alarmed": repairable & table["alarmed"],
        "clear-cut": (table["best"] >= 0.85) & (table["live"] <= 0.75),
    }
    print("Share of drifts that got a policy truly within tolerance, and of policies outside it.")
    print("Clear-cut: the live ratio is 0.75 or less, and reweighing can reach 0.85.")
    print(f"{'':34}" + "".join(f"{f'{name} ({rows.sum()})':>19}" for name, rows in kinds.items()))
    for name, column in (
        ("gate", "gated"),
        ("refit and ship, at the alarm", "ungated"),
        ("refit and ship, after 40,000 rows", "ungated_later"),
    ):
        shipped = table[column].dropna()
        shares = "".join(f"{(table[column][rows] >= 0.8).mean():19.1%}" for rows in kinds.values())
        outside = f"{(shipped < 0.8).sum()} of {len(shipped)} ({(shipped < 0.8).mean():.1%})"
        print(f"{name:34}{shares}   outside: {outside}")
    print(f"Median rows from change to proposal: {table['rows'].median():,.0f}")
    print(f"{time.process_time() - started:.0f} s of processor time")


if __name__ == "__main__":
    main()
