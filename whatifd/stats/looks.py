"""When a sequential run looks at its results, and how the looks share one error budget."""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np

from whatifd.stats.roots import find_root
from whatifd.stats.saddlepoint import NORMAL

# Wider steps overshoot the point where a run is settled. Narrower ones save no more traces.
_GROWTH = 0.2
_LEAST_STEP = 10
_NODES = 161


def look_sizes(limit: int, max_limit: int | None) -> tuple[int, ...]:
    """The number of traces at each look: `limit`, growing by a fifth, or by ten, up to `max_limit`."""
    sizes = [limit]
    while max_limit is not None and sizes[-1] < max_limit:
        step = max(_LEAST_STEP, math.ceil(sizes[-1] * _GROWTH))
        sizes.append(sizes[-1] + step if sizes[-1] + 1.5 * step <= max_limit else max_limit)
    return tuple(sizes)


@lru_cache(maxsize=64)
def look_level(sizes: tuple[int, ...], error: float) -> float:
    """The level for each look at which the chance of a wrong bound at any of them is `error` (Pocock)."""
    if len(sizes) < 2:
        return error
    return find_root(
        lambda level: _crossing_chance(sizes, level) - error,
        error / len(sizes),
        error,
        guesses=(error / len(sizes) ** 0.5, error / len(sizes) ** 0.6),
        within=error * 1e-4,
    )


def _crossing_chance(sizes: tuple[int, ...], level: float) -> float:
    """Carry the density of the normal score, over the runs that have not yet crossed, from look to look."""
    limit = -NORMAL.inv_cdf(level)
    scores, step = np.linspace(-6, limit, _NODES, retstep=True)
    simpson = np.r_[1, np.tile([4, 2], _NODES // 2)[:-1], 1] * step / 3
    mass = simpson * np.exp(-(scores**2) / 2) / math.sqrt(math.tau)
    for before, after in pairwise(sizes):
        # Looks too close for the grid are taken as further apart, which can only overstate the chance.
        kept = min(math.sqrt(before / after), 0.99)
        fresh = math.sqrt(1 - kept**2)
        kernel = np.exp(-(((scores[:, None] - kept * scores) / fresh) ** 2) / 2)
        mass = simpson * (kernel * mass).sum(axis=1) / (fresh * math.sqrt(math.tau))
    return 1 - float(mass.sum())
