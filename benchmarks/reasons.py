"""`policy.reasons` for LightGBM on Adult, beside SHAP run on the real applicants who just pass.

    python -P benchmarks/reasons.py

A policy may hold no rows, so it compares with made-up applicants. Two samples of real ones show
how much agreement is possible. Adult is read from ../shared/data. Without -P, Numba would import
this folder's coverage.py.
"""

from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
import shap
from lightgbm import LGBMClassifier

from fairkeep.fairness.mitigations.learners import TeamLearner
from fairkeep.fairness.policy.parameters import Threshold
from fairkeep.fairness.policy.policy import Policy
from fairkeep.fairness.policy.references import sample, with_references

ADULT = Path(__file__).parents[2] / "shared" / "data" / "adult" / "adult.data"
COLUMNS = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
    "capital_gain capital_loss hours_per_week native_country income"
)
TRAINING, DECLINED = 20_000, 300


def main() -> None:
    table = pd.read_csv(ADULT, names=COLUMNS.split(), skipinitialspace=True, na_values="?")
    features = table.drop(columns=["fnlwgt", "race", "sex", "income"])
    training, later = features[:TRAINING], features[TRAINING:]
    labels = (table["income"] == ">50K").to_numpy(dtype=int)[:TRAINING]
    model = TeamLearner(LGBMClassifier(n_jobs=1), training, None).fit(labels)
    model = with_references(model, sample(training), None)
    policy = Policy(method="", strength=0, model=model, thresholds=(Threshold({}, 0.5),))
    declined = later[~policy.decide(later)][:DECLINED]
    scores = pd.Series(policy.score(training))
    passing = training.loc[scores[scores >= 0.5].nsmallest(TRAINING // 20).index]

    def coded(frame: pd.DataFrame) -> np.ndarray:
        ready = model.prepare(frame)
        codes = {name: ready[name].cat.codes for name in ready.select_dtypes("category")}
        return ready.assign(**codes).to_numpy(dtype=float)

    def by_shap(seed: int) -> list[list[str]]:
        explainer = shap.PermutationExplainer(
            lambda rows: model.estimator.booster_.predict(rows, raw_score=True, num_threads=1),
            coded(passing.sample(100, random_state=seed)),
            seed=seed,
        )
        values = explainer(coded(declined), max_evals=100, silent=True).values
        return [[model.columns[n] for n in np.argsort(row)[:4] if row[n] < 0] for row in values]

    other = by_shap(1)  # These two calls also compile SHAP's loops.
    policy.reasons(declined[:1])
    start = process_time()
    real = by_shap(0)
    middle = process_time()
    ours = [[reason.column for reason in row] for row in policy.reasons(declined)]
    print(f"Fairkeep's time over SHAP's: {(process_time() - middle) / (middle - start):.2f}")
    for name, found in (("Fairkeep", ours), ("SHAP on another sample", other)):
        pairs = list(zip(found, real, strict=True))
        first = np.mean([a[0] == b[0] for a, b in pairs])
        shared = np.mean([len({*a} & {*b}) / len(b) for a, b in pairs])
        print(f"{name}: the same first reason {first:.0%}, of the main four {shared:.0%}")


if __name__ == "__main__":
    main()
