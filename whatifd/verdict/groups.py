"""The groups of a cohort's cases, and how far each fell."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from whatifd.base.estimate import TOLERANCE
from whatifd.stats.flips import Draws, flip_chance, shared_level
from whatifd.stats.intervals import Integers
from whatifd.stats.saddlepoint import Floats
from whatifd.verdict.outcome import CaseKey, Outcome
from whatifd.verdict.table import Mask


def groups_of(
    outcomes: Sequence[Outcome], reached: Mapping[str, Collection[CaseKey]]
) -> dict[str, list[int]]:
    """The rows of each slice that is only a part of the cohort, and of what each key of `change` reached."""
    rows = defaultdict(list)
    for row, outcome in enumerate(outcomes):
        for name in outcome.slices:
            rows[name].append(row)
    groups = {name: each for name, each in rows.items() if len(each) < len(outcomes)}
    for name, cases in reached.items():
        groups[name] = [row for row, outcome in enumerate(outcomes) if outcome.key in cases]
    return {name: groups[name] for name in sorted(groups) if groups[name]}


class Falls:
    """One set of deltas, summed by group and cluster. A delta that is NaN is left out.

    Attributes:
        drops: How far each group's mean fell.
        clusters: How many clusters each group has.
    """

    def __init__(
        self, groups: Sequence[list[int]], deltas: Floats, clusters: Integers, weights: Floats
    ) -> None:
        rows, owners = np.concatenate(groups), np.repeat(np.arange(len(groups)), list(map(len, groups)))
        known = ~np.isnan(deltas[rows])
        rows, owners = rows[known], owners[known]
        units, unit = np.unique(owners * len(deltas) + clusters[rows], return_inverse=True)
        self._deltas, self._owners, self._count = deltas, units // len(deltas), len(groups)
        self._totals = np.bincount(unit, deltas[rows] * weights[rows]).round(9).astype(float)
        self._sizes = np.bincount(unit, weights[rows]).astype(float)
        self._starts = np.searchsorted(self._owners, np.arange(len(groups) + 1))
        self._group_sizes = np.maximum(self._by_group(self._sizes), TOLERANCE)
        self.clusters = np.diff(self._starts)
        self.drops = -self._by_group(self._totals) / self._group_sizes

    def past(self, limit: float) -> Mask:
        return np.asarray(self.drops > limit + TOLERANCE)

    def beyond_chance(self, limit: float, error: float, among: Mask | bool = True) -> Mask:
        """The groups past `limit` that chance cannot explain, if the arms are alike.

        `among` narrows the groups that share `error`. It must not depend on which arm is which.
        """
        could_fall = among & (self._by_group(np.abs(self._totals)) / self._group_sizes > limit + TOLERANCE)
        least = 0.5 ** self._by_group(self._totals != 0)
        level = shared_level(least[could_fall], error)
        found = could_fall & self.past(limit) & (least <= level)
        for group in np.flatnonzero(found).tolist():
            found[group] = flip_chance(self._totals[self._units(group)]) <= level
        return found

    def standing_out(self, limit: float, error: float) -> Mask:
        """The groups past `limit` that fell further than as many random cases of the cohort would.

        That shows on fewer clusters, but also where a group is only noisier than the rest.
        """
        found = self.past(limit) & (self._by_group(self._totals < 0) > 1)
        if found.any():
            draws = Draws(self._deltas[~np.isnan(self._deltas)])
            level = shared_level(draws.lowest ** self.clusters[self.clusters > 1], error)
            for group in np.flatnonzero(found).tolist():
                units = self._units(group)
                found[group] = draws.chance(self._totals[units] / self._sizes[units]) <= level
        return found

    def _units(self, group: int) -> slice:
        return slice(self._starts[group], self._starts[group + 1])

    def _by_group(self, values: Floats | Mask) -> Floats:
        return np.bincount(self._owners, values, minlength=self._count).astype(float)
