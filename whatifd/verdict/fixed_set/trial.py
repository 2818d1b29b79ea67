"""One metric's standing in one cohort of a fixed set."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whatifd.stats import look_level
from whatifd.traces.trace import MUST_PASS
from whatifd.verdict.cohort import Cohort
from whatifd.verdict.facts import Facts
from whatifd.verdict.fixed_set.cases import Cases
from whatifd.verdict.fixed_set.draws import Draws
from whatifd.verdict.fixed_set.mean import Mean
from whatifd.verdict.fixed_set.schedule import CASE_SIZES, after, rounds_for
from whatifd.verdict.levels import Levels
from whatifd.verdict.outcome import Outcome
from whatifd.verdict.rules import NoHarm, Rescue
from whatifd.verdict.table import Mask

CASES_SHARE = 0.6
"""The single cases' part of a cohort's budget for harm. The mean has the rest."""


def must_pass(outcome: Outcome) -> bool:
    return f"tag:{MUST_PASS}" in outcome.slices


def case_level(facts: Facts, cases: int, *, looks: int) -> float:
    """The chance that one look at one case may wrongly find harm."""
    return (1 - facts.policy.confidence) * CASES_SHARE / (1 + len(facts.gates)) / cases / looks


@dataclass(frozen=True)
class Doubt:
    """What stands in the way of a Ship. `cases` is `None` where that is the mean."""

    code: str
    cases: Mask | None
    is_final: bool


class Trial:
    """The suite score, or the metric of that name.

    It is judged with earlier runs' repeats, so that running again is no fresh chance to pass, and without
    them, so that they hide no harm that has come since. `made` counts this run's.
    """

    def __init__(self, cohort: Cohort, metric: str | None) -> None:
        facts, outcomes = cohort.facts, cohort.outcomes
        assert facts.fixed_set is not None
        self.cohort, self.metric = cohort, metric
        table = cohort.suite.table if metric is None else cohort.metrics[metric].table
        self.made = np.array([facts.fixed_set[outcome.key] for outcome in outcomes])
        self.schedule = rounds_for(len(outcomes), facts.own_repeats or 1)
        own, pooled = Draws.of(table, facts.control, self.made), Draws.of(table, facts.control)
        every = [pooled] if (own.counts == pooled.counts).all() else [pooled, own]

        error, tests = 1 - facts.policy.confidence, 1 + len(facts.gates)
        looks = len({*CASE_SIZES, *(size for size in self.schedule if size > CASE_SIZES[0])})
        level = case_level(facts, len(outcomes), looks=looks)
        required = np.array([must_pass(outcome) and metric is None for outcome in outcomes])
        self.cases = [Cases(draws, facts.policy, level, required, facts.accepts_gap) for draws in every]
        levels = Levels(
            ship=look_level(self.schedule, round(error / facts.rivals, 12)),
            harm=look_level(self.schedule, round(error * (1 - CASES_SHARE) / tests, 12)),
        )
        kind = Rescue if cohort.name == "failure" and metric is None else NoHarm
        self.means = [Mean(draws, self._rounds(draws), kind, facts.policy, levels) for draws in every]

    @cached_property
    def harmed(self) -> Mask:
        return np.asarray(np.any([cases.harmed for cases in self.cases], axis=0))

    @cached_property
    def falling(self) -> Mask:
        """The cases that more repeats may yet show to be harmed."""
        return np.asarray(
            np.any([cases.falling for cases in self.cases], axis=0) & (self.made < CASE_SIZES[-1])
        )

    @cached_property
    def harmed_mean(self) -> Mean | None:
        return next((mean for mean in self.means if mean.harm), None)

    @cached_property
    def open_mean(self) -> Mean | None:
        """In the failure cohort a gate has only not to fall, since the change need not raise it."""
        if self.cohort.name == "failure" and self.metric is not None:
            return None
        return next((mean for mean in self.means if mean.doubt), None)

    @property
    def next_round(self) -> int | None:
        return after(int(self.made.min()), self.schedule)

    @cached_property
    def doubts(self) -> list[Doubt]:
        return list(self._doubts())

    def _doubts(self) -> Iterator[Doubt]:
        """A case that is still falling is never given up on, since it may prove harmed."""
        named = np.zeros_like(self.harmed)
        for code in dict.fromkeys(code for cases in self.cases for code in cases.doubts):
            found = [cases.doubts[code] for cases in self.cases if code in cases.doubts]
            cases = np.any([mask for mask, _ in found], axis=0) & ~named
            if code == "case_fails_in_both_arms":
                cases &= ~np.any([each.falling for each in self.cases], axis=0)
            final = cases & (self.made >= found[0][1]) & ~self.falling
            named |= cases
            yield from (Doubt(code, mask, mask is final) for mask in (final, cases & ~final) if mask.any())
        if self.made.min() < self.schedule[0]:
            yield Doubt("not_settled", None, is_final=False)
        elif self.open_mean and self.open_mean.doubt:
            code, is_wasted = self.open_mean.doubt
            yield Doubt(code, None, is_wasted or self.next_round is None)

    def _rounds(self, draws: Draws) -> int:
        fewest = int(draws.counts.min())
        return max((size for size in self.schedule if size <= fewest), default=fewest)
