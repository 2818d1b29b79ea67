"""One metric's standing in one cohort, across the views and against the recordings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from whatifd.decision.levels import Levels
from whatifd.decision.rules import Rule
from whatifd.decision.views import Table, View, ViewName
from whatifd.types.methodology import ControlMethod
from whatifd.types.policy import DecisionPolicy
from whatifd.types.verdict import Estimate

State = Literal["passes", "harmed", "undecided"]
_ENDLESS = 1e6


@dataclass(frozen=True)
class Standing:
    """A state, the finding code of its reason, and the view and the levels that decided."""

    state: State
    code: str
    rule: Rule
    levels: Levels

    @cached_property
    def delta(self) -> Estimate | None:
        return self.rule.delta.estimate(self.levels.ship, self.levels.harm) if self.rule.has_cases else None

    @property
    def is_final(self) -> bool:
        """Whether more traces would be wasted."""
        if self.code == "missing_outcomes":
            return self.rule.harm(self.levels.harm) is not None
        return self.state != "undecided" or self.code == "worse_than_recordings"


@dataclass(frozen=True)
class Assessment:
    """A table under a rule. `growth` asks for the standing with that many times the cases."""

    table: Table
    kind: type[Rule]
    policy: DecisionPolicy
    levels: Levels
    control: ControlMethod

    @cached_property
    def scored(self) -> Rule:
        return self._rule("A")

    @cached_property
    def standing(self) -> Standing:
        return self.standing_at(1)

    def standing_at(self, growth: float) -> Standing:
        own = self._against_control(growth)
        if self.control.verified:
            return own
        recordings = own if self.control.mode == "recorded" else self._recordings._against_control(growth)
        if own.state == "harmed" and recordings is not own:
            # A control that already holds the change makes a real fix look like none.
            doubtful = own.code == "failures_not_fixed" and recordings.state != "harmed"
            return Standing("undecided", "control_unverified", own.rule, own.levels) if doubtful else own
        if recordings.state == "harmed":
            return Standing("undecided", "worse_than_recordings", own.rule, own.levels)
        if own.state == "passes" and recordings.state != "passes":
            return Standing("undecided", "control_unverified", own.rule, own.levels)
        return own

    def _against_control(self, growth: float) -> Standing:
        levels, scored, with_gaps = self.levels, self.scored, self._with_gaps
        halved = Levels(levels.ship, levels.harm / 2)
        if self.table.control_has_errors:
            # An agent that crashes anyway gives chance two separate ways to look like harm.
            levels = halved
        if code := scored.harm(levels.harm, growth):
            return Standing("harmed", code, scored, levels)
        if self._with_errors and (code := self._with_errors.harm(halved.harm, growth)):
            return Standing("harmed", code, self._with_errors, halved)
        passes = scored.passes(levels.ship, growth)
        reach = growth if passes else _ENDLESS
        if with_gaps and scored.passes(levels.ship, reach) and not with_gaps.passes(levels.ship, reach):
            return Standing("undecided", "missing_outcomes", with_gaps, levels)
        if not passes:
            return Standing("undecided", "not_settled", scored, levels)
        if (width := self.policy.max_ci_width) is not None:
            delta = scored.delta.grown(growth)
            if delta.upper(levels.harm) - delta.lower(levels.ship) > width:
                return Standing("undecided", "interval_too_wide", scored, levels)
        return Standing("passes", "cohort_passes", scored, levels)

    @cached_property
    def _with_gaps(self) -> Rule | None:
        return self._rule("B") if self.table.has_gaps else None

    @cached_property
    def _with_errors(self) -> Rule | None:
        return self._rule("C") if self.table.has_errors else None

    @cached_property
    def _recordings(self) -> "Assessment":
        return Assessment(self.table.against_recordings(), self.kind, self.policy, self.levels, self.control)

    def _rule(self, view: ViewName) -> Rule:
        return self.kind(View(self.table, view, self.policy.practical_delta_epsilon), self.policy)
