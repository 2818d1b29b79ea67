"""The one path from outcomes to a report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import fsum
from typing import TypeVar

from whatifd.report.data import PROBE, MetricScores, Spend, TraceResult
from whatifd.report.methodology import derive_methodology
from whatifd.report.result import BaseReport
from whatifd.types.manifest import RunManifest
from whatifd.types.methodology import JudgeMethod
from whatifd.verdict.decide import decide
from whatifd.verdict.facts import Decision, Facts
from whatifd.verdict.outcome import ArmScores, Missing, Outcome

_Report = TypeVar("_Report", bound=BaseReport)


def build_report(
    outcomes: Sequence[Outcome],
    facts: Facts,
    *,
    runtime: RunManifest,
    decision: Decision | None = None,
    judge: JudgeMethod | None = None,
    limitations: Sequence[str] = (),
    urls: Mapping[str, str] | None = None,
    spend: Spend | None = None,
    kind: type[_Report] = BaseReport,  # type: ignore[assignment]
) -> _Report:
    """The uncut report, marked `forensic`. Pass it through `apply_profile` before it leaves the process."""
    decision = decision or decide(outcomes, facts)
    clusters: dict[str, int] = {}
    urls = urls or {}
    traces = [
        case_row(o, clusters.setdefault(o.cluster, len(clusters)), urls.get(o.trace_id)) for o in outcomes
    ]
    return kind(
        verdict_state=decision.verdict_state,
        summary=decision.summary,
        experiment_shape=facts.shape,
        profile="forensic",
        cohort_results=decision.cohort_results,
        decision_findings=decision.findings,
        failures=list(facts.failures),
        traces=traces,
        arms=list(facts.arms),
        spend=spend,
        cache_summary=facts.cache,
        trust_floor=facts.floor,
        decision_policy=facts.policy,
        runtime=runtime.model_copy(update={"experiment_shape": facts.shape}),
        methodology=derive_methodology(facts, decision, traces, judge=judge, limitations=limitations),
    )


def probe_row(outcome: Outcome, url: str | None) -> TraceResult:
    return case_row(replace(outcome, cohort=PROBE), None, url)


def case_row(outcome: Outcome, cluster: int | None = None, url: str | None = None) -> TraceResult:
    recorded, control, candidate = _means(outcome.scores)
    delta = None if control is None or candidate is None else candidate - control
    if outcome.scores.delta_only:
        control = candidate = None
    return TraceResult(
        trace_id=outcome.trace_id,
        cohort=outcome.cohort,
        recorded=recorded,
        control=control,
        candidate=candidate,
        delta=delta if outcome.scores.delta_only else delta and round(delta, 12),
        turn=outcome.turn,
        step=outcome.step,
        cluster=cluster,
        slices=outcome.slices,
        url=url,
        metrics={name: _metric(scores) for name, scores in (outcome.metrics or {}).items()} or None,
        recording_skipped=outcome.scores.is_recording_waived,
    )


def _metric(scores: ArmScores) -> MetricScores:
    recorded, control, candidate = _means(scores)
    return MetricScores(recorded=recorded, control=control, candidate=candidate)


def _means(scores: ArmScores) -> tuple[float | None, float | None, float | None]:
    recorded = None if isinstance(scores.recorded, Missing) else scores.recorded
    return recorded, _mean(scores.control), _mean(scores.candidate)


def _mean(repeats: tuple[float | Missing, ...]) -> float | None:
    if len(repeats) == 1:
        return None if isinstance(repeats[0], Missing) else repeats[0]
    known = [score for score in repeats if not isinstance(score, Missing)]
    return fsum(known) / len(known) if known else None
