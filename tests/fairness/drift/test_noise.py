import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.stats import wasserstein_distance

from fairkeep.fairness.drift.noise import category_threshold, number_threshold, trimmed

SIZES = [(100, 100), (3000, 100), (100, 3000), (2000, 2000)]
DRAWS = {
    "tiny": lambda rng, n: rng.normal(2e-4, 1e-5, n),
    "rounded constant": lambda rng, n: np.sort(0.3 + 1e-16 * rng.integers(3, size=n)),
    "even": lambda rng, n: rng.random(n),
    "heavy tail": lambda rng, n: rng.pareto(1.2, n),
    "rare flag": lambda rng, n: (rng.random(n) < 0.003) * 1.0,
}


@pytest.mark.parametrize("kind", DRAWS)
def test_unchanged_numbers_seldom_pass_the_threshold(kind):
    rng, passed = np.random.default_rng(0), 0
    for n, m in SIZES * 150:
        then, now = np.split(trimmed(DRAWS[kind](rng, n + m))[0], [n])
        distance = wasserstein_distance(then, now) / max(then.std(), 0.001)
        passed += distance >= number_threshold(then, now, (n, m), 0.05)
    assert passed <= 3


@pytest.mark.parametrize("share", [0.002, 0.05, 0.5])
def test_an_unchanged_flag_seldom_passes_the_threshold(share):
    rng, passed = np.random.default_rng(0), 0
    for n, m in SIZES * 100:
        then, now = (rng.multinomial(size, [share, 1 - share]) for size in (n, m))
        passed += jensenshannon(then, now) >= category_threshold(then + now, n, 0.05)
    assert passed <= 2
