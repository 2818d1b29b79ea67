"""A comparison's report. The object and its JSON have the same names."""

from typing import Any, Literal

from pydantic import Field

from whatifd.base.estimate import Estimate
from whatifd.base.record import Record
from whatifd.config.reporting import Profile
from whatifd.config.root import Goal
from whatifd.report.data import ArmEvidence, Spend
from whatifd.result import Report
from whatifd.types.manifest import RunManifest
from whatifd.verdict.records import Finding, VerdictState

State = Literal["settled", "unfinished", "set_aside", "failed", "no_price", "unchanged"]


class Figures(Record):
    """An agent's cost and speed on the baseline's traces. The judge's calls are not in them."""

    cost_per_1000_usd: float | None = Field(None, description="For 1,000 traces. None where it is unknown.")
    latency_median_s: float | None = None
    latency_p95_s: float | None = None


class CandidateResult(Figures):
    """One row of the table. Only a candidate that is `settled` can be Ship or Don't Ship."""

    name: str
    verdict_state: VerdictState
    state: State
    summary: str = Field(description="The reason for the verdict, or for having none.")
    fix: str | None = None
    traces: int = Field(description="How many it ran on, apart from the probes'.")
    mean_delta: float | None = Field(None, description="Against the control, on the baseline cohort.")
    ci_lower: float | None = None
    ci_upper: float | None = None
    failure_delta: Estimate | None = Field(None, description="The same on a rescue's failure cohort.")
    saving: float | None = Field(None, description="The share of today's cost; below 0 where it costs more.")
    change: dict[str, Any] = Field(description="Its block for the config.")


class Output(Record):
    """One arm's score for one case and, under review and forensic, what it answered."""

    score: float | None
    evidence: ArmEvidence | None = None


class CaseOutputs(Record):
    """One case under today's agent and under each candidate that ran it."""

    trace_id: str
    cohort: str
    turn: int | None = None
    step: int | None = None
    input: str | None = None
    today: Output
    candidates: dict[str, Output]


class CompareData(Record):
    """Which candidate to take, and what each one showed."""

    schema_version: Literal[1] = 1
    verdict_state: VerdictState = Field(description="ship with a choice, dont_ship if all are harmed.")
    choice: str | None
    choose: Goal
    summary: str
    failed_to_run: bool = Field(False, description="It has no choice, and was stopped or could run nothing.")
    profile: Profile = "default"
    expected_delta: float | None = Field(
        None, description="Under best: the choice's delta, less the luck of having come first."
    )
    ties: list[str] = Field(default_factory=list, description="Under best: those it does not clearly beat.")
    candidates: list[CandidateResult]
    today: Figures
    findings: list[Finding] = Field(default_factory=list)
    traces: list[CaseOutputs] = Field(default_factory=list)
    choice_report: Report | None = Field(None, description="The choice's own report, as fork would give it.")
    spend: Spend
    runtime: RunManifest

    @property
    def chosen(self) -> CandidateResult | None:
        return next((each for each in self.candidates if each.name == self.choice), None)
