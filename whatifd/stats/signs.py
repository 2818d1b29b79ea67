"""A quick test of paired differences, for checks that need no interval."""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean


def is_apart(moves: Sequence[float], low: float, high: float, standard_errors: float) -> bool:
    """Whether the mean is outside the limits, and further from 0 than moves of random sign would put it."""
    is_outside = bool(moves) and not low <= fmean(moves) <= high
    return is_outside and abs(sum(moves)) > standard_errors * sqrt(sum(move**2 for move in moves))
