"""What is known of each case, filled in as it lands, and the outcomes that follow from it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum

from whatifd.config import Config
from whatifd.contract import ReplayOutput
from whatifd.decision import MetricSpec, slices_of
from whatifd.scoring.values import Grade
from whatifd.types.case import Arm, Case, Replay
from whatifd.types.outcome import ArmScores, Missing, Outcome, Resource

Score = float | Missing


@dataclass(slots=True)
class Attempt:
    """One output of one arm. It comes from a `replay` or the recording; a baseline run's has only `given`."""

    output: ReplayOutput | None = None
    replay: Replay | None = None
    grades: dict[str, Grade] = field(default_factory=dict)
    given: Mapping[str, Score] | None = None


@dataclass(slots=True)
class CaseResult:
    """`is_new` marks a case that the baseline run lacks, which stays out of the verdict."""

    case: Case
    recorded: Attempt | None = None
    control: list[Attempt] = field(default_factory=list)
    candidate: list[Attempt] = field(default_factory=list)
    is_new: bool = False

    def attempts(self) -> Iterator[tuple[Arm, Attempt]]:
        """Each once, though the recording may serve as the control."""
        if self.recorded:
            yield "recorded", self.recorded
        yield from (("control", attempt) for attempt in self.control if attempt is not self.recorded)
        yield from (("candidate", attempt) for attempt in self.candidate)


class Suite:
    """The metrics that the scorers gave. The parts of a dict score share their metric's weight."""

    def __init__(self, config: Config, results: Sequence[CaseResult]) -> None:
        self._config = config
        grades = [
            pair for result in results for _, attempt in result.attempts() for pair in attempt.grades.items()
        ]
        self._sources: dict[str, tuple[str, str]] = {}
        self.metrics: list[MetricSpec] = []
        for metric in config.scorer.all_metrics:
            parts = sorted(
                {part for name, grade in grades if name == metric.name for part in grade.values}
            ) or [""]
            prefix = f"{metric.name}." if config.scorer.metrics else ""
            for part in parts:
                name = prefix + part if part and len(parts) > 1 else metric.name
                self._sources[name] = metric.name, part
                self.metrics.append(MetricSpec(name, metric.weight / len(parts), metric.gate))
        self._weights = {metric.name: metric.weight for metric in self.metrics if metric.weight}

    def outcome(self, result: CaseResult) -> Outcome:
        case, policy = result.case, self._config.decision
        by_metric = (
            {name: self._arms(result, [name]) for name in self._sources} if len(self.metrics) > 1 else None
        )
        return Outcome(
            trace_id=case.trace.trace_id,
            cohort=case.cohort,
            cluster=case.trace.cluster(policy.cluster_key),
            turn=case.turn,
            step=case.step,
            scores=self._arms(result, list(self._weights)),
            metrics=by_metric,
            use=_use(result),
            slices=slices_of(case.trace, policy, (call.name for call in case.recorded_calls)),
        )

    def score(self, attempt: Attempt, names: Sequence[str] = ()) -> Score:
        """The weighted mean of those metrics, or of all. It is missing if any of them is."""
        names = names or list(self._weights)
        scores = [self._one(attempt, name) for name in names]
        if len(scores) == 1:
            return scores[0]
        known = [score for score in scores if not isinstance(score, Missing)]
        if len(known) < len(scores):
            return Missing.ERROR if Missing.ERROR in scores else Missing.UNKNOWN
        weights = [self._weights[name] for name in names]
        return fsum(w * score for w, score in zip(weights, known, strict=True)) / fsum(weights)

    def _arms(self, result: CaseResult, names: Sequence[str]) -> ArmScores:
        recorded = result.recorded
        is_separate = recorded and all(attempt is not recorded for attempt in result.control)
        return ArmScores(
            recorded=self.score(recorded, names) if recorded and is_separate else None,
            control=tuple(self.score(attempt, names) for attempt in result.control),
            candidate=tuple(self.score(attempt, names) for attempt in result.candidate),
        )

    def _one(self, attempt: Attempt, name: str) -> Score:
        if attempt.given is not None:
            return attempt.given.get(name, Missing.UNKNOWN)
        if attempt.replay and attempt.replay.fault:
            return Missing(attempt.replay.fault.kind)
        metric, part = self._sources[name]
        return (
            attempt.grades[metric].values.get(part, Missing.UNKNOWN)
            if metric in attempt.grades
            else Missing.UNKNOWN
        )


def _use(result: CaseResult) -> dict[Resource, tuple[float, float]]:
    """The control's and the candidate's mean use of whatever both are known to have used."""
    control, candidate = (_means(attempts) for attempts in (result.control, result.candidate))
    return {
        resource: (control[resource], candidate[resource]) for resource in control if resource in candidate
    }


def _means(attempts: Sequence[Attempt]) -> dict[Resource, float]:
    replays = [attempt.replay for attempt in attempts if attempt.replay and not attempt.replay.fault]
    usages = [replay.usage for replay in replays if replay.usage]
    figures: dict[Resource, list[float]] = {
        "latency": [replay.seconds for replay in replays],
        "token": [usage.input_tokens + usage.output_tokens for usage in usages],
        "cost": [usage.cost_usd for usage in usages if usage.cost_usd is not None],
    }
    return {resource: fsum(values) / len(values) for resource, values in figures.items() if values}
