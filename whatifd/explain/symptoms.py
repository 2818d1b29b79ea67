"""The cases that moved in a run, and how to tell the same move in another replay."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import sqrt

from whatifd.base.estimate import TOLERANCE
from whatifd.report.data import ReportData, TraceResult
from whatifd.verdict.outcome import CaseKey

_LEAST_NOISE, _MOST_NOISE = 0.03, 0.35
_BLOCKING = ("harmed", "falling")


@dataclass(frozen=True)
class Symptom:
    """One case's move in the suite score, or in the gate `metric`. A missing score counts as 0.

    `probe` is the seed of a probe that tried it, and blocked the change.
    """

    row: TraceResult
    metric: str | None
    control: float
    candidate: float
    probe: str | None = None

    @property
    def move(self) -> float:
        return self.candidate - self.control

    def shows_in(self, score: float) -> bool:
        """Whether a score is nearer to the candidate's than to the control's."""
        return (score - (self.control + self.candidate) / 2) * self.move > 0


def worse_cases(report: ReportData) -> list[Symptom]:
    """The worst first, after those of the probes and slices that blocked the change."""
    gates = {metric.name for cohort in report.cohort_results for metric in cohort.metrics if metric.gate}
    probed, slices, lost = _probed(report), _fallen_slices(report), _lost(report)
    falls = (min(_moves(row, gates), key=lambda s: s.move, default=None) for row in report.all_traces)
    worse = [
        replace(s, probe=probed.get(s.row.trace_id))
        for s in falls
        if s and s.move < -_least_move(report) and s.row.case not in lost
    ]
    return sorted(worse, key=lambda s: (s.probe is None and slices.isdisjoint(s.row.slices), s.move))


def hints_at_harm(report: ReportData) -> bool:
    """False for a verdict that only lacks traces, where about as many cases got better as worse."""
    if report.verdict_state == "dont_ship" or _probed(report) or _fallen_slices(report):
        return True
    rows = [row for row in report.traces if row.cohort == "baseline"]
    better = sum(move.move > _least_move(report) for row in rows for move in _moves(row, ()))
    # By chance alone, the two counts differ by about the root of their sum.
    return len(worse_cases(report)) - better > sqrt(2 * better)


def fixed_cases(report: ReportData) -> list[Symptom]:
    """Those of the failure cohort that gained, the most first."""
    moves = (move for row in report.traces if row.cohort == "failure" for move in _moves(row, ()))
    return sorted((s for s in moves if s.move > _least_move(report)), key=lambda s: -s.move)


def varied(symptoms: Sequence[Symptom], most: int) -> list[Symptom]:
    """The first few, taking turns among kinds of case, since a second culprit may harm only a rare kind."""
    seen, turns = Counter[object](), []
    for symptom in symptoms:
        kind = symptom.row.slices, symptom.row.cohort, symptom.metric, symptom.probe
        turns.append(max(seen[kind], most * seen[symptom.row.trace_id]))
        seen.update([kind, symptom.row.trace_id])
    return [symptoms[n] for n in sorted(range(len(symptoms)), key=turns.__getitem__)[:most]]


def noise_of(report: ReportData) -> float:
    """About how often a replay scores low by chance: the control fell below production or the change."""
    rows, least = [row for row in report.traces if row.cohort == "baseline"], _least_move(report)
    low = sum(
        row.control is None or max(row.recorded or 0, row.candidate or 0) - row.control > least
        for row in rows
    )
    return min(max((low + 0.5) / (len(rows) + 2), _LEAST_NOISE), _MOST_NOISE)


def error_label(code: str, summary: str) -> str:
    """Without an exception's line number, which differs from one subset of the edits to the next."""
    return f"{code} {re.sub(r':[0-9]+', '', summary)}"


def _moves(row: TraceResult, gates: Iterable[str]) -> list[Symptom]:
    metrics = row.metrics or {}
    arms = [(None, row.control, row.candidate)]
    of_gates = [
        (name, metrics[name].control, metrics[name].candidate) for name in sorted(gates) if name in metrics
    ]
    return [Symptom(row, name, old, new or 0) for name, old, new in (*arms, *of_gates) if old is not None]


def _probed(report: ReportData) -> dict[str, str]:
    """For each trace of a probe that blocked the change, that probe's seed."""
    return {name: p.seed for p in report.probes if p.state in _BLOCKING for name in p.trace_ids}


def _fallen_slices(report: ReportData) -> set[str]:
    return {s.name for cohort in report.cohort_results for s in cohort.slices if s.harmed or s.suspect}


def _lost(report: ReportData) -> set[CaseKey]:
    """The cases whose candidate lacks a score through no fault of its own."""
    stages: defaultdict[CaseKey, set[str]] = defaultdict(set)
    for failure in report.all_failures:
        if failure.arm == "candidate":
            stages[failure.trace_id, failure.turn, failure.step].add(failure.stage)
    return {row.case for row in report.all_traces if row.candidate is None and stages[row.case] == {"score"}}


def _least_move(report: ReportData) -> float:
    return report.decision_policy.practical_delta_epsilon + TOLERANCE
