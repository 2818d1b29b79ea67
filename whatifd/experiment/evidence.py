"""From each case's results to the report's failures, figures for each arm, and content."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from whatifd.base.usage import Served
from whatifd.contract import ReplayOutput, ToolSpan
from whatifd.experiment.results import Attempt, Pair
from whatifd.experiment.suite import Suite
from whatifd.replay.case import Replay
from whatifd.replay.transcript import mean_turns, simulated_turn_share
from whatifd.report.alignment import parting_turn
from whatifd.report.data import ArmEvidence, CallEvidence, Evidence, TraceResult, TurnEvidence
from whatifd.traces.messages import as_text, text_of, tool_calls_of
from whatifd.traces.trace import Message
from whatifd.verdict.observed import ArmStats, Failure
from whatifd.verdict.outcome import Arm, Missing

_REPLAYED: tuple[Arm, ...] = ("control", "candidate")


def failures_of(results: Sequence[Pair]) -> Iterator[Failure]:
    for result in results:
        for arm, attempt in result.attempts():
            faults = [
                attempt.replay and attempt.replay.fault,
                *(g.fault for _, g in sorted(attempt.grades.items())),
            ]
            for position, fault in enumerate(faults):
                if fault:
                    yield Failure(
                        trace_id=result.case.trace.trace_id,
                        turn=result.case.turn,
                        step=result.case.step,
                        arm=arm,
                        stage="score" if position else "replay",
                        code=fault.code,
                        kind=fault.kind,
                        summary=fault.summary,
                        detail=fault.detail or None,
                    )


def replays_of(results: Sequence[Pair], arm: Arm) -> list[Replay]:
    return [a.replay for result in results for name, a in result.attempts() if name == arm and a.replay]


def arm_stats(results: Sequence[Pair]) -> Iterator[ArmStats]:
    for arm in _REPLAYED:
        if not (replays := replays_of(results, arm)):
            continue
        finished = [replay for replay in replays if not replay.fault]
        usages = [replay.usage for replay in finished if replay.usage]
        tool_use: defaultdict[str, Counter[Served]] = defaultdict(Counter)
        for replay in replays:
            for tool, counts in replay.tool_use.items():
                tool_use[tool].update(counts)
        yield ArmStats(
            arm=arm,
            replays=len(replays),
            mean_seconds=_mean(replay.seconds for replay in finished),
            mean_tokens=_mean(usage.input_tokens + usage.output_tokens for usage in usages),
            mean_cost_usd=_mean(usage.cost_usd for usage in usages),
            mean_turns=mean_turns(replays),
            simulated_turn_share=simulated_turn_share(replays),
            tool_use={tool: dict(counts) for tool, counts in sorted(tool_use.items())},
        )


def _mean(values: Iterable[float | None]) -> float | None:
    every = list(values)
    known = [value for value in every if value is not None]
    return fmean(known) if known and len(known) == len(every) else None


def with_evidence(row: TraceResult, result: Pair, suite: Suite) -> TraceResult:
    case = result.case
    worst: dict[Arm, ArmEvidence | None] = {}
    first: dict[Arm, ArmEvidence] = {}
    for arm in _REPLAYED:
        attempts: list[Attempt] = getattr(result, arm)
        index = _worst(attempts, suite)
        worst[arm] = _arm_evidence(attempts[index])
        if len(attempts) > 1 and attempts[index].replay:
            scores = [None if isinstance(score, Missing) else score for score in map(suite.score, attempts)]
            shown = worst[arm] or ArmEvidence(text="", partial=True)
            worst[arm] = shown.model_copy(update={"repeats": scores, "repeat": index})
        if index and (evidence := _arm_evidence(attempts[0])):
            first[arm] = evidence
    content = Evidence(
        input=case.input.user_message,
        history=_said(case.input.history),
        steps=_said(case.messages[len(case.input.history) + 1 :]),
        metadata={str(key): as_text(value) for key, value in case.trace.metadata.items()},
        recorded=_arm_evidence(result.recorded or Attempt(case.recorded)),
        control=worst["control"],
        candidate=worst["candidate"],
        first_repeat=first,
    )
    content = content.model_copy(update={"parts_at": parting_turn(content)})
    recorded = row.control if result.control[0] is result.recorded else row.recorded
    return row.model_copy(update={"evidence": content, "recorded": recorded})


def _worst(attempts: Sequence[Attempt], suite: Suite) -> int:
    """The index of a repeat with no score, else of the one that did worst on the gates, and then overall."""
    if len(attempts) == 1:
        return 0
    gates = [[metric.name] for metric in suite.metrics if metric.gate]

    def rank(attempt: Attempt) -> tuple[float, float]:
        scores = [suite.score(attempt, names) for names in (*gates, [])]
        known = [score for score in scores if not isinstance(score, Missing)]
        return (sum(known[:-1]), known[-1]) if len(known) == len(scores) else (-1, -1)

    return min(range(len(attempts)), key=lambda index: rank(attempts[index]))


def _said(messages: Sequence[Message]) -> list[tuple[str, str]]:
    """Each message's role and text, with a tool call as a message of its own."""
    said = []
    for message in messages:
        if text := text_of(message):
            said.append((str(message.get("role")), text))
        if message.get("tool_calls"):
            said += [("tool call", f"{call.name} {as_text(call.args)}") for call in tool_calls_of([message])]
    return said


def _arm_evidence(attempt: Attempt) -> ArmEvidence | None:
    replay = attempt.replay
    output = attempt.output or (replay and replay.output)
    if not output and replay and replay.calls_made:
        output = ReplayOutput("", replay.calls_made)
    if not output:
        return None
    reasons = {name: grade.reasoning for name, grade in sorted(attempt.grades.items()) if grade.reasoning}
    lines = [f"{name}: {text}" if len(attempt.grades) > 1 else text for name, text in reasons.items()]
    simulated_from = replay.simulated_from if replay else None
    turns = [
        TurnEvidence(
            user=turn.user_message,
            is_simulated=simulated_from is not None and index >= simulated_from,
            text=turn.text,
            tool_calls=_calls(turn.tool_spans),
        )
        for index, turn in enumerate(output.turns)
    ]
    return ArmEvidence(
        text=output.text,
        tool_calls=_calls(output.tool_spans),
        reasoning="\n".join(lines) or None,
        partial=bool(replay and replay.fault),
        turns=turns,
    )


def _calls(spans: Iterable[ToolSpan]) -> list[CallEvidence]:
    return [
        CallEvidence(
            name=span.name,
            args=as_text(span.args),
            output=None if span.output is None else as_text(span.output),
            error=span.error,
        )
        for span in spans
    ]
