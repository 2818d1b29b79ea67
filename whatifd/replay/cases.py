"""Cutting a trace into the turns, steps or conversation that are replayed."""

from collections.abc import Sequence
from dataclasses import replace

from whatifd.base.hashing import digest
from whatifd.contract import ReplayOutput, TraceInput
from whatifd.replay.as_sent import as_sent
from whatifd.replay.case import VOLATILE, Case
from whatifd.replay.transcript import text_asked, turn_of, whole_output
from whatifd.traces.formats.tools import read_tools, split_tools
from whatifd.traces.messages import (
    SYSTEM_ROLES,
    attachments_of,
    last_answer,
    system_prompt_of,
    text_of,
    tool_calls_of,
    tool_definition,
    turn_bounds,
)
from whatifd.traces.sessions import turn_traces
from whatifd.traces.trace import Message, Trace
from whatifd.traces.turns import replayable_turns


def cases_of(
    trace: Trace, *, turns: str = "one", fork: str = "turn", seed: int = 0, among: Sequence[int] = ()
) -> list[Case]:
    """The cases that `source.turns` and `target.fork` ask for, from the turns in `among` if it has any."""
    if fork == "conversation":
        return [_conversation(trace)]
    every, bounds = replayable_turns(trace), turn_bounds(trace)
    pool = [turn for turn in every if turn in among] or list(every)
    if turns == "one" and len(pool) > 1:
        # A step needs no tool results, so it can be replayed from a recording that stops before one.
        pool = [turn for turn in pool if fork == "step" or not _stops_short(every[turn])] or pool
        pool = [min(pool, key=lambda turn: digest(seed, trace.trace_id, turn))]
    elif turns == "last":
        pool = pool[-1:]
    return [case for turn in pool for case in _cut(trace, turn, *bounds[turn], by_step=fork == "step")]


def recorded_request(case: Case) -> list[Message]:
    """All that the agent had seen at the fork, with each system message in its place."""
    messages = case.trace.conversation
    others = [index for index, message in enumerate(messages) if message.get("role") not in SYSTEM_ROLES]
    return messages[: [*others, len(messages)][len(case.messages)]]


def system_texts(case: Case) -> list[str]:
    """The text of each system message in the recorded request that has any."""
    return [text for m in recorded_request(case) if m.get("role") in SYSTEM_ROLES and (text := text_of(m))]


def has_files(case: Case) -> bool:
    """Whether the user's message has an image or another attachment."""
    return bool(attachments_of(case.messages[len(case.input.history)]))


def _conversation(trace: Trace) -> Case:
    turns = [
        case
        for turn, own in enumerate(turn_traces(trace))
        for case in _cut(own, turn, *turn_bounds(own)[turn], by_step=False)
    ]
    is_goodbye = len(turns) > 1 and not turns[-1].recorded and trace.expected is None
    closing = text_asked(turns.pop()) if is_goodbye else ""
    recorded = whole_output([turn_of(turn, turn.recorded) for turn in turns])
    return replace(
        turns[0],
        trace=replace(turns[0].trace, metadata=trace.metadata),
        recorded=recorded if turns[-1].recorded else None,
        recorded_calls=recorded.tool_spans,
        turns=turns,
        closing=closing,
    )


def _stops_short(turn: list[Message]) -> bool:
    """Whether the recording ends while the agent waits for a tool's result."""
    last = max((i for i, message in enumerate(turn) if message.get("role") == "assistant"), default=0)
    return any(call.output is None for call in tool_calls_of(turn[last:]))


def _cut(trace: Trace, turn: int, start: int, end: int, *, by_step: bool) -> list[Case]:
    messages = trace.conversation
    replies = [index for index in range(start, end) if messages[index].get("role") == "assistant"]
    asked = max(i for i in range(start, replies[0] if replies else end) if messages[i].get("role") == "user")

    def before(index: int) -> list[Message]:
        return [message for message in messages[:index] if message.get("role") not in SYSTEM_ROLES]

    def at(index: int, case: Case) -> Case:
        """The case with what the request for the message at that index had."""
        case = _with_trace(case, as_sent(trace, index))
        shift = len(case.trace.conversation) - len(messages)
        return replace(case, system_prompt=system_prompt_of(case.trace.conversation[: index + shift]))

    calls = tool_calls_of(messages[asked:end])
    first = replies[0] if replies else end
    whole = Case(
        trace=trace,
        cohort=trace.cohort,
        turn=turn,
        step=None,
        input=TraceInput(text_of(messages[asked]), before(asked), trace.metadata, trace.trace_id),
        system_prompt=None,
        messages=before(asked + 1),
        recorded=ReplayOutput(last_answer(messages[asked:end]), calls) if replies else None,
        recorded_calls=calls,
    )
    steps = {
        i: reply for i, reply in _model_calls(messages, replies).items() if not _is_delegated(trace, reply)
    }
    if not by_step:
        case = at(first, whole)
        if len(trace.model_requests) < 2 and not trace.later_calls:
            return [case]
        later = [at(index, whole) for index in list(steps)[1:]]
        differs = any(_made_with(step) != _made_with(case) for step in later)
        return [replace(case, later_steps=later) if differs else case]
    return [
        at(
            index,
            replace(
                whole,
                step=replies.index(index),
                messages=before(index),
                recorded=ReplayOutput("\n\n".join(filter(None, map(text_of, reply))), tool_calls_of(reply)),
            ),
        )
        for index, reply in steps.items()
    ] or [at(first, replace(whole, step=0))]


def _with_trace(case: Case, trace: Trace) -> Case:
    had_tools = case.trace.tools or case.trace.provider_tools
    return replace(case, trace=trace, offers_tools=bool(trace.tools or trace.provider_tools or not had_tools))


def steady_prompt(case: Case) -> str:
    """Without the times and ids that differ from call to call."""
    return VOLATILE.sub("", case.system_prompt or "")


def _made_with(case: Case) -> object:
    trace = case.trace
    return steady_prompt(case), trace.model, trace.model_parameters, trace.tools, trace.provider_tools


def _model_calls(messages: list[Message], replies: list[int]) -> dict[int, list[Message]]:
    """The messages of each model call, by the index of the first.

    Assistant messages in a row came from one call, but for an answer after calls with no recorded results.
    """
    calls: dict[int, list[Message]] = {}
    for index in replies:
        follows_calls = messages[index - 1].get("tool_calls") and not messages[index].get("tool_calls")
        if index - 1 not in replies or follows_calls:
            calls[index] = []
        calls[max(calls)].append(messages[index])
    return calls


def _is_delegated(trace: Trace, reply: list[Message]) -> bool:
    """A call to a tool that the agent does not have was a subagent's, and is no step of its own."""
    later = (tool for call in trace.later_calls for tool in split_tools(read_tools(call.tools))[0])
    own = {tool_definition(tool)["function"]["name"] for tool in (*trace.tools, *later)}
    own |= {tool["name"] for tool in trace.provider_tools if "name" in tool}
    called = {call.name for call in tool_calls_of(reply)}
    return bool(own and called) and own.isdisjoint(called)
