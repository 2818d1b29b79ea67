"""What the replays of a search have shown, and how likely that is with and without an effect."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from enum import Enum, auto

Subset = frozenset[int]
Ask = tuple[Subset, int]
"""Some edits, and the number of a case to replay them on."""

# How often an effect shows where its cause is present, with the weight of each guess.
_STRENGTHS = ((0.95, 0.75), (0.6, 0.25))
_MOST_NOISE = 0.4
_WEIGHT_OF_THE_GUESS = 25


class Reading(Enum):
    """`BROKEN` is for edits that do not run without others, and `UNKNOWN` for a replay with no score."""

    SHOWS = auto()
    ABSENT = auto()
    BROKEN = auto()
    UNKNOWN = auto()


Oracle = Callable[[Sequence[Ask]], Awaitable[list[Reading]]]
"""Replays each once more, as a fresh draw."""


def union(subsets: Iterable[Subset]) -> Subset:
    return frozenset[int]().union(*subsets)


class Readings:
    """`noise` is about how often the effect shows with no cause. `most` is the search's limit on replays."""

    def __init__(self, oracle: Oracle, *, noise: float, most: int) -> None:
        self._oracle, self.most, self.spent = oracle, most, 0
        self._counts: defaultdict[Ask, Counter[Reading]] = defaultdict(Counter)
        self.cases: set[int] = set()
        self._by_chance, self._without_cause = noise * _WEIGHT_OF_THE_GUESS, float(_WEIGHT_OF_THE_GUESS)

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.most

    async def read(self, asks: Sequence[Ask]) -> list[Reading]:
        self.cases.update(case for _, case in asks)
        readings = await self._oracle(asks)
        self.spent += len(asks)
        for ask, reading in zip(asks, readings, strict=True):
            self._counts[ask][reading] += 1
        return readings

    def counts(self, subset: Subset, case: int) -> Counter[Reading]:
        return self._counts[subset, case]

    async def runs(self, subset: Subset, case: int) -> bool:
        if not self.counts(subset, case):
            await self.read([(subset, case)])
        return not self.counts(subset, case)[Reading.BROKEN]

    def note_noise(self, counts: Counter[Reading]) -> None:
        """Refine the noise with readings that turned out to have no cause behind them."""
        self._by_chance += counts[Reading.SHOWS]
        self._without_cause += counts[Reading.SHOWS] + counts[Reading.ABSENT]

    def likelihood(self, *, without: tuple[int, int] = (0, 0), within: tuple[int, int] = (0, 0)) -> float:
        """Of the effect showing, and not showing, so many times `without` a cause and `within` its reach."""

        def chance(rate: float, times: tuple[int, int]) -> float:
            return rate ** times[0] * (1 - rate) ** times[1]

        noise = min(self._by_chance / self._without_cause, _MOST_NOISE)
        # The estimate is rough, and some cases are flakier than others.
        lows = 0.8 * chance(noise, without) + 0.2 * chance(min(2 * noise + 0.05, _MOST_NOISE), without)
        return lows * sum(weight * chance(strength, within) for strength, weight in _STRENGTHS)
