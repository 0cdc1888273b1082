"""One peer's mitigations on one split: mitigations.py PEER DATA.npz OUT.npz

Saves each method's held-out decisions.
"""

import json
import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

peer, path, out = sys.argv[1:]
data = dict(np.load(path))
x, y, g, new_x, new_g = (data[name] for name in ("x", "y", "g", "new_x", "new_g"))
TOLERANCES = (0, 0.02, 0.05, 0.1)
CONSTRAINTS = ("demographic_parity", "equalized_odds")
Results = Iterator[tuple[str, np.ndarray]]


def model() -> LogisticRegression:
    return LogisticRegression(solver="newton-cholesky")


def aif360() -> Results:
    from aif360.sklearn.preprocessing import Reweighing

    index = pd.Index(g, name="group")
    weights = Reweighing("group").fit_transform(pd.DataFrame(x, index), pd.Series(y, index))[1]
    yield "reweighing|1", model().fit(x, y, weights).predict(new_x)


def error_parity() -> Results:
    from error_parity import RelaxedThresholdOptimizer

    plain = model().fit(x, y)
    for constraint in CONSTRAINTS:
        for tolerance in TOLERANCES:
            fitted = RelaxedThresholdOptimizer(
                predictor=lambda rows: plain.predict_proba(rows)[:, 1],
                constraint=constraint,
                tolerance=tolerance,
            )
            fitted.fit(x, y, group=g)
            yield f"{constraint}|{tolerance}", fitted.predict(new_x, group=new_g)


def fairlearn() -> Results:
    from fairlearn.postprocessing import ThresholdOptimizer
    from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient

    plain = model().fit(x, y)
    for constraint, tol in [*((CONSTRAINTS[0], t) for t in TOLERANCES), (CONSTRAINTS[1], 0)]:
        fitted = ThresholdOptimizer(
            estimator=plain, constraints=constraint, prefit=True, tol=tol or None
        ).fit(x, y, sensitive_features=g)
        yield f"{constraint}|{tol}", fitted.predict(new_x, sensitive_features=new_g, random_state=0)
    for constraint, moment in zip(CONSTRAINTS, (DemographicParity, EqualizedOdds), strict=True):
        fitted = ExponentiatedGradient(model(), moment(difference_bound=0.01))
        fitted.fit(x, y, sensitive_features=g)
        yield f"reductions, {constraint}|0.01", fitted.predict(new_x, random_state=0)


methods = {"aif360": aif360, "error-parity": error_parity, "fairlearn": fairlearn}[peer]
np.savez(out, **{name: np.asarray(made).astype(bool) for name, made in methods()})
print(json.dumps(out))
