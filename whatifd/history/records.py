"""Run records, and the comparison of one run with another."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field

from whatifd.base.record import Record
from whatifd.config.reporting import Profile
from whatifd.report.section import Section
from whatifd.types.manifest import Fingerprints, Shape
from whatifd.verdict.outcome import CaseKey, Missing
from whatifd.verdict.records import VerdictState

Repeats = tuple[Annotated[float, Field(ge=0, le=1)] | Missing, ...]
Status = Literal["clean", "warning", "critical"]
Aspect = Literal["agent", "model", "cases", "judge", "data"]
Difference = Literal["same", "changed", "unknown"]
BaselineSource = Literal["pinned", "same_branch", "fallback_branch", "any_branch"]


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseScores:
    """One case's scores in one run, with an entry for each repeat.

    Attributes:
        cluster: Cases with the same number are resampled together.
        metrics: Each named metric, where there are several.
        slices: Its tags and tools, and a number for its `slice_key` value.
    """

    trace_id: str
    scores: Repeats
    turn: int | None = None
    step: int | None = None
    cohort: str = "baseline"
    cluster: int | None = None
    metrics: dict[str, Repeats] | None = None
    slices: tuple[str, ...] = ()

    @property
    def key(self) -> CaseKey:
        return self.trace_id, self.turn, self.step

    def repeats(self, metric: str | None = None) -> Repeats:
        """The suite's scores, or one metric's."""
        return self.scores if metric is None else (self.metrics or {}).get(metric, (Missing.UNKNOWN,))


class RunSummary(Record):
    """A run record without its cases."""

    schema_version: Literal[1] = 1
    run_id: str
    experiment: str
    experiment_shape: Shape = "regression_check"
    started_at: AwareDatetime
    branch: str | None = None
    commit: str | None = None
    verdict_state: VerdictState
    complete: bool = Field(True, description="False for a run that was stopped, or ran only some cases.")
    passing: bool = Field(description="Whether it can be the last passing run.")
    score: float | None = Field(description="The candidate's mean suite score, with errors as 0.")
    case_count: int
    weights: dict[str, float] = Field(default_factory=dict, description="Each metric's, if several.")
    gates: list[str] = Field(default_factory=list, description="The metrics that must pass by themselves.")
    judge_model: str | None = None
    models: list[str] = Field(default_factory=list, description="The candidate's, the most used first.")
    prompt: str | None = Field(None, description="Where its prompt came from, and a hash. Never its text.")
    cost_per_1000_usd: float | None = Field(None, description="The candidate's, for 1,000 traces.")
    spent_usd: float | None = Field(None, description="What the run paid for, with its judge.")
    fingerprints: Fingerprints = Field(default_factory=Fingerprints)


class RunRecord(RunSummary):
    """What a run leaves in `.whatifd/runs/`. It holds no trace content."""

    cases: list[CaseScores]


class Delta(Record):
    """The move of the suite score or of one metric. An error counts as 0."""

    name: str
    before: float
    after: float
    delta: float
    relative: float | None = Field(description="delta / before; None where before is 0.")
    status: Status
    count: int = Field(description="The cases scored in both runs.")
    ci_lower: float | None = Field(description="None where the two figures are over different cases.")
    ci_upper: float | None
    within_noise: bool = Field(description="Whether the interval holds zero.")


@dataclass(frozen=True, slots=True)
class CaseDelta:
    """The move of one case's suite score. A score that is unknown is `None`."""

    trace_id: str
    turn: int | None
    step: int | None
    before: float | None
    after: float | None
    delta: float | None
    relative: float | None
    status: Status | None


class Comparison(Record):
    """One run against an earlier one, with cases paired by id."""

    before: str = Field(description="A run id or a file.")
    after: str
    changes: dict[Aspect, Difference]
    rejudged: bool = Field(False, description="Whether the earlier outputs were judged again.")
    suite: Delta | None = Field(description="None where the judges differ, or no case is scored in both.")
    metrics: list[Delta] = Field(default_factory=list)
    cases: list[CaseDelta] = Field(default_factory=list, description="The largest drop first.")
    new_cases: list[str] = Field(default_factory=list)
    removed_cases: list[str] = Field(default_factory=list)


class Decay(Record):
    """This run against the best earlier baseline of its line, on the cases that they share."""

    best_run_id: str
    before: float
    after: float
    relative: float | None
    status: Status
    count: int
    comparisons: int = Field(description="How many earlier runs the best was picked from.")
    flagged: bool = Field(description="Whether the drop is over the tolerance, and more than luck explains.")
    changes: dict[Aspect, Difference]


class TrendPoint(Record):
    """One earlier run."""

    run_id: str
    started_at: AwareDatetime
    branch: str | None
    verdict_state: VerdictState
    score: float
    cases: str | None = Field(
        None, description="The fingerprint of its cases. Only equal ones can be compared."
    )


class History(Section):
    """How a run stands against the earlier runs of its experiment."""

    score: float | None = Field(None, description="This run's suite score, with errors as 0.")
    trend: list[TrendPoint] = Field(
        default_factory=list, description="The latest earlier runs under the same judge, oldest first."
    )
    baseline_source: BaselineSource | None = Field(None, description="None without a baseline, and in diff.")
    comparison: Comparison | None = None
    decay: Decay | None = None

    def cut(self, profile: Profile) -> Self:
        """The minimal profile names no case."""
        if profile != "minimal" or not self.comparison:
            return self
        no_cases = self.comparison.model_copy(update={"cases": [], "new_cases": [], "removed_cases": []})
        return self.model_copy(update={"comparison": no_cases})
