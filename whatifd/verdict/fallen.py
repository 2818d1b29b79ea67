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

MOST_TRACES = 40
# Of the cases that fell by chance, far fewer than this stay fallen: 38% on those trials.
_STEADY = 0.8
# Noise explains at most this many cases that stay fallen for each that recovers: with rechecks, and without.
_EXPLAINED = {True: 1, False: 3}
# For each that recovers only at its last try, it explains this times the rate of noise. Noise that is the
# same in every case would need little over 1, but in those trials some cases fail far more than others.
_UNEVENNESS = 16


class Fallen:
    """The cases whose control scored over `drop` below the recording. Up to 40 such traces are checked.

    Where no case can be replayed again, the candidate stands for a second replay.
    """

    def __init__(self, table: Table, drop: float, *, can_recheck: bool) -> None:
        self._table, self._can_recheck = table, can_recheck
        self._limit = table.recorded - drop - TOLERANCE
        first = table.control[:, 0]
        first = np.where(np.isfinite(first), first, table.control_means)
        fell = first < self._limit
        self._checked = (np.cumsum(fell * table.weights) <= MOST_TRACES + TOLERANCE) & ~np.isnan(
            first - self._limit
        )
        self._fell, self._unchecked = fell & self._checked, fell & ~self._checked

    @cached_property
    def share(self) -> float:
        """The share of the checked cases that stayed fallen."""
        return self._table.mean(self._stayed.astype(float), self._checked) or 0.0

    @property
    def too_many(self) -> bool:
        return self.share > MOST_FALLEN + TOLERANCE

    @property
    def rechecks(self) -> Mask:
        """The cases that may yet recover."""
        return np.asarray(self._stayed & (row_counts(self._later) < MOST_RECHECKS) & self._can_recheck)

    @cached_property
    def mended(self) -> Table | None:
        """The table with the control at its recordings where it stays fallen by more than noise explains.

        Harm in those cases could not show, and a gain there must not pay for harm elsewhere.
        """
        table = self._table
        stayed, fell = (float(table.weights[cases].sum()) for cases in (self._stayed, self._fell))
        broken = stayed - self._explained
        if broken <= TOLERANCE:
            return None
        shares = self._stayed * broken / stayed + self._unchecked * broken / fell
        rise = np.where(shares > 0, shares * (table.recorded - table.control_means), 0)
        return replace(table, control=table.control + np.maximum(rise, 0)[:, None])

    def is_broken(self, level: float) -> bool:
        """Too many stayed fallen: beyond chance, or else more steadily than noise could explain."""
        if not self.too_many or self.rechecks.any():
            return False
        table, stayed = self._table, self._stayed.astype(float)
        steadiness = table.sample(stayed, self._fell, low=0)
        if not self._can_recheck:
            return steadiness.above(_STEADY, level)
        return steadiness.mean >= _STEADY or table.sample(stayed, self._checked, low=0).above(
            MOST_FALLEN, level
        )

    @property
    def _explained(self) -> float:
        """How much noise leaves fallen. That is little if falls are rare, or are over at the next replay."""
        weights, later, recovered = self._table.weights, self._later, self._fell & ~self._stayed
        second = later[np.arange(len(later)), np.argmax(~np.isnan(later), axis=1)]
        late = recovered & ~(np.isfinite(second) & (second >= self._limit) & self._can_recheck)
        noise = self._table.mean(recovered.astype(float), self._checked & ~self._stayed) or 0.0
        most = _EXPLAINED[self._can_recheck] * weights[recovered].sum()
        return float(min(most, _UNEVENNESS * noise * weights[late].sum()))

    @cached_property
    def _later(self) -> Floats:
        table = self._table
        if not self._can_recheck:
            return table.candidate_means[:, None]
        return np.hstack([table.control[:, 1 : 1 + MOST_RECHECKS], table.control_again[:, :MOST_RECHECKS]])

    @cached_property
    def _stayed(self) -> Mask:
        recovered = np.isfinite(self._later) & (self._later >= self._limit[:, None])
        return np.asarray(self._fell & ~recovered.any(axis=1))
