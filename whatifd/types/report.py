"""A run's report. The object and its JSON have the same names."""

from typing import Literal

from pydantic import Field

from whatifd.types.case import Arm, Served
from whatifd.types.history import CaseKey, History
from whatifd.types.impact import ImpactReport
from whatifd.types.manifest import RunManifest, Shape
from whatifd.types.methodology import Methodology
from whatifd.types.policy import DecisionPolicy, TrustFloor
from whatifd.types.record import Record
from whatifd.types.verdict import CohortResult, Finding, VerdictState

Profile = Literal["minimal", "default", "review", "forensic"]


class Failure(Record):
    """A replay or a score that is missing."""

    trace_id: str
    arm: Arm
    stage: Literal["replay", "score"]
    code: str
    kind: Literal["error", "unknown"]
    turn: int | None = None
    step: int | None = None
    summary: str = Field("", description="An exception's type with file and line, or a tool's name.")
    detail: str | None = Field(None, description="Trace content: only under review and forensic.")


class CallEvidence(Record):
    """One tool call, with its arguments and result as text."""

    name: str
    args: str
    output: str | None
    error: bool = False


class ArmEvidence(Record):
    """What one arm answered, and why it got its score. With repeats, the one that scored lowest."""

    text: str
    tool_calls: list[CallEvidence] = Field(default_factory=list)
    reasoning: str | None = None


class Evidence(Record):
    """A case's content."""

    input: str
    history: list[tuple[str, str]] = Field(default_factory=list, description="Role and text.")
    metadata: dict[str, str] = Field(default_factory=dict)
    recorded: ArmEvidence | None = None
    control: ArmEvidence | None = None
    candidate: ArmEvidence | None = None

    @property
    def arms(self) -> dict[Arm, ArmEvidence]:
        """The arms that gave an output."""
        every: dict[Arm, ArmEvidence | None] = {
            "recorded": self.recorded,
            "control": self.control,
            "candidate": self.candidate,
        }
        return {name: arm for name, arm in every.items() if arm}


class MetricScores(Record):
    """One metric's scores for one case, averaged over repeats."""

    recorded: float | None
    control: float | None
    candidate: float | None


class TraceResult(Record):
    """One case's suite scores, averaged over repeats."""

    trace_id: str
    cohort: str
    recorded: float | None
    control: float | None
    candidate: float | None
    delta: float | None
    turn: int | None = None
    step: int | None = None
    cluster: int | None = Field(None, description="Cases with the same number were resampled together.")
    url: str | None = None
    metrics: dict[str, MetricScores] | None = None
    evidence: Evidence | None = Field(None, description="Trace content: only under review and forensic.")

    @property
    def case(self) -> CaseKey:
        return self.trace_id, self.turn, self.step


class CacheSummary(Record):
    """Counts of the store's use in this run."""

    mode: str = "off"
    replay_hits: int = 0
    replay_misses: int = 0
    score_hits: int = 0
    score_misses: int = 0
    writes: int = 0
    stale_hits: int = Field(0, description="Entries used that were over 30 days old.")
    expired_hits: int = Field(0, description="Entries used past their age limit.")


class ArmStats(Record):
    """Means for each replay of one arm. A figure that the runner does not report is `None`."""

    arm: Arm
    replays: int
    mean_seconds: float | None
    mean_tokens: float | None
    mean_cost_usd: float | None
    tool_use: dict[str, dict[Served, int]] = Field(description="How each tool's calls were served.")


class Spend(Record):
    """What this run paid for. Results taken from the store cost nothing."""

    model_calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None = Field(description="None where a price is unknown.")
    unseen: str | None = Field(None, description="The calls that these figures leave out.")


class ReportData(Record):
    """The verdict, with its evidence and its method."""

    schema_version: Literal[1] = 1
    verdict_state: VerdictState
    summary: str = Field(description="The reason for the verdict, in one sentence.")
    experiment_shape: Shape
    profile: Profile = "default"
    cohort_results: list[CohortResult]
    decision_findings: list[Finding]
    failures: list[Failure] = Field(default_factory=list)
    traces: list[TraceResult]
    arms: list[ArmStats] = Field(default_factory=list)
    spend: Spend | None = None
    cache_summary: CacheSummary = Field(default_factory=CacheSummary)
    impact: ImpactReport | None = None
    history: History | None = None
    trust_floor: TrustFloor
    decision_policy: DecisionPolicy
    runtime: RunManifest
    methodology: Methodology
