"""One metric's standing in one cohort, across the views and against the recordings."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from whatifd.base.estimate import Estimate
from whatifd.stats.intervals import Integers, Sample
from whatifd.stats.saddlepoint import Floats
from whatifd.verdict.facts import Facts
from whatifd.verdict.fallen import MOST_TRIES, Fallen
from whatifd.verdict.gaps import MOST_RECHECKS, Gaps
from whatifd.verdict.levels import Levels
from whatifd.verdict.rules import NoHarm, Rule
from whatifd.verdict.table import Mask, Table
from whatifd.verdict.views import View, ViewName

State = Literal["passes", "harmed", "undecided"]
GAP_CODES = ("missing_outcomes", "results_lost", "gaps_could_hide_harm")
_ENDLESS = 1e6


@dataclass(frozen=True)
class Standing:
    """A state, the finding code of its reason, and the view and the levels that decided.

    `is_stuck` marks an undecided standing that more traces would not mend.
    """

    state: State
    code: str
    rule: Rule
    levels: Levels
    is_stuck: bool = False

    @cached_property
    def delta(self) -> Estimate | None:
        return self.rule.delta.estimate(self.levels.ship, self.levels.harm) if self.rule.has_cases else None

    @property
    def is_final(self) -> bool:
        """Whether more traces would be wasted."""
        return self.state != "undecided" or self.is_stuck

    def doubted(self, code: str, *, is_stuck: bool = False) -> "Standing":
        return replace(self, state="undecided", code=code, is_stuck=is_stuck)


@dataclass(frozen=True)
class Assessment:
    """A table under a rule. `growth` asks for the standing with that many times the cases.

    `copies_once` holds the clusters and weights under which copies of a conversation count once, if any.
    `turns` numbers each case's turn, where the cases are steps.
    `own_repeats` has how many of each case's repeats are this run's, where earlier runs' may follow.
    """

    table: Table
    kind: type[Rule]
    facts: Facts
    levels: Levels
    copies_once: tuple[Integers, Floats] | None = None
    turns: Integers | None = None
    own_repeats: Integers | None = None
    may_pass: bool = True

    @cached_property
    def scored(self) -> Rule:
        return self._rule(self.table, "A")

    @cached_property
    def standing(self) -> Standing:
        return self.standing_at(1)

    def standing_at(self, growth: float) -> Standing:
        standing = self._against_both(growth)
        if standing.state != "passes":
            return standing
        if self.this_run is not self and (alone := self.this_run._against_both(growth)).state != "passes":
            return alone if alone.code in GAP_CODES else standing.doubted("rerun_not_settled")
        if self._distinct and not self._distinct.passes(self.levels.ship, growth):
            return standing.doubted("too_few_distinct_traces")
        critical = -self.facts.policy.critical_mean_drop
        if self.whole_turns and not self.whole_turns.grown(growth).above(critical, self.levels.ship):
            is_stuck = self.whole_turns.mean <= critical and self.whole_turns.below(0, self.levels.harm)
            return standing.doubted("turns_may_be_harmed", is_stuck=is_stuck)
        if self.fallen and self.fallen.is_broken(1 - self.facts.policy.confidence):
            recordings = self.this_run._recordings.scored
            if not recordings.passes(self.levels.ship, growth):
                is_stuck = not recordings.passes(self.levels.ship, _ENDLESS)
                return standing.doubted("control_below_recordings", is_stuck=is_stuck)
        if (mended := self.with_control_mended) and not mended.grown(growth).above(
            critical, self.levels.ship
        ):
            is_stuck = mended.below(critical, self.levels.harm) and not self._fallen_rechecks.any()
            return standing.doubted("control_could_hide_harm", is_stuck=is_stuck)
        return standing

    @cached_property
    def rechecks(self) -> tuple[Mask, Mask]:
        """The cases whose control, and whose candidate, must be replayed again before a pass can stand."""
        none, code = np.zeros(len(self.table.weights), dtype=bool), self.standing.code
        if self.facts.can_recheck and code in GAP_CODES and self.scored.passes(self.levels.ship):
            (control, candidate), own = self.gaps.rechecks, self.this_run.gaps.rechecks
            return control | own[0], candidate | own[1]
        if code == "control_could_hide_harm":
            return self._fallen_rechecks, none
        if code == "cohort_passes" and self.fallen and self.fallen.too_many:
            return self.fallen.rechecks(MOST_RECHECKS), none
        return none, none

    @cached_property
    def this_run(self) -> "Assessment":
        """Without earlier runs' repeats, which could dilute harm that has come since."""
        own = self.table if self.own_repeats is None else self.table.first_repeats(self.own_repeats)
        return self if own is self.table else replace(self, table=own)

    @cached_property
    def whole_turns(self) -> Sample | None:
        """The delta by turn. One bad step would spoil a real turn, though its later steps replay well."""
        if self.turns is None or self.kind is not NoHarm:
            return None
        return self._rule(self.table.by_worst_step(self.turns), "A").delta

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self.table, can_recheck=self.facts.can_recheck)

    @cached_property
    def fallen(self) -> Fallen | None:
        """`None` where a fallen control does not matter, as when the candidate matches the recordings."""
        if self.kind is not NoHarm or self.facts.accepts_gap or np.isnan(self.table.recorded).all():
            return None
        if self.this_run._recordings.scored.passes(self.levels.ship):
            return None
        return Fallen(self.this_run.table, self.facts.policy.critical_mean_drop)

    @cached_property
    def with_control_mended(self) -> Sample | None:
        """The delta if the control had matched its recordings wherever it is broken."""
        table = self.fallen and self.fallen.mended
        return self._rule(table, "A").delta if table else None

    @property
    def _fallen_rechecks(self) -> Mask:
        assert self.fallen is not None
        return self.fallen.rechecks(MOST_TRIES)

    def _against_both(self, growth: float) -> Standing:
        own, control = self._against_control(growth), self.facts.control
        if control.verified:
            return own
        recordings = own if control.mode == "recorded" else self._recordings._against_control(growth)
        if own.state == "harmed" and recordings is not own:
            # A control that already holds the change makes a real fix look like none.
            doubtful = own.code == "failures_not_fixed" and recordings.state != "harmed"
            return own.doubted("control_unverified") if doubtful else own
        if recordings.state == "harmed":
            return own.doubted("worse_than_recordings", is_stuck=True)
        if own.state == "passes" and recordings.state != "passes":
            return own.doubted("control_unverified")
        return own

    def _against_control(self, growth: float) -> Standing:
        levels, scored = self.levels, self.scored
        halved = Levels(levels.ship, levels.harm / 2)
        if self.table.control_has_errors:
            # An agent that crashes anyway gives chance two separate ways to look like harm.
            levels = halved
        if code := scored.harm(levels.harm, growth):
            return Standing("harmed", code, scored, levels)
        if self._with_errors and (code := self._with_errors.harm(halved.harm, growth)):
            return Standing("harmed", code, self._with_errors, halved)
        passes = self.may_pass and scored.passes(levels.ship, growth)
        reach = growth if passes else _ENDLESS
        could_pass = self.table.has_gaps and scored.passes(levels.ship, reach)
        if could_pass and (doubt := self._doubt_over_gaps(levels, reach)):
            return doubt
        if not passes:
            return Standing("undecided", "not_settled", scored, levels)
        if (width := self.facts.policy.max_ci_width) is not None:
            delta = scored.delta.grown(growth)
            if delta.upper(levels.harm) - delta.lower(levels.ship) > width:
                return Standing("undecided", "interval_too_wide", scored, levels)
        return Standing("passes", "cohort_passes", scored, levels)

    def _doubt_over_gaps(self, levels: Levels, growth: float) -> Standing | None:
        policy = self.facts.policy
        for with_gaps in self._with_gaps:
            if not with_gaps.passes(levels.ship, growth):
                code = "results_lost" if self.gaps.any_lost else "missing_outcomes"
                is_stuck = with_gaps.harm(levels.harm) is not None and not self._awaits_rechecks
                return Standing("undecided", code, with_gaps, levels, is_stuck)
        if self.kind is not NoHarm or self.facts.accepts_gap or not self.gaps.blind.any():
            return None
        worst = self.blind_at_worst.delta
        if worst.grown(growth).above(-policy.critical_mean_drop, levels.ship):
            return None
        is_stuck = worst.below(-policy.critical_mean_drop, levels.harm) and not self._awaits_rechecks
        return Standing("undecided", "gaps_could_hide_harm", self.scored, levels, is_stuck)

    @property
    def _awaits_rechecks(self) -> bool:
        """Gaps are rechecked only once the scored cases pass, which may take more traces."""
        return self.facts.can_recheck and any(cases.any() for cases in self.gaps.rechecks)

    @cached_property
    def blind_at_worst(self) -> Rule:
        return self._rule(self.gaps.blind_at_worst, "B")

    @cached_property
    def _with_gaps(self) -> list[Rule]:
        """That two arms have equally many gaps is itself uncertain, which only the second view measures."""
        return [
            self._rule(table, "B") for table in (self.gaps.against_the_change, self.table.gaps_as_worst())
        ]

    @cached_property
    def _with_errors(self) -> Rule | None:
        return self._rule(self.table.errors_as_worst(), "C") if self.table.has_errors else None

    @cached_property
    def _distinct(self) -> Rule | None:
        if self.copies_once is None:
            return None
        clusters, weights = self.copies_once
        return self._rule(replace(self.table, clusters=clusters, weights=weights), "A")

    @cached_property
    def _recordings(self) -> "Assessment":
        return replace(self, table=self.table.against_recordings())

    def _rule(self, table: Table, view: ViewName) -> Rule:
        return self.kind(View(table, view, self.facts.policy.practical_delta_epsilon), self.facts.policy)
