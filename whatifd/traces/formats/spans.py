"""The spans that every tracer's envelope is read into, and the model calls among them."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from whatifd.config.models import ApiName
from whatifd.traces.formats.damage import is_cut_json
from whatifd.traces.formats.finish import without_thinking
from whatifd.traces.formats.payloads import Payload, read_reply, read_request, read_system
from whatifd.traces.formats.tools import read_tools
from whatifd.traces.formats.values import Record
from whatifd.traces.messages import SYSTEM_ROLES, system_prompt_of, text_of
from whatifd.traces.trace import Message

Kind = Literal["model", "tool", "check", "other"]
"""A `check` is an evaluator, a guardrail or an embedding: nothing in it is the agent's own work."""

_DEEPEST = 200
NO_TIME = datetime.min.replace(tzinfo=UTC)


class Span(msgspec.Struct, eq=False):
    """One step. `inputs` and `outputs` hold every copy that the tracer kept, still encoded.

    `unread` has OpenTelemetry attributes and events that are read only if the trace is assembled.
    `arrange` fills in `ancestors`, nearest first.
    """

    id: str = ""
    parent_id: str | None = None
    kind: Kind = "other"
    name: str = ""
    start: datetime = NO_TIME
    inputs: list[Any] = []
    outputs: list[Any] = []
    system: Any = None
    tools: Any = None
    model: str | None = None
    api: ApiName | None = None
    parameters: Record = {}
    usage: dict[str, int] = {}
    call_id: str | None = None
    error: str | None = None
    lost_attributes: bool = False
    unread: list[tuple[Record, list[tuple[str, Record]]]] = []
    ancestors: "tuple[Span, ...]" = ()


@dataclass(slots=True, kw_only=True, eq=False)
class ModelCall:
    """One request to a model. A `delegated` call was made inside a tool, as by a sub-agent.

    Attributes:
        results: Its whole reply, where the client ran the tools itself.
        request_fault: With `reply_fault`, why no copy could be read whole.
        cut_lengths: The lengths of the copies of its request that are cut short.
    """

    span: Span
    request: list[Message]
    system: str | None
    tools: list[Record]
    text: str
    tool_calls: list[Record]
    structured: bool
    delegated: bool
    continues_elsewhere: bool
    questions: list[str]
    results: list[Message]
    request_fault: str | None
    reply_fault: str | None
    cut_lengths: list[int]

    @property
    def has_answered(self) -> bool:
        """Whether its text is an answer, and not what it said before it called a tool."""
        last = self.results[-1] if self.results else {}
        return not self.tool_calls or (last.get("role") == "assistant" and "tool_calls" not in last)


def arrange(spans: list[Span]) -> list[Span]:
    """Link spans to their parents, leave out checks, and sort by start with parents first."""
    by_id = {span.id: span for span in spans}
    parents: dict[Span, Span] = {}
    for span in spans:
        parent = by_id.get(span.parent_id) if span.parent_id else None
        if parent and parent is not span and span not in _ancestors(parent, parents):
            parents[span] = parent
    for span in parents:
        span.ancestors = _ancestors(span, parents)
    kept = spans
    if any(span.kind == "check" for span in spans):
        kept = [span for span in spans if all(s.kind != "check" for s in (span, *span.ancestors))]
    return sorted(kept, key=lambda span: (span.start, len(span.ancestors)))


def _ancestors(span: Span, parents: dict[Span, Span]) -> tuple[Span, ...]:
    found: list[Span] = []
    while span in parents and len(found) < _DEEPEST:
        found.append(span := parents[span])
    return tuple(found)


def best_request(span: Span) -> Payload:
    """The fullest copy of a span's input, with the system prompt and tools of any copy."""
    copies = list(map(read_request, span.inputs)) or [Payload()]
    best = max(copies, key=_request_fullness) if copies[1:] else copies[0]
    prompts = (copy.system or [m for m in copy.messages if m["role"] in SYSTEM_ROLES] for copy in copies)
    best.system = best.system or read_system(span.system) or next(filter(None, prompts), [])
    best.tools = next((copy.tools for copy in copies if copy.tools), []) or read_tools(span.tools)
    return _with_others(best, copies)


