"""One metric's repeats in a fixed set, under each way of counting the scores that are missing."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from whatifd.stats.intervals import Integers
from whatifd.stats.saddlepoint import Floats
from whatifd.types.methodology import ControlMethod
from whatifd.verdict.table import ERROR, UNKNOWN, Table, row_counts, row_means


@dataclass(frozen=True, eq=False)
class Draws:
    """A row for each case, with as many repeats in each arm. A crash scores 0 in every view.

    Attributes:
        control_counts: How many scores each case's control has. One that is not replayed repeats them.
    """

    table: Table
    method: ControlMethod
    control_counts: Integers

    @classmethod
    def of(cls, table: Table, method: ControlMethod, most: Integers | None = None) -> "Draws":
        """With `most`, only that many of each case's repeats."""
        own, counts = row_counts(table.control), row_counts(table.candidate)
        counts = counts if most is None else np.minimum(counts, most)
        if method.is_replayed:
            counts = np.minimum(counts, own)
        columns = np.arange(counts.max(initial=1))
        beyond = columns >= counts[:, None]
        control = np.take_along_axis(table.control, columns % own[:, None], axis=1)
        candidate = table.candidate[:, : len(columns)]
        control, candidate = (np.where(beyond, np.nan, scores) for scores in (control, candidate))
        return cls(replace(table, control=control, candidate=candidate), method, own)

    @cached_property
    def counts(self) -> Integers:
        return row_counts(self.table.candidate)

    @cached_property
    def reference(self) -> Floats:
        """Each case's recorded score, or NaN."""
        is_recorded = self.method.mode == "recorded" or (
            self.method.mode == "baseline" and not self.method.ref
        )
        return self.table.control_means if is_recorded else self.table.recorded

    @cached_property
    def known(self) -> Table:
        """Unknown scores are left out. Only this view treats the arms alike, so only it can show harm."""
        return self._with(_filled(self.table.control, np.nan), _filled(self.table.candidate, np.nan))

    @cached_property
    def doubts(self) -> dict[str, Table]:
        """The other views that a Ship must hold in, each by the code of the finding if it does not."""
        table, views = self.table, {}
        stand_in = np.where(np.isnan(table.candidate), np.nan, np.nan_to_num(table.recorded, nan=1)[:, None])
        if (table.control == UNKNOWN).any() or (table.candidate == UNKNOWN).any():
            # A control that was never scored must not pay for a bad answer.
            is_unscored = np.isnan(row_means(self.known.control))[:, None]
            control = np.where(is_unscored, stand_in, _filled(table.control, 0))
            views["missing_outcomes"] = self._with(control, _filled(table.candidate, 0))
        if self.method.is_replayed and not self.method.verified:
            views["control_unverified"] = self._with(stand_in, _filled(table.candidate, 0)).without_recorded()
        return views

    def _with(self, control: Floats, candidate: Floats) -> Table:
        return replace(self.table, control=control, candidate=candidate)


def as_pairs(table: Table, rounds: int | Integers) -> Table:
    """A row for each pair of replays in the first rounds.

    The cases are given, so each is a draw of its own.
    """
    is_early = np.arange(table.candidate.shape[1]) < np.reshape(rounds, (-1, 1))
    rows, columns = np.nonzero(is_early & ~np.isnan(table.candidate - table.control))
    none = np.full((len(rows), 1), np.nan)
    return Table(
        recorded=table.recorded[rows],
        control=table.control[rows, columns, None],
        candidate=table.candidate[rows, columns, None],
        control_again=none,
        candidate_again=none,
        worst=table.worst[rows],
        clusters=np.arange(len(rows)),
        weights=table.weights[rows],
        causes={},
    )


def _filled(scores: Floats, unknown: float) -> Floats:
    return np.where(scores == ERROR, 0, np.where(scores == UNKNOWN, unknown, scores))
