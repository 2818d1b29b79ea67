"""The chance that a weighted sum of Gamma variables is positive."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from whatifd.stats.roots import find_root

Floats = NDArray[np.float64]
NORMAL = NormalDist()


def positive_score(terms: Floats, shapes: Floats) -> float:
    """P(sum of `terms[i] * Gamma(shapes[i])` > 0), as a standard normal quantile.

    Lugannani and Rice's saddlepoint formula, with the cumulant function
    K(s) = -sum(shape * log(1 - s * term)).
    """
    least, most = float(terms.min()), float(terms.max())
    if most <= 0 or least >= 0:
        return math.inf if most > 0 else -math.inf
    weighted = shapes * terms
    variance = float(weighted @ terms)

    def slope(point: float) -> float:
        # Multiplying K' by its two poles leaves the root in place and the curve almost straight.
        return float(weighted @ (1 / (1 - point * terms))) * (1 - point * least) * (1 - point * most)

    start = slope(0)
    guess = -start / (variance - start * (least + most)) if variance != start * (least + most) else 0.0
    saddle = find_root(slope, 1 / least, 1 / most, guesses=(0, guess), within=1e-9 * math.sqrt(variance))
    tilt = saddle * terms
    root = -math.copysign(math.sqrt(max(2 * float(shapes @ np.log1p(-tilt)), 0)), saddle)
    if abs(root) < 1e-3:  # The formula is 0/0 at the centre, and this is its limit.
        return root - float(weighted @ terms**2 / (3 * variance**1.5))
    if abs(root) > 7:  # Beyond any level in use, and near the end of floating point.
        return root
    tail = _tail(abs(root), tilt / (1 - tilt), shapes)
    return -math.copysign(1, root) * NORMAL.inv_cdf(min(max(tail, 1e-300), 1 - 1e-15))


def _tail(root: float, tilted: Floats, shapes: Floats) -> float:
    """The smaller tail, given the terms at the saddlepoint times the saddlepoint."""
    squares = tilted * tilted
    variance = float(shapes @ squares)
    scale = math.sqrt(variance)
    correction = 1 / scale - 1 / root
    if root > 0.1:  # Daniels' second-order term, which cancels badly near the centre.
        skew = 2 * float(shapes @ (squares * tilted)) / scale**3
        kurtosis = 6 * float(shapes @ (squares * squares)) / variance**2
        correction += (kurtosis / 8 - 5 * skew**2 / 24) / scale - skew / (2 * variance) - scale**-3 + root**-3
    return NORMAL.cdf(-root) + NORMAL.pdf(root) * correction