def _request_fullness(copy: Payload) -> tuple[bool, int, bool]:
    said = sum(message["role"] not in SYSTEM_ROLES for message in copy.messages)
    return copy.structured, said, not copy.fault


def _with_others(best: Payload, copies: list[Payload]) -> Payload:
    best.continues = next((copy.continues for copy in copies if copy.continues), None)
    if not best.messages:
        best.fault = next((copy.fault for copy in copies if copy.fault), None)
    return best


def best_reply(span: Span) -> Payload:
    def fullness(copy: Payload) -> tuple[bool, int, bool]:
        calls = sum(len(message.get("tool_calls", ())) for message in copy.messages)
        return copy.structured and bool(copy.messages), calls, any(map(text_of, copy.messages))

    copies = list(map(read_reply, span.outputs)) or [Payload()]
    if len(copies) == 1:
        return copies[0]
    best = max(copies, key=fullness)
    best.system = next((copy.system for copy in copies if copy.system), [])
    best.tools = next((copy.tools for copy in copies if copy.tools), [])
    return _with_others(best, copies)


def model_calls(spans: list[Span]) -> list[ModelCall]:
    """Each request once, though a framework and the client under it may both have recorded it."""
    inner: dict[Span, list[Span]] = {span: [] for span in spans if span.kind == "model"}
    for span in inner:
        outer = next((s for s in span.ancestors if s.kind != "other"), None)
        if outer in inner:
            inner[outer].append(span)
    calls = []
    for span in (span for span, children in inner.items() if not children):
        copies = [span]
        for outer in (s for s in span.ancestors if s.kind != "other"):
            if inner.get(outer) != copies[-1:]:
                break
            copies.append(outer)
        calls.append(_merge(list(map(_read_call, copies))) if copies[1:] else _read_call(span))
    return calls


def _read_call(span: Span) -> ModelCall:
    request, reply = best_request(span), best_reply(span)
    messages = request.messages
    # A system prompt that is given apart may have a developer's message after it, or a copy of itself.
    apart = [m for m in request.system or reply.system if m not in messages]
    if not any(m["role"] == "system" or [text_of(m)] == list(map(text_of, apart)) for m in messages):
        messages = [*apart, *messages]
    roles = [message["role"] for message in reply.messages]
    asked = max((index for index, role in enumerate(roles) if role == "user"), default=-1)
    said = [message for message in reply.messages[asked + 1 :] if message["role"] == "assistant"]
    return ModelCall(
        span=span,
        request=messages,
        system=system_prompt_of(messages),
        tools=request.tools or reply.tools,
        text=without_thinking(next(filter(None, map(text_of, reversed(said))), "")),
        tool_calls=[call for message in said for call in message.get("tool_calls", ())],
        structured=request.structured,
        delegated=any(outer.kind == "tool" for outer in span.ancestors),
        continues_elsewhere=bool(request.continues or reply.continues),
        questions=[text_of(message) for message in messages if message["role"] == "user"],
        results=reply.messages[asked + 1 :] if "tool" in roles else [],
        request_fault=request.fault,
        reply_fault=reply.fault,
        cut_lengths=[len(value) for value in span.inputs if _is_open(value) and is_cut_json(value)],
    )


def _is_open(value: Any) -> bool:
    """A quick test that spares whole JSON a second decoding."""
    return isinstance(value, str) and not value.endswith(("}", "]"))


def _merge(copies: list[ModelCall]) -> ModelCall:
    call = max(copies, key=lambda copy: (copy.structured, len(copy.request), not copy.request_fault))
    reply = max(copies, key=lambda copy: (len(copy.tool_calls), bool(copy.text)))
    call.text, call.tool_calls, call.results = reply.text, reply.tool_calls, reply.results
    call.reply_fault = reply.reply_fault
    if not call.request:
        call.request_fault = next((copy.request_fault for copy in copies if copy.request_fault), None)
    for copy in copies:
        call.tools = call.tools or copy.tools
        call.span.model = call.span.model or copy.span.model
        call.span.usage = call.span.usage or copy.span.usage
        call.span.parameters = copy.span.parameters | call.span.parameters
        call.span.api = call.span.api or copy.span.api
    return call
