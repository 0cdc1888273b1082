"""How often the 95% intervals of `measure` hold the true figure.

    python benchmarks/coverage.py [--draws 1000] [--seed 1]

Each draw takes new true rates, from 0.02 to 0.98, for five groups of the given size. In half of
the draws the groups' rates are all equal, which is the hardest case for a largest gap.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import norm

from fairkeep.fairness.data import Counts
from fairkeep.fairness.metrics.measuring import measure
from fairkeep.fairness.metrics.results import Estimate
from fairkeep.fairness.tolerance import FOUR_FIFTHS

SIZES, GROUPS = (10, 30, 100, 1_000, 10_000), 5
CUTS = np.linspace(-3, 5, 39)

# One row of counts for each group, outcome, decision and score bin.
GROUP, OUTCOME, SELECTED, BIN = np.indices((GROUPS, 2, 2, len(CUTS) + 1)).reshape(4, -1)
LABELS = pd.DataFrame({"group": pd.Categorical.from_codes(GROUP, list("ABCDE"))})


def draw(size: int, rng: np.random.Generator) -> Iterator[tuple[str, Estimate | None, float]]:
    """Each figure's name, its estimate for one group or for all, and its true value."""
    base, tpr, fpr = rng.uniform(0.02, 0.98, (3, rng.choice([1, GROUPS]))) * np.ones(GROUPS)
    separation = np.array([[0], [rng.uniform(0, 2.5)]])
    scores = np.diff(norm.cdf(CUTS - separation), prepend=0, append=1)
    chosen = np.where(OUTCOME, tpr[GROUP], fpr[GROUP])
    chance = (
        np.where(OUTCOME, base[GROUP], 1 - base[GROUP])
        * np.where(SELECTED, chosen, 1 - chosen)
        * scores[OUTCOME, BIN]
    )
    n = rng.multinomial(size, chance.reshape(GROUPS, -1)).ravel()
    counts = Counts(
        day=np.zeros(len(n), "datetime64[D]"),
        groups=LABELS,
        selected=SELECTED == 1,
        outcome=OUTCOME.astype(np.int8),
        score=BIN.astype(float),
        n=n,
        first=n,
    )
    measured = measure(counts, FOUR_FIFTHS, histogram=counts)
    selection = base * tpr + (1 - base) * fpr
    auc = scores[1] @ (scores[0].cumsum() - scores[0] / 2)
    one, gaps = measured.groups[0], measured.gaps[0]
    yield "selection rate", one.selection_rate, selection[0]
    yield "TPR", one.tpr, tpr[0]
    yield "FPR", one.fpr, fpr[0]
    yield "precision", one.precision, base[0] * tpr[0] / selection[0]
    yield "AUC", one.auc, auc if measured.high_scores_favorable else 1 - auc
    yield "impact ratio", one.impact_ratio, selection[0] / selection.max()
    yield "parity difference", one.parity_difference, selection.max() - selection[0]
    yield "lowest impact ratio", gaps.impact_ratio, selection.min() / selection.max()
    yield "largest parity difference", gaps.parity_difference, np.ptp(selection)
    yield "largest TPR gap", gaps.tpr_gap, np.ptp(tpr)


def coverage(draws: int, rng: np.random.Generator, sizes: tuple[int, ...] = SIZES) -> pd.DataFrame:
    """The share of the defined intervals that hold the truth, by figure and group size."""
    held = [
        (name, size, estimate.low - 1e-12 <= truth <= estimate.high + 1e-12)
        for size in sizes
        for _ in range(draws)
        for name, estimate, truth in draw(size, rng)
        if estimate
    ]
    table = pd.DataFrame(held, columns=["figure", "group size", "held"])
    return table.pivot_table("held", "figure", "group size", sort=False).astype(float)


def main() -> None:
    parser = argparse.ArgumentParser(description="Coverage of the 95% intervals.")
    parser.add_argument("--draws", type=int, default=1_000, help="for each group size")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    table = coverage(options.draws, np.random.default_rng(options.seed))
    table["mean"] = table.mean(axis=1)
    print(table.to_string(float_format="{:.1%}".format))
    print(f"Mean of all: {table['mean'].mean():.1%} (target 94%)")


if __name__ == "__main__":
    main()
