"""Applicants with text and gaps, and the kinds of estimator that teams bring."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fairkeep.fairness.policy.parameters import Threshold
from fairkeep.fairness.policy.policy import Policy

JOBS = {"Cook": -1.0, "Nurse": 0.0, "Pilot": 1.0}


def applicants(rows=1500, seed=0):
    """The features, and outcomes whose log-odds are `income - debt` plus the job's points."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["income", "debt", "noise"])
    frame["job"] = rng.choice(list(JOBS), rows)
    logits = frame["income"] - frame["debt"] + frame["job"].map(JOBS)
    frame.loc[::50, "debt"] = np.nan
    frame.loc[1::60, "job"] = None
    frame.loc[2, "job"] = "Zookeeper at Elmwood"
    return frame, (logits + rng.logistic(size=rows) > 0).to_numpy(dtype=int)


def encoded(classifier=None, text="str"):
    columns = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include="number")),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_include=text),
        ),
    )
    return make_pipeline(columns, LogisticRegression() if classifier is None else classifier)


def policy_of(model, limit=0.5, **more):
    more.setdefault("thresholds", (Threshold({}, limit),))
    return Policy(method="x", strength=1, model=model, **more)
