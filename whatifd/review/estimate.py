"""Net wins from a few labels, with the judge's verdicts on every pair to narrow the interval.

The estimator is PPI++ (Angelopoulos, Duchi and Zrnic, arXiv:2311.01453): the judge's mean times a factor,
plus the labels' mean residual. Its normal interval is too narrow at 40 labels. So each of the two means
gets the small-sample bounds that verdicts use, and their margins add in quadrature.
"""

from dataclasses import dataclass
from math import hypot

import numpy as np

from whatifd.base.estimate import Estimate
from whatifd.stats.intervals import Integers, Sample
from whatifd.stats.saddlepoint import Floats


@dataclass(frozen=True, kw_only=True)
class Judged:
    """The judge's -1, 0 or 1 for each pair, in a random order, with the pairs' clusters and weights."""

    values: Floats
    clusters: Integers
    weights: Floats

    def net_wins(self, level: float) -> Estimate:
        """The judge's own. Each bound is wrong with the chance `level`."""
        return Sample.of(self.values, self.clusters, self.weights).estimate(level, level)

    def by_labels(self, labels: Floats, level: float) -> tuple[Estimate, Estimate]:
        """The labels' net wins alone, and corrected, which is never the wider.

        `labels` are those of the first pairs, with NaN for one that was skipped.
        """
        alone = self._with_factor(labels, 0, level)
        powered = self._with_factor(labels, self._slope(labels), level)
        return alone, min(alone, powered, key=lambda each: each.ci_upper - each.ci_lower)

    def _slope(self, labels: Floats) -> float:
        """The factor that leaves the least variance. A judge that is no better than chance gets 0."""
        given = np.flatnonzero(~np.isnan(labels))
        judged = self.values[given]
        if len(set(judged)) < 2:
            return 0
        spread = np.cov(judged, labels[given], aweights=self.weights[given])
        return max(0, float(spread[0, 1] / spread[0, 0]))

    def _with_factor(self, labels: Floats, factor: float, level: float) -> Estimate:
        count, judge = len(labels), self.net_wins(level) if factor else None
        judged, clusters, weights = self.values[:count], self.clusters[:count], self.weights[:count]

        def residuals(skipped_as: float) -> Sample:
            values = np.where(np.isnan(labels), skipped_as, labels) - factor * judged
            return Sample.of(values, clusters, weights, low=-1 - factor, high=1 + factor)

        predicted, below, above = (
            (
                factor * judge.mean,
                factor * (judge.mean - judge.ci_lower),
                factor * (judge.ci_upper - judge.mean),
            )
            if judge
            else (0, 0, 0)
        )
        # People skip the hard pairs, not random ones, so each bound takes the worst that those could be.
        worst, best = residuals(-1), residuals(1)
        lower = predicted + worst.mean - hypot(below, worst.mean - worst.lower(level))
        upper = predicted + best.mean + hypot(above, best.upper(level) - best.mean)
        mean, lower, upper = np.clip([predicted + residuals(0).mean, lower, upper], -1, 1).round(9).tolist()
        return Estimate(mean=mean, ci_lower=lower, ci_upper=upper, count=count)
