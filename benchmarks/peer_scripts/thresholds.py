"""Times one tool's group thresholds: thresholds.py PEER DATA.npz CONSTRAINT TOLERANCE OUT.npy"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

peer, path, constraint, tolerance, out = sys.argv[1:]
data = dict(np.load(path))
scores, groups, labels = data["scores"], data["groups"], data["labels"]
Decide = Callable[[np.ndarray, np.ndarray], np.ndarray]


def fairkeep() -> Callable[[], Decide]:
    from fairkeep.fairness import fit_thresholds

    return lambda: fit_thresholds(scores, groups, labels, constraint, float(tolerance)).decide


def oxonfair() -> Callable[[], Decide]:
    from oxonfair import DataDict, FairPredictor, group_metrics

    def given(x: np.ndarray, g: np.ndarray, y: np.ndarray) -> dict:
        return DataDict(y, np.column_stack([1 - x, x]), g)

    gap = {
        "demographic_parity": group_metrics.pos_pred_rate.max_diff,
        "equalized_odds": group_metrics.equalized_odds_max,
    }[constraint]

    def fit() -> Decide:
        fitted = FairPredictor(lambda x: x.copy(), given(scores, groups, labels))
        fitted.fit(group_metrics.accuracy, gap, float(tolerance))
        return lambda x, g: fitted.predict(given(x, g, np.zeros(len(x))))

    return fit


def peak_megabytes() -> float | None:
    """This process's own peak, where Linux tells it; `getrusage` would count the parent's too."""
    status = Path("/proc/self/status")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024 if status.exists() else None


def error_parity() -> Callable[[], Decide]:
    from error_parity import RelaxedThresholdOptimizer

    def fit() -> Decide:
        fitted = RelaxedThresholdOptimizer(
            predictor=lambda x: x, constraint=constraint, tolerance=float(tolerance)
        )
        fitted.fit(scores, labels, group=groups, y_scores=scores)
        return lambda x, g: fitted.predict(x, group=g)

    return fit


def fairlearn() -> Callable[[], Decide]:
    from fairlearn.postprocessing import ThresholdOptimizer
    from sklearn.base import BaseEstimator

    class Given(BaseEstimator):
        def fit(self) -> None: ...

        def __sklearn_is_fitted__(self) -> bool:
            return True

        def predict(self, x: np.ndarray) -> np.ndarray:
            return x[:, 0]

    def fit() -> Decide:
        # It has no tolerance for equalized odds.
        tol = None if constraint == "equalized_odds" else float(tolerance)
        fitted = ThresholdOptimizer(
            estimator=Given(),
            constraints=constraint,
            prefit=True,
            predict_method="predict",
            tol=tol,
        ).fit(scores[:, None], labels, sensitive_features=groups)
        return lambda x, g: fitted.predict(x[:, None], sensitive_features=g, random_state=0)

    return fit


fit = {f.__name__: f for f in (fairkeep, oxonfair, error_parity, fairlearn)}[
    peer.replace("-", "_")
]()
seconds = []
while sum(seconds) < 3 and len(seconds) < 5:
    started = time.process_time()
    decide = fit()
    seconds.append(time.process_time() - started)
peak = peak_megabytes()
np.save(out, np.asarray(decide(data["new_scores"], data["new_groups"])).astype(bool))
print(json.dumps({"seconds": min(seconds), "peak": peak}))
