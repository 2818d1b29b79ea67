"""Exact tests of whether a small group fell by chance, and the level that many such tests share."""

import math

import numpy as np

from whatifd.stats.intervals import Integers
from whatifd.stats.saddlepoint import NORMAL, Floats

# Values are rounded to this many steps, so that their sums have a short table of chances.
_STEPS = 20
_MOST_EXACT = 300


def flip_chance(totals: Floats) -> float:
    """The chance of a sum this low if each total were as likely to have the other sign (Fisher, 1935)."""
    moved = totals[totals != 0]
    if not len(moved):
        return 1.0
    if len(moved) > _MOST_EXACT:
        return NORMAL.cdf(float(moved.sum()) / math.sqrt(moved @ moved))
    steps = np.ceil(np.abs(moved) / np.abs(moved).max() * _STEPS - 1e-9).astype(int)
    gained = int(steps[moved > 0].sum())
    chances = np.zeros(gained + 1)
    chances[0] = 1
    for step in steps.tolist():
        chances[step:] += chances[:-step].copy()
        chances /= 2
    return float(chances.sum())


class Draws:
    """Random draws from a pool of values in -1..1. `lowest` is the chance that one draw is the lowest."""

    def __init__(self, pool: Floats) -> None:
        self._chances = np.bincount(_on_grid(pool), minlength=2 * _STEPS + 1) / len(pool)
        self.lowest = float(self._chances[self._chances > 0][0])

    def chance(self, values: Floats) -> float:
        """The chance that as many draws have a sum as low as that of `values`."""
        size = 2 * _STEPS * len(values) + 1
        sums = np.fft.irfft(np.fft.rfft(self._chances, size) ** len(values), size)
        return float(sums[: _on_grid(values).sum() + 1].sum())


def _on_grid(values: Floats) -> Integers:
    return np.rint((values + 1) * _STEPS).astype(np.intp)


def shared_level(least_chances: Floats, error: float) -> float:
    """The level for each of many tests at which any is wrong at most `error` of the time.

    A test whose least possible chance is above the level cannot be wrong, and takes no share (Tarone, 1990).
    """
    ordered = np.sort(least_chances)
    shares = np.arange(1, len(ordered))
    enough = shares[ordered[1:] > error / shares]
    return error / int(enough[0] if len(enough) else max(1, len(ordered)))
