import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from fairkeep.fairness import audit, fit_thresholds, reweighing_weights
from fairkeep.fairness.errors import FairkeepError
from fairkeep.simulation.world import FEATURES, World


def test_weights_are_those_that_kamiran_and_calders_published(shared_data):
    table = pd.read_csv(shared_data / "worked-examples" / "kamiran-calders.csv")
    weights = reweighing_weights(table["sex"], table["label"])
    assert weights.round(2).tolist() == table["published_weight"].tolist()


def test_the_simulated_world_gives_its_known_table():
    crowd = World().applicants(20_000, np.random.default_rng(5))
    x, y, groups = crowd[FEATURES], crowd["qualified"], crowd["group"]

    def row(selected):
        found = audit(
            crowd.assign(hired=selected),
            groups=["group"],
            decision="hired",
            favorable=True,
            outcome="truly_qualified",
            favorable_outcome=True,
        ).to_dict()
        a, b = sorted(found["groups"], key=lambda group: group["by"]["group"])
        figures = [a["selection_rate"], b["selection_rate"], b["impact_ratio"], a["tpr"], b["tpr"]]
        accuracy = (selected == crowd["truly_qualified"]).mean()
        return [round(figure["value"], 2) for figure in figures] + [round(accuracy, 3)]

    scores = LogisticRegression().fit(x, y).predict_proba(x)[:, 1]
    reweighed = LogisticRegression().fit(x, y, reweighing_weights(groups, y)).predict(x)
    kept = (scores[groups == "A"] >= 0.5).mean()
    lowered = fit_thresholds(scores, groups, tolerance=0, selection_rate=kept)
    assert row(scores >= 0.5) == [0.34, 0.22, 0.64, 0.64, 0.44, 0.758]
    assert row(reweighed) == [0.32, 0.28, 0.87, 0.61, 0.53, 0.763]
    assert row(lowered.decide(scores, groups)) == [0.34, 0.34, 1.00, 0.64, 0.63, 0.766]
    assert [round(rule.score, 2) for rule in lowered.rules[:2]] == [0.5, 0.36]


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_weighted_outcomes_are_independent_of_every_intersection(seed, kinds):
    rng = np.random.default_rng(seed)
    groups = pd.DataFrame({"a": rng.integers(kinds, size=2000), "b": rng.choice(["x", "y"], 2000)})
    labels = rng.uniform(size=2000) < 0.2 + 0.1 * groups["a"]
    table = groups.assign(w=reweighing_weights(groups, labels)).assign(hit=lambda t: t.w * labels)
    sums = table.groupby(["a", "b"]).sum()
    assert np.allclose(sums["hit"] / sums["w"], labels.mean())
    assert table["w"].sum() == pytest.approx(2000)


def test_spellings_of_one_group_get_one_weight():
    assert reweighing_weights(["F", "f ", "M", "M"], [1, 0, 1, 1]).tolist() == [
        1.5,
        0.5,
        0.75,
        0.75,
    ]


@pytest.mark.parametrize(("labels", "cause"), [([1], "2 rows"), ([1, None], "missing")])
def test_bad_labels_are_refused(labels, cause):
    with pytest.raises(FairkeepError, match=cause):
        reweighing_weights(["a", "b"], labels)
