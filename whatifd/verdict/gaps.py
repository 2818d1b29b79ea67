"""How missing scores count against a Ship."""

from collections import Counter
from dataclasses import replace
from functools import cached_property

import numpy as np

from whatifd.stats.saddlepoint import Floats
from whatifd.verdict.outcome import Causes
from whatifd.verdict.table import Mask, Table, row_counts, row_means

MOST_RECHECKS = 2
"""Of one arm of one case."""


class Gaps:
    """A table's missing scores. `can_recheck` says whether the run can replay a case again."""

    def __init__(self, table: Table, *, can_recheck: bool) -> None:
        self._table, self._can_recheck = table, can_recheck
        self._control_is_unscored = np.isnan(table.control_means)
        self._candidate_is_unscored = np.isnan(table.candidate_means)
        self._lost, self._same_output = np.zeros((2, len(table.weights)), dtype=bool)
        for row, causes in table.causes.items():
            self._lost[row], self._same_output[row] = (
                causes.lost and not causes.same_output,
                causes.same_output,
            )

    @property
    def any_lost(self) -> bool:
        return bool(self._lost.any())

    @cached_property
    def against_the_change(self) -> Table:
        """The candidate's gaps score the worst, unless the control has as many from the same cause."""
        table = self._table
        candidate = np.where(np.isinf(table.candidate) & ~self._offset, table.worst[:, None], table.candidate)
        candidate = _with_first(candidate, self._offset_cases, row_means(table.candidate_again))
        return replace(table, control=self._control, candidate=candidate)

    @cached_property
    def blind(self) -> Mask:
        """The cases whose gaps are offset, but where no replay of the candidate was ever scored."""
        unseen = np.isnan(self.against_the_change.candidate_means) & ~self._same_output
        # Without a recheck, a gap in one arm alone that the other has elsewhere is taken to be chance.
        return unseen if self._can_recheck else unseen & self._control_is_unscored

    @cached_property
    def blind_at_worst(self) -> Table:
        table = self.against_the_change
        return replace(table, candidate=_with_first(table.candidate, self.blind, table.worst))

    @property
    def rechecks(self) -> tuple[Mask, Mask]:
        """The cases whose control, and whose candidate, one more replay might give a score."""
        table = self._table
        control = self._control_is_unscored & (self._offset_cases | ~self._candidate_is_unscored)
        wanted = ~(self._lost | self._same_output)
        return (
            wanted & control & _has_tries_left(table.control_again),
            wanted & self._offset_cases & _has_tries_left(table.candidate_again),
        )

    @cached_property
    def _control(self) -> Floats:
        """A control with no score takes that of its recheck, its recording or the other controls."""
        table = self._table
        stand_in = np.where(self._lost, 1.0, row_means(table.control_again))
        stand_in = np.where(np.isnan(stand_in), table.recorded, stand_in)
        stand_in = np.where(np.isnan(stand_in), table.mean(table.control_means) or 0.0, stand_in)
        return _with_first(table.control, self._control_is_unscored, stand_in)

    @cached_property
    def _offset_cases(self) -> Mask:
        """The cases whose candidate has only gaps, all of them offset."""
        return np.asarray(
            self._candidate_is_unscored & (self._offset == np.isinf(self._table.candidate)).all(axis=1)
        )

    @cached_property
    def _offset(self) -> Mask:
        """The candidate's gaps for which the control has one of the same cause, in the same case first."""
        table, spare = self._table, Counter[str]()
        for _, _, cause, weight in self._listed(table.control, "control"):
            spare[cause] += weight
        in_both = np.asarray(np.isinf(table.control).any(axis=1))
        offset = np.isinf(table.candidate) & self._same_output[:, None]
        gaps = sorted(self._listed(table.candidate, "candidate"), key=lambda gap: not in_both[gap[0]])
        for row, repeat, cause, weight in gaps:
            if spare[cause] >= weight:
                spare[cause] -= weight
                offset[row, repeat] = True
        return offset

    def _listed(self, scores: Floats, arm: str) -> list[tuple[int, int, str, int]]:
        """Each gap that may offset another: its row, repeat, cause, and weight in millionths."""
        table = self._table
        gaps = np.isinf(scores) & ~(self._lost | self._same_output)[:, None]
        weights = (table.weights / row_counts(scores) * 1e6).round().astype(int)
        return [
            (
                row,
                repeat,
                f"{scores[row, repeat]} {getattr(table.causes.get(row, Causes()), arm)}",
                weights[row],
            )
            for row, repeat in np.argwhere(gaps).tolist()
        ]


def _with_first(scores: Floats, cases: Mask, values: Floats) -> Floats:
    """`scores`, with those cases' first repeat replaced where a value is known."""
    filled = scores.copy()
    filled[:, 0] = np.where(cases & ~np.isnan(values), values, scores[:, 0])
    return filled


def _has_tries_left(again: Floats) -> Mask:
    return np.asarray(np.isnan(row_means(again)) & (row_counts(again) < MOST_RECHECKS))
