"""One metric's scores in one cohort, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from whatifd.base.estimate import TOLERANCE
from whatifd.stats import Sample
from whatifd.stats.intervals import Integers
from whatifd.stats.saddlepoint import Floats
from whatifd.verdict.outcome import ArmScores, Causes, Missing

Mask = NDArray[np.bool_]
ERROR, UNKNOWN = -np.inf, np.inf


def _matrix(
    rows: Sequence[Sequence[float | Missing]], worst: Floats, *, may_be_empty: bool = False
) -> Floats:
    """One row for each case and a column for each repeat, with NaN past the end of a short row."""
    error, unknown = Missing.ERROR, Missing.UNKNOWN
    flat = [ERROR if s is error else UNKNOWN if s is unknown else s for row in rows for s in row]
    if not flat and may_be_empty:
        return np.full((len(rows), 1), np.nan)
    lengths = np.fromiter(map(len, rows), np.intp, len(rows))[:, None]
    columns = np.arange(lengths.max(initial=1))
    matrix = np.full((len(rows), len(columns)), np.nan)
    matrix[columns < lengths] = flat
    valid = (matrix >= worst[:, None] - TOLERANCE) & (matrix <= 1 + TOLERANCE) | (matrix == ERROR)
    matrix[~valid & (columns < np.maximum(lengths, 0 if may_be_empty else 1))] = UNKNOWN
    return matrix


def row_means(matrix: Floats) -> Floats:
    """Each row's mean over its finite entries, or NaN where it has none."""
    known = np.isfinite(matrix)
    if matrix.shape[1] == 1:
        return np.where(known, matrix, np.nan)[:, 0]
    counts = known.sum(axis=1)
    means: Floats = np.where(known, matrix, 0).sum(axis=1) / np.where(counts, counts, np.nan)
    return means


def row_counts(matrix: Floats) -> Integers:
    """How many replays each row holds, scored or not."""
    counts: Integers = (~np.isnan(matrix)).sum(axis=1)
    return counts


