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


class Bar(NamedTuple):
    centre: float
    cases: int
    height: float


def histogram(deltas: Sequence[float]) -> list[Bar]:
    """Bars of equal width with one centred on zero. A delta on an edge goes to the bar nearer zero."""
    widest = max(map(abs, deltas))
    width = next((reach for reach in (0.1, 0.2, 0.5) if widest <= reach), 1) / _BINS_EACH_SIDE
    bins = Counter(ceil(abs(delta) / width - 0.5 - 1e-9) * (1 if delta > 0 else -1) for delta in deltas)
    tallest = max(bins.values())
    return [
        Bar(round(n * width, 6), bins[n], round(100 * bins[n] / tallest, 1))
        for n in range(-_BINS_EACH_SIDE, _BINS_EACH_SIDE + 1)
    ]
