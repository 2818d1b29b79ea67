from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

from whatifd.stats import Sample, look_level, look_sizes


def test_look_sizes():
    assert look_sizes(30, None) == look_sizes(30, 30) == (30,)
    assert look_sizes(30, 31) == (30, 31)
    assert look_sizes(20, 110) == (20, 30, 40, 50, 60, 72, 87, 110)


def test_equal_steps_give_pococks_published_levels():
    assert 2 * look_level((1, 2), 0.025) == pytest.approx(0.0294, abs=1e-4)
    assert 2 * look_level((1, 2, 3, 4, 5), 0.025) == pytest.approx(0.0158, abs=1e-4)


@pytest.mark.parametrize("sizes", [look_sizes(20, 320), look_sizes(5, 100_000), (5000, 5001)])
def test_a_random_walk_crosses_no_more_often_than_the_budget(sizes):
    steps = np.random.default_rng(0).normal(size=(100_000, len(sizes))) * np.diff([0, *sizes]) ** 0.5
    scores = steps.cumsum(axis=1) / np.sqrt(sizes)
    assert 0.043 < (scores.max(axis=1) > stats.norm.isf(look_level(sizes, 0.05))).mean() < 0.052


def exact_error(sizes, usual, true_mean):
    """The chance that some look's lower bound is above the true mean, where each value is -1 or `usual`."""
    level, chance, alive = look_level(sizes, 0.05), (usual - true_mean) / (usual + 1), np.ones(1)
    for before, n in pairwise((0, *sizes)):
        alive = np.convolve(alive, stats.binom.pmf(np.arange(n - before + 1), n - before, chance))
        for worst in range(n):
            values = np.where(np.arange(n) < worst, -1.0, usual)
            if alive[worst] and not Sample.of(values, np.arange(n)).above(true_mean, level):
                break
            alive[worst] = 0
    return 1 - alive.sum()


@pytest.mark.parametrize("limits", [(20, 320), (10, 80), (40, 60)])
@pytest.mark.parametrize("true_mean", [-0.15, 0])
def test_two_valued_deltas_keep_the_budget_exactly(limits, true_mean):
    errors = [exact_error(look_sizes(*limits), usual, true_mean) for usual in np.linspace(0.05, 1, 8)]
    assert 0.03 < max(errors) <= 0.05
