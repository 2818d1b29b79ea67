import numpy as np
import pytest
from scipy import stats

from whatifd.stats import bounds, units_needed


@pytest.mark.parametrize("level", [0.2, 0.05, 0.008, 0.0001])
@pytest.mark.parametrize(("ones", "n"), [(0, 10), (1, 10), (5, 10), (3, 40), (40, 40), (7, 5000)])
def test_binary_values_give_the_clopper_pearson_interval(ones, n, level):
    exact = stats.binomtest(ones, n).proportion_ci(1 - 2 * level)
    found = bounds([1] * ones + [0] * (n - ones), level=level, low=0)
    assert (found.ci_lower, found.ci_upper) == pytest.approx((exact.low, exact.high), abs=0.002)


@pytest.mark.parametrize("n", [5, 30, 150])
def test_clustered_bounds_match_a_sampled_bootstrap(n):
    rng = np.random.default_rng(n)
    sizes = rng.choice([1, 2, 9], n)
    clusters = np.repeat(np.arange(n), sizes)
    values = np.clip(rng.normal(0, 0.3, n)[clusters] + rng.normal(0, 0.1, len(clusters)), -1, 1)
    weights = rng.exponential(size=(50_000, n + 1)) * [*sizes, sizes[clusters].mean()]
    means = np.bincount(clusters, values) / sizes
    lower, upper = (weights @ [*means, end] / weights.sum(axis=1) for end in (-1, 1))

    found = bounds(values, clusters.tolist())

    assert found.mean == pytest.approx(values.mean())
    expected = np.quantile(lower, 0.05), np.quantile(upper, 0.95)
    assert (found.ci_lower, found.ci_upper) == pytest.approx(expected, abs=0.015 / n**0.5)


def test_a_large_sample_gives_the_normal_interval():
    values = np.random.default_rng(0).uniform(-1, 1, 100_000)
    expected = stats.norm.interval(0.9, values.mean(), stats.sem(values))
    found = bounds(values)
    assert (found.ci_lower, found.ci_upper) == pytest.approx(expected, abs=3e-5)


def test_copies_within_a_cluster_add_no_evidence():
    values = [0.1, -0.3, 0.0, 0.2, 0.5]
    once, copied = bounds(values), bounds(values * 20, list(range(5)) * 20)
    assert (copied.ci_lower, copied.ci_upper) == pytest.approx((once.ci_lower, once.ci_upper))


@pytest.mark.parametrize("value", [-1, -1 + 1e-10, 0, 1e-300, 1])
@pytest.mark.parametrize("n", [1, 2, 100_000])
@pytest.mark.parametrize("level", [0.5, 0.05, 1e-7])
def test_tied_values_keep_a_width_inside_the_range(value, n, level):
    found = bounds(np.full(n, value), level=level)
    assert -1 <= found.ci_lower <= round(value, 9) <= found.ci_upper <= 1
    assert found.ci_upper - found.ci_lower == pytest.approx(2 * (1 - level ** (1 / n)), rel=0.03)


@pytest.mark.parametrize(("drop", "level", "units"), [(0.15, 0.05, 19), (0.15, 0.016, 26), (1, 0.05, 1)])
def test_units_needed(drop, level, units):
    assert units_needed(drop, level) == units
