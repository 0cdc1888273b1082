"""How often the explanation of a real alarm ranks a planted cause first.

    python benchmarks/explanation.py [--runs 50] [--seed 1]

Each run draws a new model over ten correlated features, with noise that the log does not show.
On day 20 of 35 one cause takes B's ratio from about 1 to about 0.64. A harmless shift of another
feature, for everyone, comes on the same day. The detector's own onset divides before from after.
The last cases log an amount in place of the decision, only probabilities of the group, or a funnel
whose second stage is the decision.
"""

import argparse
from dataclasses import fields, replace

import numpy as np
import pandas as pd

from fairkeep.fairness.data import Counts, Decisions, Schema, Table
from fairkeep.fairness.detection.detector import detect_breaches
from fairkeep.fairness.detection.results import Alarm
from fairkeep.fairness.drift.explaining import explain
from fairkeep.fairness.drift.results import Cause
from fairkeep.fairness.probabilities import by_probability
from fairkeep.fairness.tolerance import FOUR_FIFTHS, default_tolerance

DAYS, CHANGE, FEATURES = 35, 20, 10
CAUSES = {
    "feature": Cause.FEATURE,
    "feature, non-linear model": Cause.FEATURE,
    "feature, gradual": Cause.FEATURE,
    "overrides": Cause.OVERRIDES,
    "policy": Cause.POLICY,
    "segment mix": Cause.SEGMENT_MIX,
    "feature, in an amount": Cause.FEATURE,
    "policy, in an amount": Cause.POLICY,
    "feature, with probabilities": Cause.FEATURE,
    "feature, in a funnel": Cause.FEATURE,
    "harmless shift only": None,
}


def planted(case: str, a_day: int, rng: np.random.Generator) -> tuple[Decisions, str]:
    """The log, and the feature that carries the cause where one does."""
    size = DAYS * a_day
    day = np.arange(size) // a_day
    late = day >= CHANGE
    p = np.where(late, 0.45, 0.35)
    if "probabilities" in case:
        p = rng.beta(0.4 * p, 0.4 * (1 - p))
    in_b = rng.uniform(size=size) < p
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
    merit -= 0.4 * (hit & case.startswith("policy"))
    recommended = merit > 0.15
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
            late * int(case.startswith("policy") or rng.integers(2)), ["1", "2"]
        ),
        segment=pd.Categorical.from_codes(hard_job * 1, ["easy", "hard"]),
    )
    if "amount" in case:
        schema = Schema(decided=False, amount="pay", controls=(f"x{third}",))
        amounts = np.column_stack([merit, x[:, third]])
        decisions = replace(decisions, amounts=amounts, schema=schema)
    if "probabilities" in case:
        decisions = replace(
            decisions,
            groups=decisions.groups.mask(np.ones((size, 1), dtype=bool)),
            probabilities=np.column_stack([1 - p, p]),
            schema=Schema(proxied="group"),
        )
    if "funnel" in case:
        passed = (rng.uniform(size=size) < 0.7) * (1 + decisions.selected)
        decisions = replace(
            decisions,
            selected=passed == 2,
            recommended=None,
            passed=passed.astype(np.int8),
            waiting=np.zeros(size, dtype=bool),
            schema=Schema(stages=("screen", "offer")),
        )
    return decisions, f"x{culprit}"


def alarms_of(log: Decisions) -> tuple[Alarm, ...]:
    ones = np.ones(len(log), dtype=np.int64)
    columns = {field.name: getattr(log, field.name) for field in fields(Table)}
    counts, tolerance = Counts(**columns, n=ones, first=ones), FOUR_FIFTHS
    if log.amounts is not None:
        v = np.column_stack([ones, log.amounts])
        counts = replace(counts, moments=v[:, :, None] * v[:, None])
        tolerance = default_tolerance(decided=False, amount=True)
    if (p := log.probabilities) is not None:
        counts = by_probability(counts, "group", ["A", "B"], p[:, :, None] * p[:, None], None)
    return detect_breaches(counts, tolerance).alarms


def ranked_first(case: str, a_day: int, rng: np.random.Generator) -> bool | None:
    """None where there was no alarm."""
    log, feature = planted(case, a_day, rng)
    alarms = alarms_of(log)
    if not alarms:
        return None
    # As on the night of the alarm: nothing later is known.
    onset, night = np.datetime64(alarms[0].onset), np.datetime64(alarms[0].date)
    before, after = log.take(log.day < onset), log.take((log.day >= onset) & (log.day <= night))
    found = explain(before, after, alarms[0])
    cause, first = CAUSES[case], [(part.cause, part.feature) for part in found.parts[:1]]
    if first == [(Cause.STAGE, "offer")]:
        return f'is a shift in the feature "{feature}"' in found.sentence
    return first == [(cause, feature if cause is Cause.FEATURE else None)]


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
