"""The geometry of the HTML report's charts. Positions are percentages, so text keeps its size on a phone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import NamedTuple, Self

_BINS_EACH_SIDE = 10


@dataclass(frozen=True)
class Axis:
    """A range that ends on round numbers."""

    low: float
    high: float
    step: float

    @classmethod
    def over(cls, values: Iterable[float | None]) -> Self:
        known = [value for value in values if value is not None] or [0]
        span = max(max(known) - min(known), 0.04)
        unit = 10.0 ** floor(log10(span / 5))
        step = next(unit * n for n in (1, 2, 5, 10) if unit * n >= span / 5)
        low, high = floor(min(known) / step - 0.02), ceil(max(known) / step + 0.02)
        # No score or delta lies outside -1..1.
        return cls(max(low * step, -1), min(high * step, 1), step)

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[float]:
        first, last = round(self.low / self.step), round(self.high / self.step)
        return [round(n * self.step, 6) for n in range(first, last + 1)]


class Histogram(NamedTuple):
    """The cases of a cohort by delta.

    Attributes:
        bars: The cases about each delta, by how they moved. The bars are of equal width, with one on zero.
        counts: All the cases, likewise. Those that are `error` or `missing` are in no bar.
    """

    bars: dict[float, Counter[str]]
    counts: Counter[str]

    @classmethod
    def of(cls, moves: Sequence[tuple[str, float | None]]) -> "Histogram":
        """A delta on an edge goes to the bar nearer zero."""
        drawn = [(movement, delta) for movement, delta in moves if delta is not None and movement != "error"]
        widest = max((abs(delta) for _, delta in drawn), default=1)
        width = next((reach for reach in (0.1, 0.2, 0.5) if widest <= reach), 1) / _BINS_EACH_SIDE
        bins = {n: Counter[str]() for n in range(-_BINS_EACH_SIDE, _BINS_EACH_SIDE + 1)}
        for movement, delta in drawn:
            bins[ceil(abs(delta) / width - 0.5 - 1e-9) * (1 if delta > 0 else -1)][movement] += 1
        return cls({round(n * width, 6): bar for n, bar in bins.items()}, Counter(kind for kind, _ in moves))

    def height(self, cases: int) -> float:
        tallest = max(*map(Counter.total, self.bars.values()), self.counts["error"], self.counts["missing"])
        return round(100 * cases / tallest, 1)
