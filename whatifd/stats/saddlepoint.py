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
        return root - float(weighted @ terms**2) / (3 * variance**1.5)
    if abs(root) > 7:  # Beyond any level in use, and near the end of floating point.
        return root
    curvature = math.sqrt(float(shapes @ (tilt / (1 - tilt)) ** 2))
    tail = NORMAL.cdf(-abs(root)) + NORMAL.pdf(root) * (1 / curvature - 1 / abs(root))
    return -math.copysign(1, root) * NORMAL.inv_cdf(min(max(tail, 1e-300), 1 - 1e-15))
