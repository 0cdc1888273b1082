from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from repair_support import logged

from fairkeep.fairness.repair.gate import Gate
from fairkeep.fairness.repair.pairs import GroupPairs
from fairkeep.fairness.repair.proposal import Rules
from fairkeep.fairness.repair.split import Split, since_change


def gate_over(rows, **options):
    rows = replace(rows, recommended=None)
    return Gate(rows, GroupPairs(rows), Rules(), Split(len(rows), len(rows)), **options)


@pytest.mark.parametrize(("true_ratio", "least", "most"), [(0.8, 0.012, 0.035), (0.95, 0.9, 1)])
def test_a_policy_on_the_limit_passes_no_more_often_than_the_level(true_ratio, least, most):
    rows, rng = logged(10_000, outcome=None), np.random.default_rng(0)
    gate = gate_over(rows)
    test = gate.split.test
    chance = np.where(rows.groups["group"][test] == "B", 0.34 * true_ratio, 0.34)
    draws = (rng.uniform(size=len(chance)) < chance for _ in range(2000))
    assert least <= np.mean([gate.trial(test, d, 0, chance.mean()).passed for d in draws]) <= most


def test_the_levels_of_all_attempts_stay_within_the_error_rate():
    rows = logged(1000)
    assert 0.049 < sum(gate_over(rows, tests_before=k).level for k in range(100)) < 0.05


@pytest.mark.parametrize(("rate", "cause"), [(0, "same"), (1, "same"), (0.1, "rather than 30")])
def test_fairness_by_not_deciding_never_passes(rate, cause):
    gate = gate_over(logged(outcome=None))
    selected = np.random.default_rng(0).uniform(size=gate.split.test_rows) < rate
    assert cause in gate.trial(gate.split.test, selected, 0, 0.3).objection


@pytest.mark.parametrize(("kept", "objection"), [(1, None), (0.8, "gets worse"), (0.5, "not met")])
def test_a_minor_group_must_not_pay_for_the_repair(kept, objection):
    rows, rng = logged(100_000, outcome=None), np.random.default_rng(1)
    minor = rng.uniform(size=100_000) < 0.06
    groups = rows.groups.assign(age=pd.Categorical(np.where(minor, "old", "young")))
    rows = replace(rows, groups=groups, selected=rng.uniform(size=100_000) < 0.3)
    gate = gate_over(rows)
    selected = rows.selected & ~(minor & (rng.uniform(size=100_000) > kept))
    found = gate.trial(gate.split.test, selected[gate.split.test], 0, 0.3).objection
    assert found is None if objection is None else objection in found and "age old" in found


@given(st.integers(0, 5000), st.integers(0, 5000))
def test_the_parts_are_disjoint_and_the_test_is_fresh(old, fresh):
    split, rows = Split(old + fresh, fresh), list(range(old + fresh))
    assert rows[split.fit] + rows[split.choose] + rows[split.test] == rows
    assert all(row >= old for row in rows[split.test])


def test_a_log_sorted_by_group_within_one_day_is_still_split_evenly():
    rows = logged(2000)
    rows = since_change(rows.take(np.argsort(rows.groups["group"].cat.codes.to_numpy())), None)
    assert 0.3 < (rows.groups["group"][Split(2000, 2000).test] == "B").mean() < 0.4
