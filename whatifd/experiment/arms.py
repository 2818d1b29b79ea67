"""The two sides of a fork."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from whatifd.config import Config
from whatifd.experiment.control import Control, Unsent
from whatifd.replay.case import Case
from whatifd.replay.runners.runner import Runner
from whatifd.replay.variant import Edits, Original, Variant
from whatifd.scoring.identity import applies_rubric
from whatifd.verdict.outcome import Arm


@dataclass(frozen=True, kw_only=True)
class Arms:
    """`choice` says what the control is.

    Where it is not replayed, its runner only tells what it would be given.
    """

    config: Config
    choice: Control
    control: Runner
    candidate: Runner

    @property
    def edits(self) -> Edits:
        return self.candidate.variant.edits

    @property
    def original(self) -> Original:
        return self.candidate.variant.original

    @cached_property
    def spare_recordings(self) -> bool:
        """Whether a recording may go unjudged. Whole conversations are always checked against theirs."""
        config = self.config
        if config.scorer.judge_recordings == "always" or config.target.fork == "conversation":
            return False
        return self.choice.is_replayed and any(applies_rubric(config, m) for m in config.scorer.all_metrics)

    def variant(self, arm: Arm) -> Variant:
        return (self.control if arm == "control" else self.candidate).variant

    def differ(self, case: Case) -> bool:
        return self.control.job(case) != self.candidate.job(case)

    def are_alike(self, cases: Iterable[Case]) -> bool:
        """Whether both have the same code, the same packages and the same requests."""
        same_code = (self.choice.mode != "ref" or not self.choice.changed) and not self.config.control.python
        return self.choice.is_replayed and same_code and not any(map(self.differ, cases))

    def unsent(self, cases: Iterable[Case]) -> Unsent:
        """What the builtin runner has to leave out of these cases' recorded requests."""
        found, cases = dict[str, Counter[str]](), list(cases)
        runners = {"control": self.control} if self.choice.is_replayed else {}
        for arm, runner in (runners | {"candidate": self.candidate}).items():
            found[arm] = Counter(name for case in cases for name in runner.unsent(case))
        return Unsent(found.get("control", Counter()), found.get("candidate", Counter()))

    def matched_edits(self, case: Case) -> set[int]:
        """The positions of the prompt edits that find their text in this case."""
        return {n for text in self.candidate.editable_prompts(case) for n in self.edits.edited(text)[1]}
