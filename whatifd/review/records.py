"""What people's labels say of a run. It holds no trace content."""

from collections.abc import Iterable
from typing import Self

from pydantic import Field

from whatifd.base.estimate import Estimate
from whatifd.base.record import Record
from whatifd.config.reporting import Profile
from whatifd.report.section import Section
from whatifd.verdict.outcome import case_label
from whatifd.verdict.records import VerdictState


class LabelCounts(Record):
    """How often the candidate's output was labelled better than the control's, the same, or worse."""

    better: int = 0
    same: int = 0
    worse: int = 0

    @classmethod
    def of(cls, values: Iterable[int]) -> Self:
        every = list(values)
        return cls(better=every.count(1), same=every.count(0), worse=every.count(-1))

    @property
    def total(self) -> int:
        return self.better + self.same + self.worse

    def __str__(self) -> str:
        return f"{self.better:,} better, {self.same:,} the same and {self.worse:,} worse"


class CohortLabels(Record):
    """One cohort's net wins: the share of pairs that the candidate wins, less the share that it loses.

    Each interval holds at `decision.confidence`, over both of its sides.
    """

    name: str
    counts: LabelCounts = Field(description="The random labels on this run's outputs.")
    skipped: int = 0
    waiting: int = Field(0, description="Labels that join the estimate once the pairs before them have one.")
    other_outputs: LabelCounts = Field(
        default_factory=LabelCounts, description="Random labels on other runs' outputs of the same change."
    )
    judge: Estimate | None = None
    labels_alone: Estimate | None = None
    corrected: Estimate | None = Field(None, description="The judge's net wins, corrected by the labels.")

    @property
    def note(self) -> str:
        parts = [
            self.counts.total and f"the candidate was labelled {self.counts}",
            self.skipped and f"{self.skipped:,} skipped, which widens the interval",
            self.waiting
            and f"{self.waiting:,} will count once whatifd review has filled the gaps in the sample",
            self.other_outputs.total and f"other outputs of this change were labelled {self.other_outputs}",
        ]
        return f"In the {self.name} cohort, {'; '.join(part for part in parts if isinstance(part, str))}."


class LabelledPair(Record):
    """One label beside the judge's view. Each is 1 where the candidate is better, and -1 where worse."""

    trace_id: str
    turn: int | None = None
    step: int | None = None
    label: int
    judge: int
    picked: bool = Field(False, description="A person chose the pair, so it is in no estimate.")

    @property
    def name(self) -> str:
        return case_label(self.trace_id, self.turn, self.step)


class Labels(Section):
    """The labels that `whatifd review` took, and the judge's figures corrected by them."""

    change: list[str] = Field(
        default_factory=list, description="Hashes. Runs of one change share at least one."
    )
    parts: list[str] = Field(
        default_factory=list, description="Hashes of each place, sentence, setting and line that it changes."
    )
    steady: list[str] = Field(
        default_factory=list, description="Hashes of a fixed set's cases whose repeats all came out alike."
    )
    cohorts: list[CohortLabels] = Field(default_factory=list, description="Those that have random labels.")
    picked: LabelCounts = Field(default_factory=LabelCounts, description="On pairs that a person chose.")
    pairs: list[LabelledPair] = Field(default_factory=list)
    verdict_without: VerdictState | None = Field(None, description="Where the labels changed the verdict.")
    summary_without: str | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.cohorts or self.picked.total)

    @property
    def notes(self) -> list[str]:
        """The counts, as sentences."""
        notes = [cohort.note for cohort in self.cohorts]
        if self.picked.total:
            notes.append(f"Pairs that you picked, which are in no estimate: {self.picked}.")
        return notes

    def cut(self, profile: Profile) -> Self:
        """The minimal profile names no trace."""
        return self.model_copy(update={"pairs": [], "steady": []}) if profile == "minimal" else self
