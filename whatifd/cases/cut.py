"""One turn of a trace as a trace of its own, which replays just as the turn does."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec

from whatifd.replay.as_sent import as_called, as_sent
from whatifd.replay.case import Case
from whatifd.replay.cases import cases_of
from whatifd.traces.formats.requests import whole_requests
from whatifd.traces.messages import turn_bounds
from whatifd.traces.native import NativeReader, native_line
from whatifd.traces.trace import Trace


def cut_out(trace: Trace, turn: int) -> Trace | None:
    """The turn, after its history and without what followed. `None` if no such trace would replay alike."""
    wanted = _replayed(trace, turn)
    return next((cut for cut in _cuts(trace, turn) if _replayed(read_back(cut), 0) == wanted), None)


def read_back(trace: Trace) -> Trace:
    """The trace as a native file would give it."""
    return NativeReader({}).read(msgspec.json.decode(native_line(trace)))


def _cuts(trace: Trace, turn: int) -> Iterator[Trace]:
    """The smallest first."""
    bounds = turn_bounds(trace)
    start, end = bounds[turn]
    trace = replace(trace, history_length=start if turn else trace.history_length, score_turns={})
    if len(bounds) > 1:  # Turns of one conversation are not independent.
        trace.session_id = trace.session_id or trace.trace_id
    if turn + 1 < len(bounds):
        yield _up_to(_without_later_requests(trace, end), len(trace.conversation) - end)
    yield _up_to(trace, len(trace.conversation) - end)


def _up_to(trace: Trace, dropped: int) -> Trace:
    return replace(trace, messages=trace.conversation[: len(trace.conversation) - dropped])


def _without_later_requests(trace: Trace, end: int) -> Trace:
    """A trace's own fields are those of its last request, so they become those of the turn's last."""
    messages, alone = trace.conversation, replace(trace, later_calls=[])
    last = max((index for index in range(end) if messages[index].get("role") == "assistant"), default=end)
    sent, request = as_sent(alone, last), as_called(alone, last)[1]
    earlier = list(whole_requests(trace.model_requests)).index(request) if request else 0
    shift = len(sent.conversation) - len(messages)
    return replace(
        sent,
        model_requests=[*trace.model_requests[:earlier], *sent.model_requests],
        later_calls=[replace(c, after=c.after + shift) for c in trace.later_calls if c.after < last],
    )


def _replayed(trace: Trace, turn: int) -> list[object]:
    """All that a runner or a scorer is given of the turn, whole and step by step."""
    cases = (case for fork in ("turn", "step") for case in cases_of(trace, fork=fork, among=[turn]))
    return [_given(case) for case in cases]


def _given(case: Case) -> object:
    trace = case.trace
    return (
        (case.step, case.input, case.system_prompt, case.messages, case.recorded, case.recorded_calls),
        (trace.model, trace.model_api, trace.model_parameters, trace.model_requests, trace.expected),
        (case.offers_tools, trace.tools, trace.provider_tools, list(map(_given, case.later_steps))),
    )