@dataclass(frozen=True, eq=False)
class Table:
    """A row for each case. A score that is missing is `ERROR` or `UNKNOWN`.

    Attributes:
        recorded: NaN where a case has no separate recorded score, and 1 where it was waived.
        worst: The lowest score that a case's candidate can have: 0, or -1 where only a delta is known.
        causes: Why scores are missing, by row.
    """

    recorded: Floats
    control: Floats
    candidate: Floats
    control_again: Floats
    candidate_again: Floats
    worst: Floats
    clusters: Integers
    weights: Floats
    causes: Mapping[int, Causes]

    @classmethod
    def of(
        cls, scores: Sequence[ArmScores], clusters: Integers, weights: Floats, causes: Mapping[int, Causes]
    ) -> Self:
        zero = np.zeros(len(scores))
        worst = zero - [s.delta_only for s in scores]
        recorded = (1.0 if s.is_recording_waived else s.recorded for s in scores)
        return cls(
            recorded=row_means(_matrix([() if score is None else (score,) for score in recorded], zero)),
            control=_matrix([s.control for s in scores], zero),
            candidate=_matrix([s.candidate for s in scores], worst),
            control_again=_matrix([s.control_again for s in scores], zero, may_be_empty=True),
            candidate_again=_matrix([s.candidate_again for s in scores], zero, may_be_empty=True),
            worst=worst,
            clusters=clusters,
            weights=weights,
            causes=causes,
        )

    @cached_property
    def control_means(self) -> Floats:
        return row_means(self.control)

    @cached_property
    def candidate_means(self) -> Floats:
        return row_means(self.candidate)

    @property
    def deltas(self) -> Floats:
        """NaN where an arm has no score."""
        return self.candidate_means - self.control_means

    @cached_property
    def usable(self) -> Mask:
        """The cases whose control is scored, and whose candidate is scored or an error."""
        return np.asarray(np.isfinite(self.control).any(axis=1) & (self.candidate < UNKNOWN).any(axis=1))

    @cached_property
    def has_gaps(self) -> bool:
        return bool(np.isinf(self.control).any() or np.isinf(self.candidate).any())

    @cached_property
    def control_has_errors(self) -> bool:
        return bool((self.control == ERROR).any())

    @cached_property
    def has_errors(self) -> bool:
        return self.control_has_errors or bool((self.candidate == ERROR).any())

    def sample(self, values: Floats, cases: Mask, *, low: float = -1, high: float = 1) -> Sample:
        return Sample.of(values[cases], self.clusters[cases], self.weights[cases], low=low, high=high)

    def mean(self, values: Floats, cases: Mask | bool = True) -> float | None:
        """The weighted mean over those of `cases` whose value is not NaN, if there are any."""
        known = cases & ~np.isnan(values)
        weights = self.weights[known]
        return round(float(values[known] @ weights / weights.sum()), 12) if len(weights) else None

    def arm_means(self, cases: Mask) -> tuple[float | None, float | None]:
        """The control's and the candidate's mean over those of `cases` whose scores are known."""
        cases = cases & (self.worst == 0)
        return self.mean(self.control_means, cases), self.mean(self.candidate_means, cases)

    def by_worst_step(self, turns: Integers) -> Self:
        """A row for each numbered turn, in which each arm has the score of its worst step."""
        table, first = self.errors_as_worst(), np.unique(turns, return_index=True)[1]
        arms = table.control_means, table.candidate_means
        control, candidate = np.full((2, len(first)), np.nan)
        for worst, scores in zip((control, candidate), arms, strict=True):
            np.fmin.at(worst, turns, np.where(np.isnan(arms[1] - arms[0]), np.nan, scores))
        none = np.full((len(first), 1), np.nan)
        return type(self)(
            recorded=none[:, 0],
            control=control[:, None],
            candidate=candidate[:, None],
            control_again=none,
            candidate_again=none,
            worst=self.worst[first],
            clusters=self.clusters[first],
            weights=np.bincount(turns, self.weights).astype(float),
            causes={},
        )

    def first_repeats(self, counts: Integers) -> Self:
        """With only that many of each case's repeats. It is the same table if none has more."""
        arms = self.control, self.candidate
        if all((row_counts(arm) <= counts).all() for arm in arms):
            return self
        cut = (arm[:, : counts.max()] for arm in arms)
        control, candidate = (np.where(np.arange(arm.shape[1]) < counts[:, None], arm, np.nan) for arm in cut)
        return replace(self, control=control, candidate=candidate)

    def without_recorded(self) -> Self:
        return replace(self, recorded=np.full_like(self.recorded, np.nan))

    def against_recordings(self) -> Self:
        """The table with each recording in the place of its control."""
        control = np.where(np.isnan(self.recorded), UNKNOWN, self.recorded)[:, None]
        causes = {row: replace(cause, control="no recording") for row, cause in self.causes.items()}
        never = np.full_like(control, np.nan)
        return replace(self.without_recorded(), control=control, control_again=never, causes=causes)

    def gaps_as_worst(self) -> Self:
        """The first recheck with a score or an error stands in for an unknown score. An error stays one."""

        def rechecked(scores: Floats, again: Floats) -> Floats:
            first = np.take_along_axis(again, np.argmax(again < UNKNOWN, axis=1)[:, None], axis=1)
            return np.where((scores == UNKNOWN) & (first < UNKNOWN), first, scores)

        control = rechecked(self.control, self.control_again)
        candidate = rechecked(self.candidate, self.candidate_again)
        table = replace(self, control=control, candidate=candidate)
        return table._as_worst(np.isinf(control), np.isinf(candidate))

    def errors_as_worst(self) -> Self:
        return self._as_worst(self.control == ERROR, self.candidate == ERROR) if self.has_errors else self

    def _as_worst(self, control: Mask, candidate: Mask) -> Self:
        return replace(
            self,
            control=np.where(control, 0, self.control),
            candidate=np.where(candidate, self.worst[:, None], self.candidate),
        )
