"""A cohort's scores as arrays, and the three ways of counting those that are missing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from whatifd.stats.intervals import Integers
from whatifd.stats.saddlepoint import Floats
from whatifd.types.outcome import ArmScores, Missing

TOLERANCE = 1e-9
"""Added to every limit, so that 0.95 - 0.90 is not more than 0.05."""

Mask = NDArray[np.bool_]
ViewName = Literal["A", "B", "C"]
_ERROR, _UNKNOWN = -np.inf, np.inf


def _matrix(rows: Sequence[Sequence[float | Missing]], worst: Floats) -> Floats:
    """One row for each case and a column for each repeat, with NaN past the end of a short row."""
    error, unknown = Missing.ERROR, Missing.UNKNOWN
    flat = [_ERROR if s is error else _UNKNOWN if s is unknown else s for row in rows for s in row]
    lengths = np.array([len(row) for row in rows], dtype=np.intp)[:, None]
    columns = np.arange(lengths.max(initial=1))
    matrix = np.full((len(rows), len(columns)), np.nan)
    matrix[columns < lengths] = flat
    valid = (matrix >= worst[:, None] - TOLERANCE) & (matrix <= 1 + TOLERANCE) | (matrix == _ERROR)
    matrix[~valid & (columns < np.maximum(lengths, 1))] = _UNKNOWN
    return matrix


def row_means(matrix: Floats) -> Floats:
    """Each row's mean over its finite entries, or NaN where it has none."""
    known = np.isfinite(matrix)
    counts = known.sum(axis=1)
    means: Floats = np.where(known, matrix, 0).sum(axis=1) / np.where(counts, counts, np.nan)
    return means


def mean_of(values: Floats) -> float | None:
    """The mean of the values that are not NaN, if there are any."""
    known = np.sort(values[~np.isnan(values)])
    return round(float(known.sum()) / len(known), 12) if len(known) else None


@dataclass(frozen=True, eq=False)
class Table:
    """One metric's scores. `recorded` is NaN where a case has no separate recorded score.

    `worst` is the lowest score that a case's candidate can have: 0, or -1 where only a delta is known.
    """

    recorded: Floats
    control: Floats
    candidate: Floats
    worst: Floats
    clusters: Integers

    @classmethod
    def of(cls, scores: Sequence[ArmScores], clusters: Integers) -> Self:
        zero = np.zeros(len(scores))
        worst = zero - [s.delta_only for s in scores]
        recorded = row_means(_matrix([() if s.recorded is None else (s.recorded,) for s in scores], zero))
        control = _matrix([s.control for s in scores], zero)
        return cls(recorded, control, _matrix([s.candidate for s in scores], worst), worst, clusters)

    @property
    def usable(self) -> Mask:
        """The cases whose control is scored, and whose candidate is scored or an error."""
        return np.asarray(np.isfinite(self.control).any(axis=1) & (self.candidate < _UNKNOWN).any(axis=1))

    @property
    def has_gaps(self) -> bool:
        return bool(np.isinf(self.control).any() or np.isinf(self.candidate).any())

    @property
    def control_has_errors(self) -> bool:
        return bool((self.control == _ERROR).any())

    @property
    def has_errors(self) -> bool:
        return self.control_has_errors or bool((self.candidate == _ERROR).any())

    def arm_means(self, cases: Mask) -> tuple[float | None, float | None]:
        """The control's and the candidate's mean over those of `cases` whose scores are known."""
        cases = cases & (self.worst == 0)
        return mean_of(row_means(self.control)[cases]), mean_of(row_means(self.candidate)[cases])

    def without_recorded(self) -> Self:
        return replace(self, recorded=np.full_like(self.recorded, np.nan))

    def against_recordings(self) -> Self:
        """The table with each recording in the place of its control."""
        control = np.where(np.isnan(self.recorded), _UNKNOWN, self.recorded)[:, None]
        return replace(self.without_recorded(), control=control)

    def filled(self, view: ViewName) -> Self:
        """A leaves missing scores out, B counts them all as the worst score, and C only the errors."""
        if view == "A":
            return self

        def fill(matrix: Floats, worst: Floats | float) -> Floats:
            return np.where(np.isinf(matrix) if view == "B" else matrix == _ERROR, worst, matrix)

        return replace(
            self, control=fill(self.control, 0), candidate=fill(self.candidate, self.worst[:, None])
        )


class View:
    """Each case's quantities under one view, averaged over repeats.

    Attributes:
        cases: The cases that have both arms. The other arrays hold NaN or junk elsewhere.
        better, worse: How often the candidate moved by over `epsilon` from the recording, or from the
            control where there is none.
        control_better: The same for the control.
        regressed, rescued: `worse` and `better`, net of what chance alone does.
        room: The cases that could get better.
    """

    def __init__(self, table: Table, name: ViewName, epsilon: float) -> None:
        self.name, self.table = name, table.filled(name)
        control, candidate, recorded = self.table.control, self.table.candidate, table.recorded
        control_mean = row_means(control)
        self.delta = row_means(candidate) - control_mean
        self.cases: Mask = ~np.isnan(self.delta)
        self.unrecorded: Mask = np.isnan(recorded)
        reference = np.where(self.unrecorded[:, None], control, recorded[:, None])
        self.better, self.worse = _moves(candidate, reference, epsilon)
        self.control_better, control_worse = _moves(control, recorded[:, None], epsilon)
        self.regressed = self.worse - np.where(self.unrecorded, self.better, control_worse)
        self.rescued = self.better - np.where(self.unrecorded, self.worse, self.control_better)
        self.room: Mask = np.where(self.unrecorded, control_mean, recorded) < 1 - epsilon - TOLERANCE
        self._epsilon = epsilon

    @cached_property
    def head_to_head(self) -> tuple[Floats, Floats]:
        """How often the candidate beat the control by over `epsilon`, and how often it lost."""
        return _moves(self.table.candidate, self.table.control, self._epsilon)


def _moves(scores: Floats, references: Floats, epsilon: float) -> tuple[Floats, Floats]:
    """The share of each case's (score, reference) pairs that went up, and the share that went down."""
    scores = np.where(np.isfinite(scores), scores, np.nan)
    up, down, pairs = np.zeros((3, len(scores)))
    for reference in np.where(np.isfinite(references), references, np.nan).T:
        moves = scores - reference[:, None]
        up += (moves > epsilon + TOLERANCE).sum(axis=1)
        down += (moves < -epsilon - TOLERANCE).sum(axis=1)
        pairs += np.isfinite(moves).sum(axis=1)
    pairs = np.maximum(pairs, 1)
    return up / pairs, down / pairs
