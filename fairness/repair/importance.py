"""Which features the decisions rest on, before and after a refit."""

import numpy as np
import pandas as pd

from ..data import Bools, Decisions, Floats
from ..errors import FairkeepError
from ..mitigations.learners import ScorecardLearner
from ..policy.policy import Policy
from .proposal import Importance

_ROWS = 2000
_FEATURES = 20


def importances(
    rows: Decisions, current: Bools, base: Policy, policy: Policy
) -> tuple[Importance, ...]:
    """By permutation, for the features that go most with either policy's decisions."""
    step = slice(None, None, max(1, len(rows) // _ROWS))
    rows, labels = rows.take(step), current[step].astype(np.int64)
    try:
        surrogate = ScorecardLearner(rows.features, labels, policy.missing)
    except FairkeepError:
        return ()
    old = base.model or surrogate.fit(labels)

    def scores(features: pd.DataFrame) -> Floats:
        both = old.score(features, policy.missing), policy.score_given(features, rows.groups)
        return np.array(both)

    unshuffled = scores(rows.features)
    cuts = np.quantile(unshuffled, 1 - labels.mean(), axis=1, keepdims=True)
    decided, design = unshuffled >= cuts, surrogate.design
    association = (
        pd.Series(np.abs(decided @ design.matrix).max(axis=0)).groupby(design.owners).max()
    )
    shuffle = np.random.default_rng(0).permutation(len(rows))
    found = []
    for name in association.nlargest(_FEATURES).index:
        features = rows.features.copy(deep=False)
        features[name] = features[name].array.take(shuffle)
        changed = (scores(features) >= cuts) != decided
        found.append(Importance(name, *changed.mean(axis=1).tolist()))
    return tuple(sorted(found, key=lambda one: -max(one.before, one.after)))
