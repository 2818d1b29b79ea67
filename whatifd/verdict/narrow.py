"""Harm to one group of a cohort's cases, which the cohort's mean hides."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from whatifd.base.estimate import TOLERANCE
from whatifd.stats import look_level
from whatifd.stats.saddlepoint import Floats
from whatifd.verdict.assess import Assessment
from whatifd.verdict.cohort import Cohort
from whatifd.verdict.groups import Falls
from whatifd.verdict.levels import NARROW_SHARE, PROBE_SHARE
from whatifd.verdict.outcome import Arm, Outcome
from whatifd.verdict.retrial import Retrial
from whatifd.verdict.table import Mask, Table

GroupState = Literal["suspect", "dented", "pending", "fallen", "harmed"]
"""Least grave first.

`dented` fell beyond chance but within the limit, and `suspect` past the limit but within chance. `pending`
awaits rechecks. `fallen` rules out Ship, and `harmed` is Don't Ship.
"""

# Of the slices' error budget. Rechecks give so much evidence that they need little of it.
_RETRIAL_SHARE = 0.1
# How often noise may make some slice stand out, as a share of the error budget.
_STANDS_OUT = 0.4


@dataclass(frozen=True)
class Fall:
    """What became of one group, on the suite score or on the gate of that name."""

    state: GroupState
    drop: float
    gate: str | None

    @property
    def gravity(self) -> int:
        return get_args(GroupState).index(self.state)


class NarrowHarm:
    """`falls` has each group's gravest state, if any.

    `rechecks` has the replays that one group needs.
    """

    def __init__(self, cohort: Cohort) -> None:
        self._cohort, self._facts, self._policy = cohort, cohort.facts, cohort.facts.policy
        self._error = 1 - self._policy.confidence
        self.falls: dict[str, Fall] = {}
        self.rechecks: list[tuple[Outcome, Arm]] = []
        if not cohort.groups:
            return
        self._names = list(cohort.groups)
        self._probed = self._facts.probed_slices if cohort.name == "baseline" else {}
        share = (NARROW_SHARE - (PROBE_SHARE if self._facts.is_probed else 0)) / (1 + len(cohort.gates))
        self._level = look_level(cohort.plan.sizes, round(self._error * share, 12))
        self._judge(None, cohort.suite)
        for gate, assessment in cohort.gates.items():
            self._judge(gate, assessment)

    def _judge(self, gate: str | None, assessment: Assessment) -> None:
        limit, level = self._policy.max_slice_drop, self._level * (1 - _RETRIAL_SHARE)
        tables = [
            assessment.table,
            *([] if assessment.this_run is assessment else [assessment.this_run.table]),
        ]
        # Only the first treats the arms alike, and can show harm. The others can withhold a Ship.
        views = [self._falls(table.errors_as_worst().deltas) for table in tables]
        if assessment.table.has_gaps:
            views.append(self._falls(assessment.gaps.against_the_change.deltas))
        hidden = [self._falls(deltas) for deltas in self._hidden_from_rechecks(assessment)]
        harmed = views[0].beyond_chance(limit, level)
        dented = views[0].beyond_chance(self._policy.max_mean_drop, level) & ~views[0].past(limit)
        drops = np.max([view.drops for view in views], axis=0)
        error = self._error * _STANDS_OUT / len(views + hidden) / (1 + len(self._cohort.gates))
        stands_out = np.any([view.standing_out(limit, error) for view in views], axis=0)
        stands_out |= self._fell_among_the_lowest(tables[0], views[0])

        for group, name in enumerate(self._names):
            state: GroupState | None
            if harmed[group] or self._probed.get(name) == "confirmed":
                state, drop = "harmed", views[0].drops[group]
            else:
                state, drop = self._unproven(name, tables, drops[group], stands_out=stands_out[group])
            self._note(name, state or ("dented" if dented[group] else None), drop, gate)
        for view in hidden:
            for group in np.flatnonzero(view.standing_out(limit, error)).tolist():
                if self._probed.get(self._names[group]) != "cleared":
                    self._note(self._names[group], "fallen", view.drops[group], gate)

    def _fell_among_the_lowest(self, table: Table, falls: Falls) -> Mask:
        """A broken group scores low over both arms together. Few groups do, so few tests share the level."""
        limit, error = self._policy.max_slice_drop, self._error * _STANDS_OUT / (1 + len(self._cohort.gates))
        if not (past := falls.past(limit)).any():
            return past
        table = table.errors_as_worst()
        shortfalls = np.where(table.worst < 0, np.nan, (table.control_means + table.candidate_means) / 2 - 1)
        return falls.beyond_chance(limit, error, among=self._falls(shortfalls).standing_out(limit, error))

    def _hidden_from_rechecks(self, assessment: Assessment) -> Iterator[Floats]:
        """Each case's delta in the ways that a plain comparison of the arms would not show."""
        table = assessment.this_run.table
        if assessment.turns is not None:
            yield table.by_worst_step(assessment.turns).deltas[assessment.turns]
        if not self._facts.control.verified and self._cohort.name == "baseline":
            yield table.against_recordings().errors_as_worst().deltas

    def _note(self, name: str, state: GroupState | None, drop: float, gate: str | None) -> None:
        if state:
            fall = Fall(state, float(drop), gate)
            self.falls[name] = max(self.falls.get(name, fall), fall, key=lambda each: each.gravity)

    def _unproven(
        self, name: str, tables: list[Table], drop: float, *, stands_out: bool
    ) -> tuple[GroupState | None, float]:
        facts, probed = self._facts, self._probed.get(name)
        if name in facts.reached:
            if facts.can_recheck:
                return self._retried(name, tables)
            return "fallen" if drop > self._policy.critical_mean_drop + TOLERANCE else None, drop
        if drop <= self._policy.max_slice_drop + TOLERANCE or probed == "cleared":
            return None, drop
        # A steady agent repeats a chance fall for ever, so rechecks alone must not condemn a slice.
        if not stands_out:
            return "suspect", drop
        awaits_probes = facts.is_probed and self._cohort.name == "baseline" and probed is None
        return self._retried(name, tables) if facts.can_recheck and not awaits_probes else ("fallen", drop)

    def _retried(self, name: str, tables: list[Table]) -> tuple[GroupState | None, float]:
        """The cases that a key of `change` reached are its whole cohort, so less of a drop blocks there."""
        policy, trials = self._policy, [Retrial(table, self._cohort.groups[name]) for table in tables]
        small = policy.critical_mean_drop if name in self._facts.reached else policy.max_slice_drop
        large, drop = max(small, policy.max_slice_drop), max(trial.drop for trial in trials)
        if not trials[0].is_complete:
            if drop <= small + TOLERANCE and all(trial.rules_out(large, self._error) for trial in trials):
                return None, drop
            self.rechecks = self.rechecks or [
                (self._cohort.outcomes[r], arm) for r, arm in trials[0].rechecks
            ]
            return "pending", drop
        if trials[0].shows(large, self._level * _RETRIAL_SHARE / len(self._names)):
            return "harmed", drop
        if drop > large + TOLERANCE or any(trial.shows(small, self._error * _STANDS_OUT) for trial in trials):
            return "fallen", drop
        return None, drop

    def _falls(self, deltas: Floats) -> Falls:
        table = self._cohort.table
        clusters, weights = self._cohort.copies_once or (table.clusters, table.weights)
        return Falls(list(self._cohort.groups.values()), deltas, clusters, weights)
