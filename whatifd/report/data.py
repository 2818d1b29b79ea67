"""A run's report. The object and its JSON have the same names."""

from typing import Literal

from pydantic import Field, SerializeAsAny

from whatifd.base.record import Record
from whatifd.config.reporting import Profile
from whatifd.report.section import Renderer, Section
from whatifd.types.manifest import RunManifest, Shape
from whatifd.types.methodology import Methodology
from whatifd.types.policy import DecisionPolicy, TrustFloor
from whatifd.verdict.observed import ArmStats, CacheSummary, Failure
from whatifd.verdict.outcome import Arm, CaseKey
from whatifd.verdict.probe_results import ProbeResult
from whatifd.verdict.records import CohortResult, Finding, VerdictState

ARMS: tuple[Arm, ...] = ("recorded", "control", "candidate")
PROBE = "probe"
"""The `cohort` of a trace that only a probe tried."""
SECTION_FIELDS = ("explanation", "change", "behaviour", "labels", "impact", "history")
LEADING_SECTIONS: tuple[str, ...] = ("explanation", "labels")
"""Those that the page sets right under the verdict. The others follow the traces."""


class CallEvidence(Record):
    """One tool call, with its arguments and result as text."""

    name: str
    args: str
    output: str | None
    error: bool = False


class TurnEvidence(Record):
    """A user's message in a whole conversation, and what the agent did next."""

    user: str
    is_simulated: bool = Field(False, description="A model wrote the user's message.")
    text: str = ""
    tool_calls: list[CallEvidence] = Field(default_factory=list)


class ArmEvidence(Record):
    """What one arm answered, and why it got its score.

    With repeats, the worst: gates first, then the score.
    """

    text: str
    tool_calls: list[CallEvidence] = Field(default_factory=list)
    reasoning: str | None = None
    partial: bool = Field(False, description="The replay was cut short, as by a tool miss or a crash.")
    repeats: list[float | None] = Field(default_factory=list, description="Each one's score, if several.")
    repeat: int = Field(0, description="Which of those this is, from 0.")
    turns: list[TurnEvidence] = Field(default_factory=list, description="Only of a whole conversation.")


class Evidence(Record):
    """A case's content."""

    input: str
    history: list[tuple[str, str]] = Field(default_factory=list, description="Role and text.")
    steps: list[tuple[str, str]] = Field(default_factory=list, description="From the input to a later step.")
    metadata: dict[str, str] = Field(default_factory=dict)
    recorded: ArmEvidence | None = None
    control: ArmEvidence | None = None
    candidate: ArmEvidence | None = None
    parts_at: int | None = Field(
        None, description="The first turn, from 0, in which the candidate's conversation is another."
    )
    first_repeat: dict[Arm, ArmEvidence] = Field(
        default_factory=dict, description="Where the worst repeat is not the first. Labels are of the first."
    )

    @property
    def arms(self) -> dict[Arm, ArmEvidence]:
        """The arms that gave an output."""
        return {name: arm for name in ARMS if (arm := getattr(self, name))}

    @property
    def reference(self) -> Arm:
        """The arm that the candidate is set against: the control, unless it has nothing to show."""
        control = self.control
        return "control" if control and (control.text or control.tool_calls or control.turns) else "recorded"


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
    slices: tuple[str, ...] = Field((), description="The slices that the case is in.")
    url: str | None = None
    metrics: dict[str, MetricScores] | None = None
    recording_skipped: bool = Field(False, description="Both arms scored high, so it needed no score.")
    evidence: Evidence | None = Field(None, description="Trace content: only under review and forensic.")

    @property
    def case(self) -> CaseKey:
        return self.trace_id, self.turn, self.step

    @property
    def is_screened(self) -> bool:
        """Whether a probe has only the candidate's score, as where that is too high to hide a fall."""
        return self.cohort == PROBE and self.control is None and self.candidate is not None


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
    probes: list[ProbeResult] = Field(default_factory=list)
    probe_traces: list[TraceResult] = Field(default_factory=list, description="Those that are in no cohort.")
    probe_failures: list[Failure] = Field(default_factory=list)
    arms: list[ArmStats] = Field(default_factory=list)
    spend: Spend | None = None
    cache_summary: CacheSummary = Field(default_factory=CacheSummary)
    explanation: SerializeAsAny[Section] | None = None
    change: SerializeAsAny[Section] | None = None
    behaviour: SerializeAsAny[Section] | None = None
    labels: SerializeAsAny[Section] | None = None
    impact: SerializeAsAny[Section] | None = None
    history: SerializeAsAny[Section] | None = None
    trust_floor: TrustFloor
    decision_policy: DecisionPolicy
    runtime: RunManifest
    methodology: Methodology

    @property
    def all_traces(self) -> list[TraceResult]:
        """The cohorts' and the probes'."""
        return [*self.traces, *self.probe_traces]

    @property
    def all_failures(self) -> list[Failure]:
        return [*self.failures, *self.probe_failures]

    @property
    def sections(self) -> dict[str, Section]:
        """The features' sections that the report has, by field name."""
        return {name: value for name, value in self if isinstance(value, Section)}

    @property
    def shown_sections(self) -> list[tuple[Renderer, Section]]:
        """Those that this class can render, in reading order."""
        sections = self.sections
        return [(renderer, sections[name]) for name, renderer in self.renderers().items() if name in sections]

    @classmethod
    def renderers(cls) -> dict[str, Renderer]:
        """Each section that this class reads and shows, by its field's name."""
        return {}
