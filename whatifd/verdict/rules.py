"""When one view of a cohort passes, and when it shows harm."""

from dataclasses import dataclass
from functools import cached_property

from whatifd.base.estimate import TOLERANCE
from whatifd.stats import Sample
from whatifd.stats.saddlepoint import Floats
from whatifd.types.policy import DecisionPolicy
from whatifd.verdict.table import Mask
from whatifd.verdict.views import View


@dataclass(frozen=True)
class Rule:
    """The samples of one view. `growth` asks how the rule would answer with that many times the cases."""

    view: View
    policy: DecisionPolicy

    def sample(self, values: Floats, cases: Mask, high: float = 1) -> Sample:
        return self.view.table.sample(values, cases, high=high)

    @cached_property
    def has_cases(self) -> bool:
        return bool(self.view.cases.any())

    @cached_property
    def delta(self) -> Sample:
        return self.sample(self.view.delta, self.view.cases)

    def passes(self, level: float, growth: float = 1) -> bool:
        raise NotImplementedError

    def harm(self, level: float, growth: float = 1) -> str | None:
        """The finding code of the harm that this view shows, if any."""
        raise NotImplementedError


class NoHarm(Rule):
    """The baseline's rule, and a gate metric's."""

    @cached_property
    def regressed(self) -> Sample:
        return self.sample(self.view.regressed, self.view.cases)

    @cached_property
    def drop_too_large(self) -> bool:
        return self.delta.mean < -self.policy.max_mean_drop - TOLERANCE

    @cached_property
    def too_many_regressed(self) -> bool:
        return self.regressed.mean > self.policy.max_baseline_regression_ratio + TOLERANCE

    def passes(self, level: float, growth: float = 1) -> bool:
        if not self.has_cases or self.drop_too_large or self.too_many_regressed:
            return False
        return self.delta.grown(growth).above(-self.policy.critical_mean_drop, level)

    def harm(self, level: float, growth: float = 1) -> str | None:
        if not self.has_cases:
            return None
        if self.drop_too_large and self.delta.grown(growth).below(0, level):
            return "mean_dropped"
        half_limit = self.policy.max_baseline_regression_ratio / 2
        if self.too_many_regressed and self.regressed.grown(growth).above(half_limit, level):
            return "too_many_regressed"
        return None


class Rescue(Rule):
    """The failure cohort's rule."""

    @cached_property
    def fixable(self) -> Mask:
        return self.view.cases & self.view.room

    @cached_property
    def surplus(self) -> Sample:
        """Above zero where the change fixes more than its share of what would have stayed broken."""
        share = self.policy.min_failure_improvement_ratio
        values = self.view.better - (1 - share) * self.view.control_better - share
        return self.sample(values, self.fixable, high=1 - share)

    @cached_property
    def net_wins(self) -> Sample:
        """Wins over the control, less losses. `surplus` is blind where any replay beats the recording."""
        wins, losses = self.view.head_to_head
        return self.sample(wins - losses, self.fixable)

    @cached_property
    def wins_enough(self) -> bool:
        return self.net_wins.mean >= self.policy.min_failure_improvement_ratio - TOLERANCE

    @cached_property
    def _compared(self) -> Mask:
        # Without a recording, room is read from the control. Leaving out the cases where the control
        # happened to do well would count its luck as the candidate's gain.
        return self.fixable | (self.view.cases & self.view.unrecorded)

    @cached_property
    def rescued(self) -> Sample:
        return self.sample(self.view.rescued, self._compared)

    @cached_property
    def gain(self) -> Sample:
        return self.sample(self.view.delta, self._compared)

    @cached_property
    def fixes_enough(self) -> bool:
        return bool(self.fixable.any()) and (self.surplus.mean >= -TOLERANCE or self.wins_enough)

    @cached_property
    def gains_enough(self) -> bool:
        """The gain is large enough, and is not lost again on the cases that had no room."""
        return self.gain.mean > self.policy.practical_delta_epsilon + TOLERANCE and self.delta.mean > 0

    def passes(self, level: float, growth: float = 1) -> bool:
        if not (self.fixes_enough and self.gains_enough):
            return False
        return any(sample.grown(growth).above(0, level) for sample in (self.rescued, self.gain))

    def harm(self, level: float, growth: float = 1) -> str | None:
        if self.fixes_enough or not self.fixable.any() or not self.surplus.grown(growth).below(0, level):
            return None
        share = self.policy.min_failure_improvement_ratio
        return "failures_not_fixed" if self.net_wins.grown(growth).below(share, level) else None
