"""Which features matter before and after a refit, and whether it leans on a proxy."""

import numpy as np
import pandas as pd

from ..data import Floats
from ..errors import FairkeepError
from ..features import sample_rows
from ..mitigations.learners import ScorecardLearner
from ..policy.policy import Policy
from .gate import Gate
from .proposal import Importance
from .value import CLEAR

_ROWS = 5000
_FEATURES = 20
_LEANING = 1 / 3
"""The share of a repair's gain that one feature must carry to be named."""


def importances(gate: Gate, part: slice, policy: Policy) -> tuple[Importance, ...]:
    """By permutation, for the features that go most with either policy's decisions.

    Shuffling a feature can only widen a gap if the feature differs between the groups. Where that
    undoes much of the repair, the policy favours the group behind by way of a proxy.
    """
    sample = np.arange(len(gate.rows))[part]
    sample = sample[sample_rows(len(sample), _ROWS)]
    rows, labels = gate.rows.take(sample), gate.current[sample].astype(np.int64)
    try:
        surrogate = ScorecardLearner(rows.features, labels, policy.missing)
    except FairkeepError:
        return ()
    old = gate.context.base.model or surrogate.fit(labels)

    def scores(features: pd.DataFrame) -> Floats:
        both = old.score(features, policy.missing), policy.score_given(features, rows.groups)
        return np.array(both)

    unshuffled = scores(rows.features)
    cuts = np.quantile(unshuffled, 1 - labels.mean(), axis=1, keepdims=True)
    decided, design = unshuffled >= cuts, surrogate.design
    association = (
        pd.Series(np.abs(decided @ design.matrix).max(axis=0)).groupby(design.owners).max()
    )
    # A mean of decisions with these weights is the rate of the group behind, less its reference's.
    pairs, pair = gate.pairs, gate.baseline.min(axis=0).argmin()
    behind, ahead = (pairs.members(int(side[pair]))[sample] for side in (pairs.low, pairs.high))
    contrast = behind / max(behind.sum(), 1) - ahead / max(ahead.sum(), 1)
    gain = float(contrast @ (decided[1] * 1.0 - labels))
    shuffle = np.random.default_rng(0).permutation(len(rows))
    found = []
    for name in association.nlargest(_FEATURES).index:
        features = rows.features.copy(deep=False)
        features[name] = features[name].array.take(shuffle)
        changes = decided * 1.0 - (scores(features) >= cuts)
        before, after = changes @ contrast
        added, error = after - max(before, 0), np.linalg.norm(changes[1] * contrast)
        leans = gain > 0 and added >= _LEANING * gain and after >= CLEAR * error
        was, now = np.abs(changes).mean(axis=1).tolist()
        found.append(Importance(name, was, now, min(float(added / gain), 1) if leans else None))
    return tuple(sorted(found, key=lambda one: -max(one.before, one.after)))
