from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from repair_support import logged
from sklearn.metrics import confusion_matrix

from fairkeep.fairness import audit
from fairkeep.fairness.metrics.confusion import METRICS, ConfusionCounts, confusion_slots
from fairkeep.fairness.repair.pairs import GroupPairs


def test_fractional_weights_give_scikit_learns_confusion_matrix():
    rng = np.random.default_rng(0)
    selected, outcome = rng.uniform(size=(2, 500)) < 0.4
    weights = rng.uniform(size=500)
    x = ConfusionCounts.of(confusion_slots(selected, outcome.astype(np.int8)), weights).sum()
    expected = confusion_matrix(outcome, selected, sample_weight=weights).ravel()
    named = [x.true_negatives, x.false_positives, x.false_negatives, x.true_positives]
    assert named == pytest.approx(expected)
    assert (x.selected, x.total) == pytest.approx((weights[selected].sum(), weights.sum()))


@pytest.mark.parametrize("metric", ["selection_rate", "tpr", "fpr", "accuracy"])
def test_the_gate_and_an_audit_find_the_same_rate_for_every_group(metric):
    rows, rng = logged(3000), np.random.default_rng(0)
    age, job = (pd.Categorical(rng.choice([*names, None], 3000)) for names in ("oy", "pq"))
    rows = replace(rows, groups=rows.groups.assign(age=age), segment=job)
    log = rows.groups.assign(hired=rows.selected, good=rows.outcome, job=job)
    audited = audit(log, ["group", "age"], "hired", True, "good", 1, segment="job")
    expected = {g.group: getattr(g, metric).value for g in audited.groups + audited.segments}
    pairs = GroupPairs(rows)
    hits, n = METRICS[metric](pairs.count(slice(None), rows.selected))
    found = {g: rate for g, rate in zip(pairs.groups, hits / n, strict=True) if not g.pooled}
    assert found == pytest.approx(expected)
