"""`fit_thresholds` beside its peers: processor time, peak memory and held-out results.

python benchmarks/thresholds.py [--rows 1000000]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import peers

TOLERANCE = 0.02
RIVALS = {
    2: ("oxonfair", "error-parity"),
    4: ("oxonfair", "error-parity"),
    6: ("error-parity", "fairlearn"),
    50: (),
}
"""By number of groups. OxonFair's search grows exponentially with it."""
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


def compare(constraint: str, count: int, rows: int) -> bool:
    """Prints a row for each tool, and says whether ours agrees with the peers."""
    given = dict(zip(("scores", "groups", "labels"), population(rows, count, 0), strict=True))
    scores, groups, labels = population(rows, count, 1)
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder) / "data.npz", Path(folder) / "out.npy"
        np.savez(data, **given, new_scores=scores, new_groups=groups)
        for tool in ("fairkeep", *RIVALS[count]):
            timed, selected = (
                peers.run(tool, SCRIPT, tool, data, constraint, TOLERANCE, out),
                np.load(out),
            )
            accuracy, left = (selected == labels).mean(), gap(constraint, selected, groups, labels)
            found[tool] = (timed["seconds"], accuracy, left)
            print(
                f"{constraint:20}{count:3} groups  {tool:14}{timed['seconds']:8.3f}"
                f"{timed['seconds'] / found['fairkeep'][0]:8.1f}{timed['peak'] or 0:9.0f}"
                f"{accuracy:10.4f}{left:8.4f}",
                flush=True,
            )
    _, accuracy, left = found["fairkeep"]
    # Sampling noise: about two standard errors for accuracy, and more for the widest of many gaps.
    allowed = TOLERANCE + 6 * np.sqrt(count / rows)
    as_fair = [other for _, other, theirs in found.values() if theirs <= allowed]
    return left <= allowed and accuracy >= max(as_fair) - 1 / np.sqrt(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    print(f"{'':46}{'seconds':>8}{'× ours':>8}{'peak MB':>9}{'accuracy':>10}{'gap':>8}")
    constraints = ("demographic_parity", "equalized_odds")
    agreed = [compare(constraint, count, rows) for constraint in constraints for count in RIVALS]
    if not all(agreed):
        sys.exit("Fairkeep's held-out gap or accuracy is worse than sampling noise explains.")


if __name__ == "__main__":
    main()
