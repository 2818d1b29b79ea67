"""From a pair's attempts to its scores, as the verdict takes them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from math import fsum

from whatifd.base.faults import Fault
from whatifd.base.hashing import digest
from whatifd.config import Config
from whatifd.experiment.outage_gaps import is_lost
from whatifd.experiment.results import Attempt, Pair, Score
from whatifd.replay.case import traces_of
from whatifd.traces.trace import Trace
from whatifd.verdict.facts import MetricSpec
from whatifd.verdict.outcome import ArmScores, Causes, Missing, Outcome, Resource, shares_of
from whatifd.verdict.slices import slices_of


class Suite:
    """The metrics that the scorers gave. The parts of a dict score share their metric's weight."""

    def __init__(self, config: Config, results: Sequence[Pair]) -> None:
        self._config = config
        self.traces = traces_of(result.case for result in results)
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
        self._shares = shares_of(result.key for result in results)

    @cached_property
    def _contents(self) -> dict[str, str]:
        return _contents(self.traces, gets_metadata=self._config.target.runs_users_code)

    def outcome(self, result: Pair) -> Outcome:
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
            weight=self._shares[result.key],
            content=self._contents[case.trace.trace_id],
            causes=_causes(result),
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

    def _arms(self, result: Pair, names: Sequence[str]) -> ArmScores:
        recorded = result.recorded
        is_separate = recorded and all(attempt is not recorded for attempt in result.control)
        is_waived = bool(recorded and recorded.is_waived)
        return ArmScores(
            recorded=self.score(recorded, names) if recorded and is_separate and not is_waived else None,
            is_recording_waived=is_waived,
            control=tuple(self.score(attempt, names) for attempt in result.control),
            candidate=tuple(self.score(attempt, names) for attempt in result.candidate),
            control_again=tuple(self.score(attempt, names) for attempt in result.again["control"]),
            candidate_again=tuple(self.score(attempt, names) for attempt in result.again["candidate"]),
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


def _contents(traces: Sequence[Trace], *, gets_metadata: bool) -> dict[str, str]:
    """For each trace, a hash of what the agent was given.

    Metadata that differs may be input to a user's runner, or mere ids. The recorded answers tell which.
    """
    alike: defaultdict[str, list[Trace]] = defaultdict(list)
    for trace in traces:
        given = [m for m in trace.conversation if m.get("role") != "assistant"]
        parts = [(m.get("role"), m.get("content"), m.get("rendered")) for m in given]
        alike[digest(parts, trace.expected)].append(trace)
    contents = {}
    for shared, group in alike.items():
        may_differ = gets_metadata and any(trace.metadata != group[0].metadata for trace in group)
        for trace in group:
            answers = [m.get("content") for m in trace.conversation if m.get("role") == "assistant"]
            contents[trace.trace_id] = digest(shared, answers or trace.metadata) if may_differ else shared
    return contents


def _causes(result: Pair) -> Causes | None:
    control, candidate = ([f for a in arm for f in a.faults] for arm in (result.control, result.candidate))
    if not (control or candidate):
        return None
    first, *others = (attempt.output for attempt in (*result.control, *result.candidate))
    return Causes(
        control=_label(control),
        candidate=_label(candidate),
        lost=any(map(is_lost, (*control, *candidate))),
        same_output=first is not None and all(output == first for output in others),
    )


def _label(faults: list[Fault]) -> str:
    """Without an exception's line number, which an edit above it would move."""
    kinds = {digest(fault.code, re.sub(r":\d+", "", fault.summary))[:8] for fault in faults}
    return " ".join(sorted(kinds))


def _use(result: Pair) -> dict[Resource, tuple[float, float]]:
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
        "turn": [len(r.output.turns) for r in replays if r.output and r.output.turns],
    }
    return {resource: fsum(values) / len(values) for resource, values in figures.items() if values}
