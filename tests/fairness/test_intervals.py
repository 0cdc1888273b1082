import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest

from fairkeep.fairness.metrics.intervals import difference, rate, ratio

tallies = st.integers(1, 500).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@given(tallies)
def test_a_rate_has_wilsons_interval(tally):
    expected = binomtest(*tally).proportion_ci(method="wilson")
    assert rate(*tally)[1:] == pytest.approx(tuple(expected), abs=1e-9)


@pytest.mark.parametrize(
    ("a", "b", "published"),
    [((56, 70), (48, 80), (0.0524, 0.3339)), ((0, 10), (0, 20), (-0.1611, 0.2775))],
)
def test_a_difference_matches_newcombes_examples(a, b, published):
    assert difference(rate(*a), rate(*b))[1:] == pytest.approx(published, abs=5e-5)


@given(tallies, tallies)
def test_a_ratio_excludes_one_just_when_the_difference_excludes_zero(a, b):
    quotient, gap = ratio(rate(*a), rate(*b)), difference(rate(*a), rate(*b))
    assert (quotient.low > 1, quotient.high < 1) == (gap.low > 0, gap.high < 0)


def test_what_is_undefined_has_no_estimate():
    assert rate(0, 0).estimate() is None
    assert ratio(rate(3, 10), rate(0, 10)).estimate() is None


@pytest.mark.parametrize("n", [10, 30, 200])
def test_exact_coverage_of_a_ratio(n):
    hits = np.arange(n + 1)
    bounds = ratio(rate(hits[:, None], n), rate(hits, n))
    rates = np.linspace(0.03, 0.97, 12)
    covered = [
        binom.pmf(hits, n, a)
        @ ((bounds.low <= a / b) & (a / b <= bounds.high))
        @ binom.pmf(hits, n, b)
        for a in rates
        for b in rates
    ]
    assert 0.94 <= np.mean(covered) <= 0.97
