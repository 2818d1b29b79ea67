"""What the page's script is given: a row for each case, and what its filters need."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from whatifd.report import probes, wording
from whatifd.report.alignment import aligned_calls, in_key_order, turn_rows
from whatifd.report.data import Evidence, ReportData, TraceResult
from whatifd.verdict.observed import Failure

Row = dict[str, Any]
EvidenceReader = Callable[[Sequence[TraceResult]], Iterator[TraceResult]]
"""Gives the same rows with their evidence."""


def table_data(report: ReportData) -> dict[str, Any]:
    return {
        "unit": wording.unit(report),
        "epsilon": report.decision_policy.practical_delta_epsilon,
        "gate": fallen_gate(report) or "",
        "probes": [(probes.name(p), p.trace_ids) for p in probes.ordered(report) if p.trace_ids],
    }


def table_rows(report: ReportData, with_evidence: EvidenceReader) -> Iterator[Row]:
    """The worst first."""
    failures, epsilon = wording.failures_by_case(report), report.decision_policy.practical_delta_epsilon
    ranked = sorted(report.all_traces, key=lambda row: (wording.loss(row), row.trace_id, row.turn or 0))
    return (_row(trace, failures.get(trace.case, []), epsilon) for trace in with_evidence(ranked))


def moves(report: ReportData) -> dict[str, list[tuple[str, float | None]]]:
    """How each case moved, and its delta, by cohort."""
    failures, epsilon = wording.failures_by_case(report), report.decision_policy.practical_delta_epsilon
    by_cohort = defaultdict(list)
    for trace in report.traces:
        movement = _movement(trace, failures.get(trace.case, []), epsilon)
        by_cohort[trace.cohort].append((movement, trace.delta))
    return by_cohort


def fallen_gate(report: ReportData) -> str | None:
    """The gate that stands in the way, if it fell by more than the suite score shows."""
    falls = [
        (metric.delta.mean, metric.name)
        for cohort in report.cohort_results
        for metric in cohort.metrics
        if metric.passed is False and metric.delta and metric.delta.mean < min(cohort.mean_delta or 0, 0)
    ]
    falls += [
        (probe.mean_delta or 0, probe.metric)
        for probe in report.probes
        if probe.metric and probe.state in ("harmed", "falling")
    ]
    if not falls and report.verdict_state != "ship" and not wording.worst_traces(report):
        # A gate may block in one slice only, and then nothing else shows a fall.
        gates = (metric for cohort in report.cohort_results for metric in cohort.metrics if metric.gate)
        falls = [(gate.delta.mean, gate.name) for gate in gates if gate.delta and gate.delta.mean < 0]
    return min(falls)[1] if falls else None


def _movement(trace: TraceResult, failures: list[Failure], epsilon: float) -> str:
    crashed = any((f.arm, f.stage, f.kind) == ("candidate", "replay", "error") for f in failures)
    return "error" if crashed else wording.movement(trace, epsilon)


def _row(trace: TraceResult, failures: list[Failure], epsilon: float) -> Row:
    row = {key: value for key, value in vars(trace).items() if value is not None}
    row.update(
        name=wording.case_name(trace), movement=_movement(trace, failures, epsilon), loss=wording.loss(trace)
    )
    if not trace.recording_skipped:
        del row["recording_skipped"]
    if trace.is_screened:
        row["screened"] = True
    if trace.evidence:
        row.update(_content(trace.evidence))
    if failures:
        row["failures"] = [
            {
                "arm": failure.arm,
                "cause": wording.cause(failure),
                "summary": failure.summary,
                "detail": failure.detail,
                "is_miss": wording.is_miss(failure),
                "times": times,
            }
            for failure, times in Counter(failures).items()
        ]
    return row


def _content(evidence: Evidence) -> Row:
    evidence = in_key_order(evidence)
    if evidence.first_repeat:
        evidence = evidence.model_copy(update={"first_repeat": {}})
    turns = turn_rows(evidence)
    calls = (
        {"turn_calls": list(map(aligned_calls, turns))} if turns else {"calls": aligned_calls(evidence.arms)}
    )
    row: Row = {"evidence": evidence, "reference": evidence.reference, **calls}
    if repeats := {name: wording.repeats(arm) for name, arm in evidence.arms.items() if arm.repeats}:
        row["repeats"] = repeats
    if turns:
        row["lengths"] = {name: wording.turn_counts(arm.turns) for name, arm in evidence.arms.items()}
    return row
