"""Individual fairness: like people should get like decisions."""

import numpy as np

from ..data import Decisions
from ..features import encoded, first_rows, sample_rows
from ..tolerance import Definition
from .intervals import rate
from .results import Check, Verdict

MOST_ROWS = 20_000
_MOST_ASKED = 4_000
_NEIGHBOURS = 5
_FEWEST_ROWS = 30
_TELLING_ROWS = 1_000


def individual_fairness(decisions: Decisions, limit: float) -> Check:
    """The share of a person's five nearest neighbours who got the same decision (Zemel et al.).

    Distances are over standardised features, among at most 20,000 people's first decisions.
    """
    from sklearn.neighbors import NearestNeighbors

    rows = first_rows(decisions)
    sample = decisions.take(rows[sample_rows(len(rows), MOST_ROWS)])
    varied = [name for name, values in sample.features.items() if values.nunique(dropna=False) > 1]
    if len(sample) < _FEWEST_ROWS or not varied:
        return Check(
            definition=Definition.INDIVIDUAL_FAIRNESS,
            limit=limit,
            verdict=Verdict.INCONCLUSIVE,
            reason=f"it needs {_FEWEST_ROWS} people or more, and features that differ among them",
        )
    points = np.hstack(list(encoded(sample.features[varied]).values()))
    # Otherwise everyone with the same features would be compared with the same five rows.
    points = np.hstack([points, np.random.default_rng(0).normal(0, 1e-3, (len(points), 1))])
    asked = sample_rows(len(sample), _MOST_ASKED)
    search = NearestNeighbors(n_neighbors=_NEIGHBOURS + 1).fit(points)
    nearest = np.asarray(search.kneighbors(points[asked], return_distance=False))[:, 1:]
    agreement = float((sample.selected[nearest] == sample.selected[asked, None]).mean())
    # Neighbours share their pairs, so a person counts as one trial and not as five.
    bounds = rate(agreement * len(asked), len(asked))
    # Among few people even the nearest are unlike, so low agreement shows nothing yet.
    outside = bounds.high < limit and len(sample) >= _TELLING_ROWS
    undecided = Verdict.OUTSIDE if outside else Verdict.INCONCLUSIVE
    return Check(
        definition=Definition.INDIVIDUAL_FAIRNESS,
        limit=limit,
        verdict=Verdict.WITHIN if bounds.low >= limit else undecided,
        figure=bounds.estimate(),
    )
