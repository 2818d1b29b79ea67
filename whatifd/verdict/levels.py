"""How a cohort's error budget is shared."""

from collections.abc import Sequence
from dataclasses import dataclass

from whatifd.stats import look_level
from whatifd.types.policy import DecisionPolicy

NARROW_SHARE = 0.3
"""The part of the budget for harm that a cohort leaves to its slices and probes, if it has any."""

PROBE_SHARE = 0.2
"""The probes' part of the budget for harm, which comes out of `NARROW_SHARE`."""


@dataclass(frozen=True)
class Levels:
    """The chance of error allowed to one test for a pass, and to one test for harm."""

    ship: float
    harm: float


def levels_for(
    policy: DecisionPolicy,
    sizes: Sequence[int],
    gates: int = 0,
    *,
    has_groups: bool = False,
    rivals: int = 1,
    only_for_harm: int = 0,
) -> Levels:
    """Looks share both budgets. Gates share only that for harm: Ship needs all to pass, but any can block.

    Rivals share only that for a pass, so that a comparison finds harm as readily as a fork. The first
    `only_for_harm` looks could not pass, and take no share of that.
    """
    error = round(1 - policy.confidence, 12)
    harm = round(error * (1 - NARROW_SHARE), 12) if has_groups else error
    return Levels(
        ship=look_level(tuple(sizes[only_for_harm:]), error / rivals),
        harm=look_level(tuple(sizes), harm / (1 + gates)),
    )
