"""Quick tests of paired differences, for checks that need no interval."""

from collections.abc import Iterable, Sequence
from math import exp, lgamma, log, sqrt
from statistics import fmean


def is_apart(moves: Sequence[float], low: float, high: float, standard_errors: float) -> bool:
    """Whether the mean is outside the limits, and further from 0 than moves of random sign would put it."""
    is_outside = bool(moves) and not low <= fmean(moves) <= high
    return is_outside and abs(sum(moves)) > standard_errors * sqrt(sum(move**2 for move in moves))


def sign_test(moves: Iterable[float]) -> float:
    """The two-sided chance of so lopsided a split, if each move is as likely to be up as down."""
    ups = [move > 0 for move in moves if move]
    count, fewer = len(ups), min(sum(ups), len(ups) - sum(ups))
    logs = (lgamma(count + 1) - lgamma(k + 1) - lgamma(count - k + 1) for k in range(fewer + 1))
    return min(1.0, 2 * sum(exp(each - count * log(2)) for each in logs))


def holm(chances: Sequence[float], error: float) -> set[int]:
    """The positions of the tests that are beyond chance. `error` bounds the chance that any is wrongly so."""
    found: set[int] = set()
    for position in sorted(range(len(chances)), key=chances.__getitem__):
        if chances[position] > error / (len(chances) - len(found)):
            break
        found.add(position)
    return found
