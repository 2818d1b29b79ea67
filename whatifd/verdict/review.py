"""What one cohort adds to the verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from whatifd.verdict.outcome import Arm, CaseKey, Outcome
from whatifd.verdict.records import CohortResult, Finding


@dataclass(frozen=True, kw_only=True)
class Review:
    """Each finding is in one of the four lists.

    Attributes:
        repeats_to_ship: In a fixed set, the repeats that cases need before it can pass.
        repeats_to_blame: Those that may show harm, which are worth making where it cannot pass.
        is_lost: No more repeats would make it pass.
    """

    result: CohortResult
    wants_more: bool = False
    harm: list[Finding] = field(default_factory=list)
    passes: list[Finding] = field(default_factory=list)
    others: list[Finding] = field(default_factory=list)
    advice: list[Finding] = field(default_factory=list)
    rechecks: list[tuple[Outcome, Arm]] = field(default_factory=list)
    repeats_to_ship: Mapping[CaseKey, int] = field(default_factory=dict)
    repeats_to_blame: Mapping[CaseKey, int] = field(default_factory=dict)
    is_lost: bool = False
