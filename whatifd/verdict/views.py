"""What each case shows, under one way of counting the scores that are missing."""

from functools import cached_property
from typing import Literal

import numpy as np

from whatifd.base.estimate import TOLERANCE
from whatifd.stats.saddlepoint import Floats
from whatifd.verdict.table import Mask, Table

ViewName = Literal["A", "B", "C"]
"""A leaves missing scores out, B counts them against the change, and C counts errors as the worst score."""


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
        self.name, self.table = name, table
        control, candidate, recorded = table.control, table.candidate, table.recorded
        self.delta = table.deltas
        self.cases: Mask = ~np.isnan(self.delta)
        self.unrecorded: Mask = np.isnan(recorded)
        reference = np.where(self.unrecorded[:, None], control, recorded[:, None])
        self.better, self.worse = _moves(candidate, reference, epsilon)
        self.control_better, control_worse = _moves(control, recorded[:, None], epsilon)
        self.regressed = self.worse - np.where(self.unrecorded, self.better, control_worse)
        self.rescued = self.better - np.where(self.unrecorded, self.worse, self.control_better)
        self.room: Mask = np.where(self.unrecorded, table.control_means, recorded) < 1 - epsilon - TOLERANCE
        self._epsilon = epsilon

    @property
    def counts(self) -> tuple[int, int]:
        """How many cases got better by over `epsilon`, and how many worse."""
        moves, least = self.delta[self.cases], self._epsilon + TOLERANCE
        return int((moves > least).sum()), int((moves < -least).sum())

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
