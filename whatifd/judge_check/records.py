"""What `whatifd judge-check` measured. Only a disagreement, which is never stored, may hold trace content."""

from typing import Literal

from pydantic import AwareDatetime, Field

from whatifd.base.estimate import Estimate
from whatifd.base.record import Record

DamageKind = Literal["empty", "cut", "swapped"]
DAMAGE_VERSION = 2
_SLIGHT_KAPPA = 0.2  # Landis and Koch (1977) call agreement up to this "slight".


class Reliability(Record):
    """How far repeated scores of the same output agree."""

    repeats: int
    noise_floor: float = Field(description="95% of the gaps between two scores of one output are within it.")
    changed: Estimate = Field(description="The share of those gaps that are over practical_delta_epsilon.")
    icc: Estimate | None = Field(description="The intraclass correlation; None where no score differs.")


class Damage(Record):
    """Whether the judge scores good answers lower once they are damaged in one way."""

    kind: DamageKind
    noticed: Estimate = Field(description="The share that fell by more than practical_delta_epsilon.")
    mean_drop: float
    needed: float = Field(description="The share that a sound judge notices at least.")
    state: Literal["noticed", "missed", "unclear"]


class Agreement(Record):
    """The judge against labels: a pass or fail for each output, or the better of each pair."""

    kind: Literal["outputs", "pairs"]
    accuracy: Estimate = Field(description="A pair that the judge ties counts as a disagreement.")
    kappa: Estimate | None = Field(description="Cohen's; None where the labels are all the same.")
    spearman: Estimate | None = Field(None, description="Of outputs' scores with their labels.")
    false_pass: Estimate | None = Field(None, description="The share of labelled failures that it passes.")
    false_fail: Estimate | None = Field(None, description="The share of labelled passes that it fails.")
    ties: int | None = None
    unscored: int = Field(description="Labelled items that the judge gave no score for.")

    @property
    def is_poor(self) -> bool:
        """Whether the judge passes most labelled failures, or does little better than chance."""
        if self.false_pass and self.false_pass.mean > 0.5:
            return True
        return self.kappa.mean <= _SLIGHT_KAPPA if self.kappa else self.accuracy.mean <= 0.5


class Disagreement(Record):
    """A label that the judge did not match. It has one output, or the two of a pair."""

    place: str = Field(description="The row of the labels' file.")
    case: str | None = Field(description="The trace, turn and step, where the row names a trace.")
    label: float = Field(description="A grade in 0..1, or the number of the better output.")
    scores: list[float]
    reasons: list[str | None] = Field(description="The judge's, which may quote the trace.")


class JudgeCheck(Record):
    """One judge and rubric. Every bound holds at `confidence` by itself."""

    schema_version: Literal[1] = 1
    checked_at: AwareDatetime
    judge: str | None = Field(description="The judge's fingerprint.")
    rubric: str | None = Field(description="The rubric's fingerprint.")
    confidence: float
    cases: int
    unscored: int = Field(description="The outputs that the judge gave no score for.")
    reliability: Reliability
    damage: list[Damage]
    damage_version: int = Field(1, description="In version 1, `swapped` replaced the tool calls too.")
    length_bias: Estimate | None = Field(description="The move in score when an answer is padded out.")
    agreement: Agreement | None = None

    @property
    def missed(self) -> list[Damage]:
        return [damage for damage in self.damage if damage.state == "missed"]

    @property
    def sound_damage(self) -> list[Damage]:
        """Without the first version's `swapped`, which a sound judge could miss where there were tools."""
        return [each for each in self.damage if self.damage_version > 1 or each.kind != "swapped"]

    @property
    def exit_code(self) -> int:
        """0 if it notices the planted damage, 1 if it is known to miss some or fails the labels, else 2."""
        if self.missed or (self.agreement and self.agreement.is_poor):
            return 1
        return 0 if {damage.state for damage in self.damage} == {"noticed"} else 2
