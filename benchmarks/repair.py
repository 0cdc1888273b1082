"""Processor time of a whole repair, and of the resulting policy's decisions.

python benchmarks/repair.py
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from fairkeep.fairness.data import Decisions
from fairkeep.fairness.mitigations.catalog import REMEDIES
from fairkeep.fairness.repair.proposal import Rules
from fairkeep.fairness.repair.repairing import repair
from fairkeep.simulation.employer import Model
from fairkeep.simulation.world import FEATURES, World

DRIFTED = World(test_drop=0.35)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    started = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - started) / repeats


def main() -> None:
    rng = np.random.default_rng(0)
    live = Model.trained(World().applicants(20_000, rng))
    crowd = DRIFTED.applicants(1_000_000, rng).assign(score=live.score)
    log = crowd[:200_000]
    rows = Decisions(
        day=np.datetime64("2026-01-01") + np.arange(len(log)) // 2000,
        groups=log[["group"]],
        selected=live.decide(log),
        outcome=log["qualified"].to_numpy(dtype=np.int8),
        score=log["score"].to_numpy(),
        id=log.index.to_numpy(dtype=object),
        features=log[FEATURES],
    )
    more = {f"a{n}": pd.Categorical(rng.integers(n, size=len(log)).astype(str)) for n in (4, 6)}
    noise = pd.DataFrame(rng.normal(size=(len(log), 384))).add_prefix("e")
    everything = Rules(remedies=tuple(REMEDIES), legal_basis="a benchmark")
    cases = {
        "reweighing": (rows, Rules()),
        "48 intersections": (replace(rows, groups=rows.groups.assign(**more)), Rules()),
        "386 features": (replace(rows, features=rows.features.join(noise)), Rules()),
        "all remedies": (rows, everything),
    }
    policies = {
        name: repair(rows, replace(everything, remedies=(name,))).policy
        for name in ("reweighing", "thresholds")
    }
    print(f"{'repair, seconds':20}{'20,000 rows':>14}{'200,000 rows':>14}")
    for name, (given, rules) in cases.items():
        small, large = (
            seconds(partial(repair, given.take(slice(n)), rules)) for n in (20_000, None)
        )
        print(f"{name:20}{small:14.2f}{large:14.2f}")
    print(f"{'decide, ms':20}{'1 row':>14}{'1,000,000':>14}")
    for name, policy in policies.items():
        one, many = (
            seconds(partial(policy.decide, f), n) for f, n in ((crowd[:1], 500), (crowd, 5))
        )
        print(f"{name:20}{1000 * one:14.2f}{1000 * many:14.0f}")


if __name__ == "__main__":
    main()
