"""Bisection that survives noise: it keeps a belief about where the effect starts, and asks at its median.

After Horstein's scheme, as in Waeber, Frazier and Henderson, "Bisection search with noisy responses" (2013).
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from whatifd.explain.search.order import Order
from whatifd.explain.search.readings import Reading, Readings, Subset

_SURE, _BEST_GUESS = 0.95, 0.4
_NEAR_THE_MEDIAN = 0.2


@dataclass(frozen=True)
class Start:
    """`count` is how many units the effect needs: 0 for none, and one too many if it never shows.

    With `is_broken`, that many do not run.
    """

    count: int
    is_broken: bool = False


async def find_start(
    readings: Readings,
    order: Order,
    case: int,
    *,
    units: Sequence[Subset],
    prior: Sequence[float],
    base: Subset = frozenset(),
) -> Start | None:
    """Adds `units` to `base` one by one. `prior` has a weight for each `count`. `None` is no clear start.

    A `base` may need edits that come later, so there a subset that does not run only lacks the effect.
    """
    subsets = list(accumulate(units, frozenset.union, initial=base))
    kinships = [0, *(order.kinship(one, other) for one, other in pairwise(units)), 0]
    limit = readings.spent + 14 + 6 * len(subsets).bit_length()
    while True:
        belief = _belief(readings, [readings.counts(subset, case) for subset in subsets], prior)
        is_last = readings.is_spent or readings.spent >= limit
        if max(belief) >= (_BEST_GUESS if is_last else _SURE):
            return Start(belief.index(max(belief)))
        if is_last:
            return None
        offsets = [abs(share - 0.5) for share in accumulate(belief[:-1])]
        near = [n for n, offset in enumerate(offsets) if offset <= _NEAR_THE_MEDIAN]
        # Between commits before between files, and between files before within one.
        count = min(near, key=lambda n: (kinships[n], offsets[n]), default=offsets.index(min(offsets)))
        if Reading.BROKEN in await readings.read([(subsets[count], case)]) and not base:
            return Start(count, is_broken=True)


def _belief(readings: Readings, counts: Sequence[Counter[Reading]], prior: Sequence[float]) -> list[float]:
    shows = list(accumulate((each[Reading.SHOWS] for each in counts), initial=0))
    lacks = list(accumulate((each[Reading.ABSENT] + 2 * each[Reading.BROKEN] for each in counts), initial=0))
    weights = [
        weight * readings.likelihood(without=(yes, no), within=(shows[-1] - yes, lacks[-1] - no))
        for weight, yes, no in zip(prior, shows, lacks, strict=True)
    ]
    total = sum(weights)
    return [weight / total for weight in weights]
