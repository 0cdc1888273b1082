"""How often the explanation of a real alarm ranks a planted cause first.

    python benchmarks/explanation.py [--runs 50] [--seed 1]

Each run draws a new model over ten correlated features, with noise that the log does not show.
On day 20 of 35 one cause takes B's ratio from about 1 to about 0.64. A harmless shift of another
feature, for everyone, comes on the same day. The detector's own onset divides before from after.
"""

import argparse
from dataclasses import fields

import numpy as np
import pandas as pd

from fairkeep.fairness.data import Counts, Decisions, Table
from fairkeep.fairness.detection.detector import detect_breaches
from fairkeep.fairness.drift.explaining import explain
from fairkeep.fairness.drift.results import Cause
from fairkeep.fairness.tolerance import FOUR_FIFTHS

DAYS, CHANGE, FEATURES = 35, 20, 10
CAUSES = {
    "feature": Cause.FEATURE,
    "feature, non-linear model": Cause.FEATURE,
    "feature, gradual": Cause.FEATURE,
    "overrides": Cause.OVERRIDES,
    "policy": Cause.POLICY,
    "segment mix": Cause.SEGMENT_MIX,
    "harmless shift only": None,
}


def planted(case: str, a_day: int, rng: np.random.Generator) -> tuple[Decisions, str]:
    """The log, and the feature that carries the cause where one does."""
    size = DAYS * a_day
    day = np.arange(size) // a_day
    late = day >= CHANGE
    in_b = rng.uniform(size=size) < np.where(late, 0.45, 0.35)
    hit = late & in_b
    x = rng.normal(size=(size, FEATURES)) + 0.5 * rng.normal(size=(size, 1))
    slopes = rng.uniform(0.4, 1, FEATURES) * rng.choice([-1, 1], FEATURES)
    culprit, bystander, third, fourth = rng.permutation(FEATURES)[:4]
    hard_job = rng.uniform(size=size) < np.where(hit & (case == "segment mix"), 0.8, 0.3)
    spread = (x @ slopes).std()

    x[:, bystander] += 0.3 * late
    if case.startswith("feature"):
        progress = (day - CHANGE + 1) / 10 if "gradual" in case else 1
        x[:, culprit] -= 0.45 * spread / slopes[culprit] * hit * progress
    merit = x @ slopes / spread - 0.8 * hard_job + rng.normal(0, 0.3, size)
    if "non-linear" in case:
        merit += 0.2 * x[:, third] * x[:, fourth] + 0.3 * (np.abs(x[:, culprit]) < 1) - 0.2
    recommended = merit > 0.15 + 0.4 * (hit & (case == "policy"))
    overridden = rng.uniform(size=size) < np.where(hit & (case == "overrides"), 0.4, 0.03)
    decisions = Decisions(
        day=day.astype("datetime64[D]"),
        id=np.arange(size).astype(object),
        groups=pd.DataFrame({"group": pd.Categorical.from_codes(in_b * 1, ["A", "B"])}),
        features=pd.DataFrame(x, columns=[f"x{number}" for number in range(FEATURES)]),
        selected=recommended & ~overridden,
        recommended=recommended.astype(np.int8),
        # Versions also change for reasons that do no harm.
        version=pd.Categorical.from_codes(
            late * int(case == "policy" or rng.integers(2)), ["1", "2"]
        ),
        segment=pd.Categorical.from_codes(hard_job * 1, ["easy", "hard"]),
    )
    return decisions, f"x{culprit}"


def ranked_first(case: str, a_day: int, rng: np.random.Generator) -> bool | None:
    """None where there was no alarm."""
    log, feature = planted(case, a_day, rng)
    ones = np.ones(len(log), dtype=np.int64)
    columns = {field.name: getattr(log, field.name) for field in fields(Table)}
    alarms = detect_breaches(Counts(**columns, n=ones, first=ones), FOUR_FIFTHS).alarms
    if not alarms:
        return None
    # As on the night of the alarm: nothing later is known.
    onset, night = np.datetime64(alarms[0].onset), np.datetime64(alarms[0].date)
    before, after = log.take(log.day < onset), log.take((log.day >= onset) & (log.day <= night))
    parts = explain(before, after, alarms[0]).parts
    cause = CAUSES[case]
    truth = cause, feature if cause is Cause.FEATURE else None
    return bool(parts) and (parts[0].cause, parts[0].feature) == truth


def main() -> None:
    parser = argparse.ArgumentParser(description="Accuracy of the explanation.")
    parser.add_argument("--runs", type=int, default=50, help="for each cause and volume")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print(f"{'cause':28}{'a day':>7}{'runs':>6}{'alarms':>8}{'ranked first':>14}")
    for case, cause in CAUSES.items():
        for a_day in (500, 5_000):
            runs = [ranked_first(case, a_day, rng) for _ in range(options.runs)]
            alarmed = [right for right in runs if right is not None]
            share = f"{np.mean(alarmed):.0%}" if alarmed and cause else "-"
            print(f"{case:28}{a_day:>7,}{len(runs):>6}{len(alarmed):>8}{share:>14}", flush=True)


if __name__ == "__main__":
    main()
