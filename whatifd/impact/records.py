"""The result of `whatifd impact`."""

from typing import Literal, Self

from pydantic import Field

from whatifd.base.credentials import shown_link
from whatifd.base.record import Record
from whatifd.config.reporting import Profile
from whatifd.report.privacy import excerpt
from whatifd.report.section import Section

Severity = Literal["high", "medium", "low"]
StructuralVerdict = Literal["high", "medium", "low", "no_change", "first_run"]
EvalVerdict = Literal["regression_likely", "expected_impact", "clean"]
EvalState = Literal["passing", "failing", "unscored"]
Component = Literal[
    "model", "parameters", "prompt", "examples", "tool", "skill", "subagent", "output_schema", "workflow"
]
ManifestSource = Literal["file", "id", "ref", "base", "traces", "recorded", "none"]
ChangeKind = Literal["added", "removed", "modified", "unserved"]

RANK: dict[str | None, int] = {"high": 3, "medium": 2, "low": 1, "no_change": 0, "first_run": 0, None: 0}


class SeverityCounts(Record):
    """Traces, each counted once, at its worst severity."""

    high: int = 0
    medium: int = 0
    low: int = 0


class EvalCounts(Record):
    """The affected traces, by their recorded scores."""

    passing: int = 0
    failing: int = 0
    unscored: int = 0


class Change(Record):
    """One difference between the baseline and the candidate."""

    component: Component
    name: str | None = Field(None, description="The tool, skill, subagent or prompt section.")
    kind: ChangeKind = Field(
        description="unserved: recorded use that the candidate refuses; no baseline says why."
    )
    summary: str
    severity: Severity = Field(description="The worst for any trace; with no traces, the worst it could be.")
    counts: SeverityCounts = Field(default_factory=SeverityCounts, description="The traces that it touches.")
    renamed_to: str | None = Field(None, description="The likely new name of something removed.")
    share_rewritten: float | None = Field(None, description="Of a prompt section's words, from 0 to 1.")


class TraceImpact(Record):
    """One affected trace."""

    trace_id: str
    severity: Severity
    reasons: list[str] = Field(description="The worst first. They hold names and JSON paths, never values.")
    turns: list[int] = Field(default_factory=list, description="From 0; empty where all or none are touched.")
    eval_state: EvalState = "unscored"
    url: str | None = None
    excerpt: str | None = Field(None, description="Trace content: only under review and forensic.")


class ImpactBaseline(Record):
    """What the candidate was compared with."""

    source: ManifestSource
    description: str
    hash: str | None = None


class BehavioralCheck(Record):
    """What replaying the high and medium traces would take (`mock`), or what a replay found (`real`)."""

    mode: Literal["mock", "real"]
    traces: int = Field(description="The high and medium traces that can be replayed.")
    share_of_traffic: float
    model_calls: int = Field(description="Estimated, for one turn of each of those: both arms and the judge.")
    cost_usd: float | None = Field(description="Estimated likewise. None where a price is unknown.")
    verdict_state: Literal["ship", "dont_ship", "inconclusive"] | None = None
    summary: str | None = None
    run_id: str | None = Field(None, description="For whatifd view and whatifd show.")
    replayed: dict[str, int] = Field(default_factory=dict, description="The traces replayed, by group.")


class ImpactReport(Section):
    """Which recorded traces a change to the agent's manifest touches."""

    schema_version: Literal[1] = 1
    experiment: str
    check_id: str | None = Field(None, pattern=r"^[\w-]+$", description="For whatifd view, if it was kept.")
    structural_verdict: StructuralVerdict
    eval_verdict: EvalVerdict
    verified: bool = Field(True, description="False where there were no traces, so the diff alone decided.")
    candidate_hash: str = Field(description="The manifest's id.")
    baseline: ImpactBaseline
    changes: list[Change] = Field(default_factory=list)
    prompt_share_rewritten: float | None = Field(None, description="Of the whole prompt, from 0 to 1.")
    unknown: list[str] = Field(default_factory=list, description="What could not be compared, and why.")
    traces_read: int = 0
    filter: str | None = Field(None, description="The terms that picked the agent's traces from the source.")
    traces_left_out: int = Field(0, description="By the filter.")
    window_days: float | None = None
    counts: SeverityCounts = Field(default_factory=SeverityCounts, description="low includes the unaffected.")
    eval_counts: EvalCounts = Field(default_factory=EvalCounts)
    traces: list[TraceImpact] = Field(default_factory=list, description="The affected ones, the worst first.")
    behavioral_check: BehavioralCheck | None = None
    notes: list[str] = Field(default_factory=list)

    def cut(self, profile: Profile) -> Self:
        """Excerpts are masked under review and dropped under default. The minimal profile names no trace."""
        traces = []
        for trace in [] if profile == "minimal" else self.traces:
            text, url = trace.excerpt, trace.url and shown_link(trace.url, trace.trace_id)
            if text and profile != "forensic":
                text = excerpt(text) if profile == "review" else None
            is_same = (text, url) == (trace.excerpt, trace.url)
            traces.append(trace if is_same else trace.model_copy(update={"excerpt": text, "url": url}))
        return self.model_copy(update={"traces": traces})
