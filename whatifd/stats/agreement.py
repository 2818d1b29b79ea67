"""How far two raters agree, or one agrees with itself. Each bound is wrong at most `level` of the time."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from whatifd.base.estimate import Estimate
from whatifd.stats.saddlepoint import NORMAL, Floats

_DRAWS = 20_000


def share(hits: Sequence[bool], level: float) -> Estimate | None:
    """The share that is true, with Clopper and Pearson's exact bounds. `None` for no values."""
    count, true = len(hits), sum(hits)
    if not count:
        return None
    lower = special.betaincinv(true, count - true + 1, level) if true else 0
    upper = special.betaincinv(true + 1, count - true, 1 - level) if true < count else 1
    return Estimate(mean=true / count, ci_lower=lower, ci_upper=upper, count=count)


def kappa(first: Sequence[int], second: Sequence[int], level: float) -> Estimate | None:
    """Cohen's kappa of two lists of categories. `None` where `first` has only one.

    The bounds are Bayesian, with half a count in each cell, so that full agreement keeps a width.
    """
    if len(set(first)) < 2:
        return None
    categories = np.unique([*first, *second])
    table = np.zeros((len(categories), len(categories)))
    np.add.at(table, (np.searchsorted(categories, first), np.searchsorted(categories, second)), 1)
    prior = 0.5 * table.any(axis=1, keepdims=True)
    draws = _kappa(np.random.default_rng(0).standard_gamma(table + prior, (_DRAWS, *table.shape)))
    value, (lower, upper) = float(_kappa(table)), np.quantile(draws, [level, 1 - level])
    return Estimate(mean=value, ci_lower=min(lower, value), ci_upper=max(upper, value), count=len(first))


def _kappa(tables: Floats) -> Floats:
    shares = tables / tables.sum(axis=(-2, -1), keepdims=True)
    chance = (shares.sum(axis=-1) * shares.sum(axis=-2)).sum(axis=-1)
    values: Floats = (np.trace(shares, axis1=-2, axis2=-1) - chance) / (1 - chance)
    return values


def spearman(first: Sequence[float], second: Sequence[float], level: float) -> Estimate | None:
    """The rank correlation, with bounds from Fisher's z. `None` for a constant list, or under 4 values."""
    count = len(first)
    if count < 4 or len(set(first)) < 2 or len(set(second)) < 2:
        return None
    from scipy.stats import spearmanr

    value = float(spearmanr(first, second).statistic)
    centre = math.atanh(value * (1 - 1 / count**2))  # Shrunk a little, so that 1 keeps a width.
    reach = -NORMAL.inv_cdf(level) * math.sqrt((1 + value**2 / 2) / (count - 3))
    lower, upper = math.tanh(centre - reach), math.tanh(centre + reach)
    return Estimate(mean=value, ci_lower=min(lower, value), ci_upper=max(upper, value), count=count)


def icc(scores: Floats, level: float) -> Estimate | None:
    """The one-way intraclass correlation of a row of repeats for each item, with bounds from F.

    `None` for a single item, or where all the scores are the same.
    """
    count, repeats = scores.shape
    if count < 2 or np.ptp(scores) == 0:
        return None
    between = repeats * scores.mean(axis=1).var(ddof=1)
    within = scores.var(axis=1, ddof=1).mean()

    def at(ratio: float) -> float:
        return float((between - ratio * within) / (between + (repeats - 1) * ratio * within))

    high, low = special.fdtri(count - 1, count * (repeats - 1), np.array([1 - level, level]))
    return Estimate(mean=at(1), ci_lower=at(high), ci_upper=at(low), count=count)
