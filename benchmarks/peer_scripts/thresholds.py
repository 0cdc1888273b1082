"""Times one peer's group thresholds: thresholds.py PEER DATA.npz CONSTRAINT TOLERANCE OUT.npy"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np

peer, path, constraint, tolerance, out = sys.argv[1:]
data = dict(np.load(path))
scores, groups, labels = data["scores"], data["groups"], data["labels"]
Decide = Callable[[np.ndarray, np.ndarray], np.ndarray]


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
        is_fitted_ = True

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


fit = {"error-parity": error_parity, "fairlearn": fairlearn}[peer]()
seconds = []
while sum(seconds) < 3 and len(seconds) < 5:
    started = time.process_time()
    decide = fit()
    seconds.append(time.process_time() - started)
np.save(out, np.asarray(decide(data["new_scores"], data["new_groups"])).astype(bool))
print(json.dumps({"seconds": min(seconds)}))
