"""What a verdict needs besides the scores, and what it gives."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from whatifd.types.manifest import Shape
from whatifd.types.methodology import ControlMethod
from whatifd.types.policy import DecisionPolicy, TrustFloor
from whatifd.verdict.observed import ArmStats, CacheSummary, Failure
from whatifd.verdict.outcome import Arm, CaseKey, Outcome
from whatifd.verdict.records import CohortResult, Finding, Look, VerdictState

ProbedSlice = Literal["cleared", "confirmed", "no_traces"]
"""What more traces showed of a suspect slice. Where there are none, the verdict may ask for rechecks."""


@dataclass(frozen=True)
class CohortPlan:
    """Where a cohort stands in its schedule.

    Attributes:
        sizes: The number of traces planned at each look.
        look: This look's index in `sizes`.
        earlier: The looks before this one.
        ran_out: The source has no more traces for this cohort.
        has_revisit: The last look takes other turns and repeats of the same traces. Its size counts a trace
            once for each.
    """

    sizes: tuple[int, ...]
    look: int = 0
    earlier: Sequence[Look] = ()
    ran_out: bool = False
    has_revisit: bool = False

    @property
    def trace_sizes(self) -> tuple[int, ...]:
        """The sizes of the looks that take new traces."""
        return self.sizes[:-1] if self.has_revisit else self.sizes

    @property
    def has_more_traces(self) -> bool:
        """Whether a later look takes new traces."""
        return self.look + 1 < len(self.trace_sizes)

    @property
    def is_revisit(self) -> bool:
        return self.has_revisit and not self.can_grow

    def following(self, looks: Sequence[Look]) -> Self:
        return replace(self, look=self.look + 1, earlier=looks)

    @property
    def can_grow(self) -> bool:
        return self.look + 1 < len(self.sizes)


@dataclass(frozen=True)
class MetricSpec:
    """One named metric. A gate must pass by itself."""

    name: str
    weight: float = 1
    gate: bool = False


def _callers_control() -> ControlMethod:
    return ControlMethod(
        mode="caller", verified=True, description="The caller supplied the control's scores."
    )


@dataclass(frozen=True, kw_only=True)
class Facts:
    """The settings of a run, and what the pipeline saw during it.

    Attributes:
        plans: A cohort with no plan has a fixed size.
        failures: Why outcomes are missing, so that findings can name the cause.
        production_scores: The tracer's own scores of each cohort's traces, in 0..1.
        tagged_failures: How many of the baseline's traces are tagged `failure`.
        can_recheck: Whether the run can replay a case again, in both arms, if the verdict asks.
        accepts_gap: The user accepts a replay that fails where production did not.
        own_repeats: How many of each arm's repeats are this run's. Any after those are earlier runs'.
        revisited: The same for each case that a revisit replayed again, where it is more.
        fixed_set: For a verdict on these very cases, how many of each one's repeats are this run's.
            `own_repeats` is then the least that each gets.
        reached: The baseline cases that each key of `change` reached, under a name such as `change.model`.
        is_probed: Probes take their share of the error budget, and look into the baseline's suspect slices.
        probed_slices: What they found, by the slice's name.
        rivals: How many candidates, this one among them, share the chance of a wrong Ship.
        advice_on_harm: Another way out, to offer where the scores fell.
        harm: Harm that was found outside the cohorts, which gives Don't Ship as theirs does.
        findings: They join the guards' own, by severity.
    """

    shape: Shape = "regression_check"
    policy: DecisionPolicy = field(default_factory=DecisionPolicy)
    floor: TrustFloor = field(default_factory=TrustFloor)
    seed: int = 0
    plans: Mapping[str, CohortPlan] = field(default_factory=dict)
    control: ControlMethod = field(default_factory=_callers_control)
    metrics: Sequence[MetricSpec] = ()
    arms: Sequence[ArmStats] = ()
    cache: CacheSummary = field(default_factory=CacheSummary)
    failures: Sequence[Failure] = ()
    production_scores: Mapping[str, Sequence[float]] = field(default_factory=dict)
    tagged_failures: int = 0
    cost_per_trace_usd: float | None = None
    calls_per_trace: float | None = None
    can_recheck: bool = False
    accepts_gap: bool = False
    own_repeats: int | None = None
    revisited: Mapping[CaseKey, int] = field(default_factory=dict)
    fixed_set: Mapping[CaseKey, int] | None = None
    reached: Mapping[str, Collection[CaseKey]] = field(default_factory=dict)
    is_probed: bool = False
    probed_slices: Mapping[str, ProbedSlice] = field(default_factory=dict)
    rivals: int = 1
    advice_on_harm: Finding | None = None
    harm: Sequence[Finding] = ()
    findings: Sequence[Finding] = ()

    @property
    def cohorts(self) -> tuple[str, ...]:
        """The cohorts that the shape requires."""
        return ("baseline",) if self.shape == "regression_check" else ("failure", "baseline")

    @property
    def gates(self) -> list[str]:
        """The metrics that must pass besides the suite score. A lone metric is the suite score."""
        return [metric.name for metric in self.metrics if metric.gate and len(self.metrics) > 1]

    @property
    def has_config(self) -> bool:
        """Whether a config selected the traces, so that a fix can name its keys."""
        return self.control.mode != "caller"

    def plan(self, cohort: str) -> CohortPlan:
        return self.plans.get(cohort) or CohortPlan(())


@dataclass(frozen=True, kw_only=True)
class Decision:
    """A verdict.

    Attributes:
        rechecks: The replays to make before asking again: a case and an arm for each.
        undecided: The cohorts for which another look could still change it.
        repeats: In a fixed set, the cases to replay before asking again, with how many repeats each needs.
    """

    verdict_state: VerdictState
    summary: str
    cohort_results: list[CohortResult]
    findings: list[Finding]
    rechecks: list[tuple[Outcome, Arm]]
    undecided: list[str]
    repeats: Mapping[CaseKey, int] = field(default_factory=dict)
