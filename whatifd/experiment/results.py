"""What is known of each case, filled in as it lands."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

from whatifd.base.faults import Fault
from whatifd.contract import ReplayOutput
from whatifd.experiment.outage_gaps import is_lost
from whatifd.replay.case import Case, Replay
from whatifd.scoring.values import Grade
from whatifd.verdict.outcome import Arm, CaseKey, Missing

Score = float | Missing


@dataclass(slots=True)
class Attempt:
    """One output of one variant.

    It comes from a `replay` or the recording; a baseline run's has only `given`, and as `accepted`
    the output that its report shows, if the user pinned that run.

    `key` tells what the replay was given, and `run` is the run that made it.
    `is_waived` marks a recording that needs no score.
    """

    output: ReplayOutput | None = None
    replay: Replay | None = None
    grades: dict[str, Grade] = field(default_factory=dict)
    given: Mapping[str, Score] | None = None
    key: str = ""
    run: str = ""
    is_waived: bool = False
    accepted: ReplayOutput | None = None

    @property
    def faults(self) -> list[Fault]:
        every = [self.replay and self.replay.fault, *(grade.fault for grade in self.grades.values())]
        return [fault for fault in every if fault]

    @property
    def is_lost(self) -> bool:
        return any(map(is_lost, self.faults))


@dataclass(slots=True)
class CaseResults:
    """One case's attempts, and its rechecks, by variant.

    `is_new` marks a case that the baseline run lacks, which stays out of the verdict.
    With `recording_can_wait`, the recording is scored only if the variants' scores leave a need for it.
    """

    case: Case
    recorded: Attempt | None = None
    repeats: dict[str, list[Attempt]] = field(default_factory=dict)
    rechecks: defaultdict[str, list[Attempt]] = field(default_factory=lambda: defaultdict(list))
    is_new: bool = False
    recording_can_wait: bool = False

    @classmethod
    def of(cls, case: Case) -> Self:
        """With only the recording, which is yet to be scored."""
        return cls(case, Attempt(case.recorded) if case.recorded else None)

    @property
    def key(self) -> CaseKey:
        return key_of(self.case)

    @property
    def attempts(self) -> list[Attempt]:
        """Each once, though the recording may stand for a variant."""
        groups = (*self.repeats.values(), *self.rechecks.values())
        others = [attempt for group in groups for attempt in group if attempt is not self.recorded]
        return [self.recorded, *others] if self.recorded else others

    def pair(self, control: str, candidate: str) -> "Pair":
        again: dict[Arm, list[Attempt]] = {
            "control": self.rechecks[control],
            "candidate": self.rechecks[candidate],
        }
        return Pair(
            self.case, self.recorded, self.repeats[control], self.repeats[candidate], again, self.is_new
        )


@dataclass(frozen=True, slots=True)
class Pair:
    """One case's attempts in the two arms of a comparison. `again` holds each arm's rechecks."""

    case: Case
    recorded: Attempt | None
    control: list[Attempt]
    candidate: list[Attempt]
    again: dict[Arm, list[Attempt]]
    is_new: bool

    @property
    def key(self) -> CaseKey:
        return key_of(self.case)

    def attempts(self, *, with_rechecks: bool = False) -> Iterator[tuple[Arm, Attempt]]:
        """Each once, though the recording may serve as the control."""
        if self.recorded:
            yield "recorded", self.recorded
        yield from (("control", attempt) for attempt in self.control if attempt is not self.recorded)
        yield from (("candidate", attempt) for attempt in self.candidate)
        if with_rechecks:
            yield from ((arm, attempt) for arm, attempts in self.again.items() for attempt in attempts)

    def seen(self, arm: Arm) -> list[Attempt]:
        """An arm's repeats. Where none came to an output, a recheck that did stands for each."""
        repeats: list[Attempt] = getattr(self, arm)
        recheck = next((attempt for attempt in self.again[arm] if attempt.output), None)
        return [recheck] * len(repeats) if recheck and not any(a.output for a in repeats) else repeats


def key_of(case: Case) -> CaseKey:
    return case.trace.trace_id, case.turn, case.step
