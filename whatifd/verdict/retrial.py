"""Settling a doubt over a small group by replaying its cases again in both arms."""

from math import ceil

import numpy as np

from whatifd.base.estimate import TOLERANCE
from whatifd.stats import Sample
from whatifd.stats.flips import flip_chance
from whatifd.stats.saddlepoint import Floats
from whatifd.verdict.outcome import Arm
from whatifd.verdict.table import ERROR, UNKNOWN, Table, row_counts

# The fewest pairs of replays that can rule out a drop of 0.25, and the most that a group is rechecked with.
_FIRST_PAIRS, _MOST_PAIRS = 12, 48


class Retrial:
    """Every pair of replays of some rows of a table, rechecks included. Each pair is a draw of its own."""

    def __init__(self, table: Table, rows: list[int]) -> None:
        self._rows = rows
        self._made: dict[Arm, list[int]] = {
            "control": row_counts(table.control_again[rows]).tolist(),
            "candidate": row_counts(table.candidate_again[rows]).tolist(),
        }
        self._rounds = min(min(counts) for counts in self._made.values())
        self._most_rounds = ceil(_MOST_PAIRS / len(rows))
        repeats = min(table.control.shape[1], table.candidate.shape[1])
        control = np.hstack([table.control[rows, :repeats], table.control_again[rows, : self._rounds]])
        candidate = np.hstack([table.candidate[rows, :repeats], table.candidate_again[rows, : self._rounds]])
        self._weights = np.broadcast_to(table.weights[rows, None], control.shape)
        self._known = _as_zero(candidate, ERROR) - _as_zero(control, ERROR)

        # A control that was never scored takes its recording, so that its failure pays for no bad answer.
        is_unscored = ~np.isfinite(control).any(axis=1, keepdims=True)
        recorded = np.where(np.isfinite(candidate).any(axis=1), table.recorded[rows], np.nan)[:, None]
        deltas = _as_zero(candidate, ERROR, UNKNOWN) - np.where(
            is_unscored, recorded, _as_zero(control, ERROR, UNKNOWN)
        )
        seen = ~np.isnan(deltas)
        self._with_gaps = (
            Sample.of(deltas[seen], np.arange(seen.sum()), self._weights[seen]) if seen.any() else None
        )
        self.drop = -self._with_gaps.mean if self._with_gaps else 0.0

    @property
    def is_complete(self) -> bool:
        return self._rounds >= self._most_rounds

    @property
    def rechecks(self) -> list[tuple[int, Arm]]:
        """Enough to double the replays, with a row once for each that it lacks."""
        wanted = min(self._most_rounds, max(ceil(_FIRST_PAIRS / len(self._rows)) - 1, 2 * self._rounds + 1))
        return [
            (row, arm)
            for arm, counts in self._made.items()
            for row, count in zip(self._rows, counts, strict=True)
            for _ in range(count, wanted)
        ]

    def rules_out(self, drop: float, level: float) -> bool:
        """Where no replay has a score, more would show nothing."""
        return self._with_gaps is None or self._with_gaps.above(-drop, level)

    def shows(self, drop: float, level: float) -> bool:
        """Whether the scores and errors fell by over `drop`, and beyond chance."""
        known = np.isfinite(self._known)
        totals, size = (self._known[known] * self._weights[known]).round(9), self._weights[known].sum()
        return bool(-totals.sum() > (drop + TOLERANCE) * size) and flip_chance(totals) <= level


def _as_zero(scores: Floats, *gaps: float) -> Floats:
    """With those kinds of gap as 0, and the others as NaN."""
    return np.where(np.isin(scores, gaps), 0, np.where(np.isinf(scores), np.nan, scores))
