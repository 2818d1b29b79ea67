"""Root finding. Importing scipy.optimize for it would take longer than a small run."""

from collections.abc import Callable


def find_root(
    rising: Callable[[float], float], low: float, high: float, *, guesses: tuple[float, float], within: float
) -> float:
    """A point of `low..high` where a function that goes from negative to positive is `within` of zero.

    Secant steps from two guesses, halving the bracket whenever a step would leave it.
    """
    point, last = guesses[0], None
    for _ in range(200):
        if not low < point < high:
            point = (low + high) / 2
        value = rising(point)
        if abs(value) <= within or point in (low, high):
            break
        low, high = (point, high) if value < 0 else (low, point)
        if last is None:
            step = guesses[1] - point
        else:
            step = value * (point - last[0]) / (last[1] - value) if value != last[1] else high - low
        last, point = (point, value), point + step
    return point
