"""How a cohort's error budget is shared."""

from collections.abc import Sequence
from dataclasses import dataclass

from whatifd.stats import look_level
from whatifd.types.policy import DecisionPolicy


@dataclass(frozen=True)
class Levels:
    """The chance of error allowed to one test for a pass, and to one test for harm."""

    ship: float
    harm: float


def levels_for(policy: DecisionPolicy, sizes: Sequence[int], gates: int = 0) -> Levels:
    """Looks share both budgets. Gates share only that for harm: Ship needs all to pass, but any can block."""
    error = round(1 - policy.confidence, 12)
    return Levels(ship=look_level(tuple(sizes), error), harm=look_level(tuple(sizes), error / (1 + gates)))
