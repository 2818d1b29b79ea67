"""Whether each case of a fixed set got worse."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whatifd.base.estimate import TOLERANCE
from whatifd.stats.flips import flip_chance
from whatifd.traces.trace import FAILING_BELOW
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.fallen import MOST_FALLEN
from whatifd.verdict.fixed_set.draws import Draws
from whatifd.verdict.fixed_set.schedule import CASE_SIZES, FEWEST_SCORES
from whatifd.verdict.table import Mask, Table, row_means

_STANDARD_ERRORS = 2.5


@dataclass(frozen=True, eq=False)
class Cases:
    """`level` is the chance that one look at one case may wrongly find harm."""

    draws: Draws
    policy: DecisionPolicy
    level: float
    must_pass: Mask
    accepts_gap: bool

    @cached_property
    def falling(self) -> Mask:
        """The cases that scored lower with the change, and are not yet cleared."""
        return ~self._clears(self.draws.known) & (self.draws.known.deltas < -TOLERANCE)

    @cached_property
    def harmed(self) -> Mask:
        """The cases whose mean fell past the limit, and beyond chance."""
        known, harmed = self.draws.known, np.zeros_like(self.falling)
        for row in np.flatnonzero(self.falling & (known.deltas < -self._limit)):
            deltas = known.candidate[row] - known.control[row]
            if not self.draws.method.is_replayed:
                # Its few scores show little of its noise, so most replays must fall past the limit.
                deltas = np.sign(known.candidate[row] - known.control_means[row] + self._limit)
            harmed[row] = flip_chance(deltas[~np.isnan(deltas)].round(9)) <= self.level
        return harmed

    @cached_property
    def unsettled(self) -> Mask:
        """The cases not yet cleared. A control that is never scored has a stand-in in another view."""
        return np.asarray(~self._is_close(self.draws.known) & ~np.isnan(self.draws.known.deltas))

    @cached_property
    def doubts(self) -> dict[str, tuple[Mask, int]]:
        """By finding code, the cases that cannot Ship yet, and the repeats at which that is final."""
        draws, (_, enough, *_, most) = self.draws, CASE_SIZES
        scored = np.isfinite(draws.table.candidate).sum(axis=1)
        return {
            "case_not_scored": (scored < FEWEST_SCORES, enough),
            "case_fails_in_both_arms": (self._fails_for_good, enough),
            "case_not_settled": (self.unsettled | (self.failing & (draws.counts < CASE_SIZES[0])), most),
            **{code: (~self._is_close(view), most) for code, view in draws.doubts.items()},
        }

    @cached_property
    def failing(self) -> Mask:
        """The cases that the candidate never passes, or whose mean leaves no room to fall."""
        known = self.draws.known
        best = np.fmax.reduce(known.candidate, axis=1)
        return np.asarray(
            (best < FAILING_BELOW) | (known.candidate_means <= min(self._limit, FAILING_BELOW / 2))
        )

    @cached_property
    def _fails_for_good(self) -> Mask:
        """The cases that should pass and do not. The control may fail them too, which hides the harm."""
        known, recorded = self.draws.known, self.draws.reference
        passes = row_means(np.where(np.isnan(known.candidate), np.nan, known.candidate >= FAILING_BELOW))
        broken = self.must_pass & np.where(self.draws.counts < CASE_SIZES[0], passes < 1, passes <= 0.5)
        if self.accepts_gap:
            return np.asarray(broken)
        broken |= (
            self.failing & (recorded >= FAILING_BELOW) & (known.candidate_means < recorded - self._limit)
        )
        fallen = np.fmax.reduce(known.candidate, axis=1) < recorded - self._limit
        return np.asarray(broken | (fallen & (fallen.mean() > MOST_FALLEN + TOLERANCE)))

    @property
    def _limit(self) -> float:
        return self.policy.critical_mean_drop + TOLERANCE

    def _is_close(self, view: Table) -> Mask:
        """Among many noisy cases, one may stay a little past the limit to the end without being harmed."""
        is_near = view.deltas >= -self.policy.max_slice_drop - TOLERANCE
        return self._clears(view) | (is_near & (self.draws.counts >= CASE_SIZES[-1]))

    def _clears(self, view: Table) -> Mask:
        """In the first few repeats, a control's bad luck excuses nothing.

        Until the last, the noise must also be too small to hide a far larger fall.
        """
        counts, mean = self.draws.counts, view.candidate_means
        control = np.where(counts < CASE_SIZES[1], np.fmax.reduce(view.control, axis=1), view.control_means)
        spread = row_means((view.control - view.control_means[:, None]) ** 2)
        spread += row_means((view.candidate - mean[:, None]) ** 2)
        lowest = view.deltas - _STANDARD_ERRORS * np.sqrt(spread / counts)
        may_hide = (counts < CASE_SIZES[-1]) & (lowest < -self._limit - self.policy.max_slice_drop)
        return np.asarray((mean >= control - self._limit) & ~may_hide)
