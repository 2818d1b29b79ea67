"""The disclosure of how a verdict was reached."""

from typing import Literal

from pydantic import Field

from whatifd.base.record import Record

ControlMode = Literal["builtin", "ref", "replay", "recorded", "baseline", "caller"]


class ControlMethod(Record):
    """What the candidate was compared with."""

    mode: ControlMode
    verified: bool = Field(description="Whether the control is known to lack the change.")
    description: str
    ref: str | None = Field(None, description="The base commit, or the baseline run.")
    repeats: int = 1

    @property
    def is_replayed(self) -> bool:
        return self.mode not in ("recorded", "baseline")


class BootstrapMethod(Record):
    """How the intervals were made."""

    method: str
    draws: int = Field(0, description="0 where the quantiles are computed and not sampled.")
    seed: int
    confidence: float = Field(description="Of each one-sided bound, before any sharing between looks.")


class JudgeMethod(Record):
    """Who scored the outputs, and what is known of its quality."""

    description: str
    model: str | None = Field(None, description="None where no judge model was used.")
    rubric_id: str | None = None
    rubric_hash: str | None = None
    sees_original: bool | None = None
    reliability: str = "not measured"
    planted_damage: str = "not measured"
    length_bias: str = "not measured"
    label_agreement: str = "not measured"


class Methodology(Record):
    """Derived from what ran."""

    cohorts: tuple[str, ...]
    primary_endpoints: list[str]
    unit_of_analysis: str
    control: ControlMethod
    bootstrap: BootstrapMethod
    multiplicity: str
    judge: JudgeMethod | None
    causal_claim_scope: str
    limitations: list[str]
