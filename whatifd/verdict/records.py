"""A verdict's parts: findings, and the estimates behind them."""

from typing import Literal

from pydantic import Field

from whatifd.base.estimate import Estimate
from whatifd.base.record import Record

VerdictState = Literal["ship", "dont_ship", "inconclusive"]
Severity = Literal["info", "degrades_trust", "blocks_ship", "blocks_all"]


class Finding(Record):
    """One thing that the run found. Neither `message` nor `fix` holds trace content.

    `blocks_ship` rules out Ship. `blocks_all` rules out Don't Ship as well.
    """

    code: str
    severity: Severity
    message: str
    fix: str | None = Field(None, description="What to do next. Lines after the first are config lines.")
    cohort: str | None = None

    @property
    def blocks(self) -> bool:
        return self.severity in ("blocks_ship", "blocks_all")


class Look(Record):
    """One look of a sequential run."""

    traces: int
    mean_delta: float | None
    ci_lower: float | None
    ci_upper: float | None
    state: Literal["passes", "harmed", "undecided"]
    only_for_harm: bool = Field(
        False, description="It had too few clusters to pass, even if every case tied."
    )


class MetricResult(Record):
    """One metric in one cohort."""

    name: str
    weight: float
    gate: bool
    control_mean: float | None
    candidate_mean: float | None
    delta: Estimate | None
    passed: bool | None = Field(description="None for a metric that is only descriptive.")


class SliceResult(Record):
    """The delta in one group of a cohort's cases."""

    name: str = Field(description="tag:<tag>, tool:<name> or metadata.<key>:<value>.")
    delta: Estimate
    harmed: bool
    suspect: bool = Field(False, description="It fell far, but on too little evidence to tell from chance.")


class CohortResult(Record):
    """What happened in one cohort. Counts are of cases: one for each trace, unless it gave several."""

    name: str
    selected: int
    replayed: int
    scored: int
    clusters: int
    improved_count: int
    unchanged_count: int
    regressed_count: int
    mean_delta: float | None
    median_delta: float | None
    ci_lower: float | None
    ci_upper: float | None
    floor_passed: bool
    state: Literal["passes", "harmed", "undecided"]
    recorded_mean: float | None = None
    recordings_skipped: int = Field(
        0, description="The recordings that needed no score. With any, there is no recorded_mean."
    )
    control_mean: float | None = None
    candidate_mean: float | None = None
    regressed: Estimate | None = Field(None, description="The share made worse, net of the control.")
    rescued: Estimate | None = Field(None, description="The share made better, net of the control.")
    view: Literal["A", "B", "C"] = Field("A", description="How the figures treat missing outcomes.")
    ci_confidence: tuple[float, float] | None = Field(
        None, description="The confidence of ci_lower and of ci_upper, after any sharing of the error budget."
    )
    traces_needed: int | None = Field(None, description="About how many traces in all would settle it.")
    looks: list[Look] = Field(default_factory=list)
    metrics: list[MetricResult] = Field(default_factory=list)
    slices: list[SliceResult] = Field(default_factory=list)
