"""What a fixed set's pairs of replays show together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whatifd.base.estimate import Estimate
from whatifd.stats.intervals import Integers
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.fixed_set.draws import Draws, as_pairs
from whatifd.verdict.levels import Levels
from whatifd.verdict.rules import Rule
from whatifd.verdict.table import Table
from whatifd.verdict.views import View


@dataclass(frozen=True, eq=False)
class Mean:
    """A sample's rule, on the `rounds` repeats that every case has.

    A case in doubt has more, which would weigh it by how it scored.
    """

    draws: Draws
    rounds: int
    kind: type[Rule]
    policy: DecisionPolicy
    levels: Levels

    @cached_property
    def rule(self) -> Rule:
        return self._rule(self.draws.known, self.rounds)

    @cached_property
    def delta(self) -> Estimate | None:
        return self.rule.delta.estimate(self.levels.ship, self.levels.harm) if self.rule.has_cases else None

    @cached_property
    def harm(self) -> str | None:
        """Its finding code. A baseline run's scores are noisy too, so copies of them are no evidence."""
        rule = self.rule
        if self.draws.method.mode == "baseline":
            rule = self._rule(self.draws.known, np.minimum(self.draws.control_counts, self.rounds))
        return rule.harm(self.levels.harm)

    @cached_property
    def doubt(self) -> tuple[str, bool] | None:
        """The code of what keeps it from passing, and whether more repeats would be wasted."""
        if not self.rule.passes(self.levels.ship):
            return "not_settled", self.rule.harm(self.levels.harm) is not None
        for code, view in self.draws.doubts.items():
            if not (rule := self._rule(view, self.rounds)).passes(self.levels.ship):
                return code, rule.harm(self.levels.harm) is not None
        width = self.policy.max_ci_width
        if width is not None and self.delta and self.delta.ci_upper - self.delta.ci_lower > width:
            return "interval_too_wide", False
        return None

    def _rule(self, view: Table, rounds: int | Integers) -> Rule:
        return self.kind(View(as_pairs(view, rounds), "A", self.policy.practical_delta_epsilon), self.policy)
