from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from whatifd.stats.flips import Draws, flip_chance, shared_level


@pytest.mark.parametrize(("worse", "better"), [(10, 0), (19, 2), (3, 3), (0, 4), (230, 170)])
def test_equal_moves_give_the_sign_test(worse, better):
    totals = np.array([-1.0] * worse + [1.0] * better + [0.0] * 5)
    assert flip_chance(totals) == pytest.approx(binom.cdf(better, worse + better, 0.5), abs=3e-4)


def test_unequal_moves_against_every_choice_of_signs():
    totals = np.array([-2, -1.5, -1, -0.5, 0.3, -0.1, 0.7, -1.2])
    sums = np.array(list(product((-1, 1), repeat=len(totals)))) @ totals
    assert flip_chance(totals) == pytest.approx((sums <= totals.sum() + 1e-9).mean())


def test_draws_from_two_values_are_binomial():
    draws = Draws(np.array([-1.0] + [0.0] * 9))
    assert draws.lowest == 0.1
    assert draws.chance(np.array([-1.0, -1, -1, 0, 0])) == pytest.approx(binom.sf(2, 5, 0.1))


@pytest.mark.parametrize(
    ("least", "shares"), [([], 1), ([1e-9] * 4, 4), ([1e-9, 0.5, 0.5], 1), ([1e-9, 1e-9, 0.004, 0.004], 3)]
)
def test_a_test_that_cannot_reach_the_level_takes_no_share(least, shares):
    assert shared_level(np.array(least), 0.01) == 0.01 / shares
