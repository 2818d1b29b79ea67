"""Whether the control is below its recordings for good, or only by chance."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from whatifd.base.estimate import TOLERANCE
from whatifd.stats.saddlepoint import Floats
from whatifd.verdict.gaps import MOST_RECHECKS
from whatifd.verdict.table import Mask, Table, row_counts

MOST_FALLEN = 0.2
"""The share of a cohort that may stay fallen. On real trials of a noisy agent, 14% does."""

_FEWEST_CHECKED, _SHARE_CHECKED = 40, 0.1
# Of the cases that fell by chance, far fewer than this stay fallen: 38% on those trials.
_STEADY = 0.8
MOST_TRIES = 7
"""How often a fallen case is replayed again. The share is judged after the first two."""


def most_checked(traces: float) -> float:
    """How many fallen traces stand for all. A larger cohort has a narrower interval, and so needs more."""
    return min(traces, max(_FEWEST_CHECKED, _SHARE_CHECKED * traces))


class Fallen:
    """The cases whose control scored over `drop` below the recording."""

    def __init__(self, table: Table, drop: float) -> None:
        self._table = table
        self._limit = table.recorded - drop - TOLERANCE
        first = table.control[:, 0]
        first = np.where(np.isfinite(first), first, table.control_means)
        fell = first < self._limit
        most = most_checked(table.weights.sum()) + TOLERANCE
        self._checked = (np.cumsum(fell * table.weights) <= most) & ~np.isnan(first - self._limit)
        self._fell, self._unchecked = fell & self._checked, fell & ~self._checked

    @cached_property
    def share(self) -> float:
        """The share of the checked cases that stayed fallen at their first rechecks."""
        return self._table.mean(self._stayed_for(MOST_RECHECKS).astype(float), self._checked) or 0.0

    @property
    def too_many(self) -> bool:
        return self.share > MOST_FALLEN + TOLERANCE

    def rechecks(self, tries: int) -> Mask:
        """The cases that may yet recover within that many."""
        return np.asarray(self._stayed_for(tries) & (row_counts(self._later) < tries))

    @cached_property
    def mended(self) -> Table | None:
        """The table with the control at its recordings where it stays fallen by more than noise explains.

        Harm in those cases could not show, and a gain there must not pay for harm elsewhere.
        """
        table, stayed = self._table, self._stayed_for(MOST_TRIES)
        broken = self._weight(stayed) - self._explained
        if broken <= TOLERANCE:
            return None
        shares = stayed * broken / self._weight(stayed) + self._unchecked * broken / self._weight(self._fell)
        rise = np.where(shares > 0, shares * (table.recorded - table.control_means), 0)
        return replace(table, control=table.control + np.maximum(rise, 0)[:, None])

    def is_broken(self, level: float) -> bool:
        """Too many stayed fallen: beyond chance, or else more steadily than noise could explain."""
        if not self.too_many or self.rechecks(MOST_RECHECKS).any():
            return False
        table, stayed = self._table, self._stayed_for(MOST_RECHECKS).astype(float)
        steadiness = table.sample(stayed, self._fell, low=0)
        return steadiness.mean >= _STEADY or table.sample(stayed, self._checked, low=0).above(
            MOST_FALLEN, level
        )

    @property
    def _explained(self) -> float:
        """How much noise leaves fallen: one case for each that recovers in the second half of its replays.

        A hard case seldom has a good recording, so doubling the replays at least halves the fallen share.
        """
        return self._weight(self._stayed_for(MOST_TRIES // 2) & ~self._stayed_for(MOST_TRIES))

    @cached_property
    def _later(self) -> Floats:
        """Each case's further replays, in the order that they were made."""
        table = self._table
        later = np.hstack([table.control[:, 1:], table.control_again])
        return np.take_along_axis(later, np.argsort(np.isnan(later), axis=1, kind="stable"), axis=1)

    def _stayed_for(self, tries: int) -> Mask:
        later = self._later[:, :tries]
        recovered = np.isfinite(later) & (later >= self._limit[:, None])
        return np.asarray(self._fell & ~recovered.any(axis=1))

    def _weight(self, cases: Mask) -> float:
        return float(self._table.weights[cases].sum())
