"""Bounds on the mean of bounded values, which hold for small, tied and clustered samples.

A bound is a quantile of the Bayesian bootstrap with one extra observation at the far end of the range
(Learned-Miller and Thomas, arXiv:1905.06208). It is computed rather than sampled, so it needs no seed.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from whatifd.base.estimate import Estimate
from whatifd.stats.roots import find_root
from whatifd.stats.saddlepoint import NORMAL, Floats, positive_score

Integers = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Sample:
    """Values in `low..high`, held as the distinct (total, size) of their clusters and a count of each.

    Every `level` is the chance that one bound is wrong, such as 0.05.
    """

    totals: Floats
    sizes: Floats
    counts: Floats
    low: float
    high: float
    count: int

    @classmethod
    def of(
        cls,
        values: Floats,
        clusters: Integers,
        weights: Floats | None = None,
        *,
        low: float = -1,
        high: float = 1,
    ) -> Self:
        """Group at least one value by its cluster's number. A cluster's size is the sum of its `weights`."""
        weights = np.ones(len(values)) if weights is None else weights
        # Rounding makes the sums independent of the order in which they were added.
        sizes = np.bincount(clusters, weights).round(12)
        pairs = np.bincount(clusters, values * weights).round(12) + 1j * sizes
        distinct, counts = np.unique(pairs[sizes > 0], return_counts=True)
        return cls(distinct.real.copy(), distinct.imag.copy(), counts.astype(float), low, high, len(values))

    @property
    def mean(self) -> float:
        return round(float(self.counts @ self.totals / (self.counts @ self.sizes)), 12) + 0.0

    def grown(self, factor: float) -> Self:
        """The sample as it would be with `factor` times as many clusters like these."""
        return self if factor == 1 else replace(self, counts=self.counts * factor)

    def above(self, threshold: float, level: float) -> bool:
        """Whether the lower bound is above `threshold`."""
        totals, sizes, counts = self._with_worst_case()
        return positive_score(totals - threshold * sizes, counts) > -NORMAL.inv_cdf(level)

    def below(self, threshold: float, level: float) -> bool:
        """Whether the upper bound is below `threshold`."""
        return self._mirrored().above(-threshold, level)

    def lower(self, level: float) -> float:
        totals, sizes, counts = self._with_worst_case()
        top = float((totals / sizes).max())
        if top <= self.low + 1e-12:
            return self.low
        score, count = -NORMAL.inv_cdf(level), float(counts @ sizes)
        centre = float(counts @ totals) / count
        deviation = math.sqrt(counts @ (totals - centre * sizes) ** 2) / count
        return find_root(
            lambda threshold: score - positive_score(totals - threshold * sizes, counts),
            self.low,
            top,
            guesses=(centre - score * deviation, centre - (score + 0.2) * deviation),
            within=1e-6,
        )

    def upper(self, level: float) -> float:
        return -self._mirrored().lower(level)

    def estimate(self, lower_level: float, upper_level: float) -> Estimate:
        lower, upper = round(self.lower(lower_level), 9), round(self.upper(upper_level), 9)
        return Estimate(mean=self.mean, ci_lower=lower, ci_upper=upper, count=self.count)

    def _mirrored(self) -> "Sample":
        return Sample(-self.totals, self.sizes, self.counts, -self.high, -self.low, self.count)

    def _with_worst_case(self) -> tuple[Floats, Floats, Floats]:
        # The size of the cluster that a random value is in. The plain mean size is too light where
        # harm goes with long sessions, since a small sample often has none of those.
        size = self.counts @ self.sizes**2 / (self.counts @ self.sizes)
        return (
            np.concatenate((self.totals, (self.low * size,))),
            np.concatenate((self.sizes, (size,))),
            np.concatenate((self.counts, (1.0,))),
        )


def numbered(labels: Iterable[Hashable]) -> Integers:
    """A number for each label, from 0, in the order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels], dtype=np.intp)


def bounds(
    values: Sequence[float] | Floats,
    clusters: Iterable[Hashable] | None = None,
    *,
    level: float = 0.05,
    low: float = -1,
    high: float = 1,
) -> Estimate:
    """The mean of one or more values in `low..high`, with bounds that each hold at `1 - level`.

    Values that share a label in `clusters` are resampled together. Tied values keep a positive width.
    """
    numbers = np.arange(len(values)) if clusters is None else numbered(clusters)
    return Sample.of(np.asarray(values, dtype=float), numbers, low=low, high=high).estimate(level, level)


def units_needed(drop: float, level: float) -> int:
    """The fewest deltas, all of them zero, whose lower bound is above `-drop`."""
    tied = Sample.of(np.zeros(1), np.zeros(1, dtype=np.intp))
    units = 1 if drop >= 1 else max(1, int(math.log(level) / math.log1p(-drop)))
    while not tied.grown(units).above(-drop, level):
        units += 1 + units // 10_000
    return units
