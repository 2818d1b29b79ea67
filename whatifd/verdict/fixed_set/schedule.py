"""How often a fixed set's cases are replayed."""

from collections.abc import Sequence
from math import ceil

FEWEST_SCORES = 3
CASE_SIZES = (10, 16, 32, 96)
"""The numbers of repeats at which a case that is in doubt is looked at again."""

FIRST_REPEATS = 5
"""A case that fails half of the time passes that many in a row once in 32 runs."""

# Under 30 pairs cannot rule out the default drop, and 480 settle an agent that fails a tenth of the time.
_FEWEST_PAIRS, _MOST_PAIRS = 30, 480


def rounds_for(cases: int, repeats: int) -> tuple[int, ...]:
    """The number of repeats that every case has at each look. `repeats` is the least that the user wants."""
    rounds = [max(FIRST_REPEATS, repeats, ceil(_FEWEST_PAIRS / cases))]
    while rounds[-1] * cases < _MOST_PAIRS:
        rounds.append(2 * rounds[-1])
    return tuple(rounds)


def most_repeats(cases: int, repeats: int) -> int:
    """The most that any one case gets."""
    return max(rounds_for(cases, repeats)[-1], CASE_SIZES[-1])


def after(count: int, sizes: Sequence[int]) -> int | None:
    """The next size, if there is one."""
    return next((size for size in sizes if size > count), None)
