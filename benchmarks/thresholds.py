"""`fit_thresholds` beside error-parity and Fairlearn: processor time, and held-out results.

python benchmarks/thresholds.py [--rows 1000000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import peers

from fairkeep.fairness import fit_thresholds

TOLERANCE = 0.02
SCRIPT = Path(__file__).parent / "peer_scripts" / "thresholds.py"


def population(rows: int, groups: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Groups that differ in size, in base rate and in how well the score fits them."""
    rng = np.random.default_rng(seed)
    sizes = np.linspace(3, 1, groups)
    group = rng.choice(groups, rows, p=sizes / sizes.sum())
    merit = rng.normal(np.linspace(0.3, -0.7, groups)[group])
    seen = merit + rng.normal(0, np.linspace(0.5, 0.8, groups)[group])
    return 1 / (1 + np.exp(-1.5 * seen)), group, (merit + rng.normal(0, 0.5, rows) > 0).astype(int)


def gap(constraint: str, selected: np.ndarray, groups: np.ndarray, labels: np.ndarray) -> float:
    strata = labels if constraint == "equalized_odds" else np.zeros(len(labels))
    rates = pd.Series(selected).groupby([strata, groups]).mean().unstack()
    return float((rates.max(axis=1) - rates.min(axis=1)).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    print(f"{'':46}{'seconds':>8}{'× ours':>8}{'accuracy':>10}{'gap':>8}")
    for constraint in ("demographic_parity", "equalized_odds"):
        for count in (6, 50):
            scores, groups, labels = population(rows, count, 0)
            new_scores, new_groups, new_labels = population(rows, count, 1)
            seconds = []
            for _ in range(5):
                started = time.process_time()
                fitted = fit_thresholds(scores, groups, labels, constraint, TOLERANCE)
                seconds.append(time.process_time() - started)
            results = {"fairkeep": (min(seconds), fitted.decide(new_scores, new_groups))}
            with tempfile.TemporaryDirectory() as folder:
                data, out = Path(folder) / "data.npz", Path(folder) / "out.npy"
                given = {"scores": scores, "groups": groups, "labels": labels}
                np.savez(data, **given, new_scores=new_scores, new_groups=new_groups)
                for peer in ("error-parity", "fairlearn") if count == 6 else ():
                    timed = peers.run(peer, SCRIPT, peer, data, constraint, TOLERANCE, out)
                    results[peer] = (timed["seconds"], np.load(out))
            for name, (taken, selected) in results.items():
                print(
                    f"{constraint:20}{count:3} groups  {name:14}{taken:8.3f}"
                    f"{taken / min(seconds):8.1f}{(selected == new_labels).mean():10.4f}"
                    f"{gap(constraint, selected, new_groups, new_labels):8.4f}"
                )


if __name__ == "__main__":
    main()
