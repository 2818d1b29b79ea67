"""Reading text, tool calls and prompts out of OpenAI-shaped messages."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from whatifd.contract import ToolSpan
from whatifd.traces.trace import Message, Trace

SYSTEM_ROLES = ("system", "developer")
TOOL_OPTIONS = (
    "strict",
    "cache_control",
    "defer_loading",
    "allowed_callers",
    "input_examples",
    "eager_input_streaming",
    "output_schema",
)
_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


def as_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else _encode(value)


def parse_structure(value: Any) -> Any:
    """The object or array that a JSON string holds. Anything else comes back unchanged."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value
    return value


def text_of(message: Message) -> str:
    """A message's text, without its images, thinking or tool calls."""
    if type(content := message.get("content")) is str:
        return content
    if isinstance(content, list) and all(isinstance(p, dict) and "type" in p for p in content):
        return "\n".join(as_text(p["text"]) for p in content if p.get("text") is not None)
    return "" if content is None else as_text(content)


def parts_of(message: Message) -> list[dict[str, Any]]:
    """A message's content parts. One whose content is plain text has none."""
    content = message.get("content")
    return [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []


def attachments_of(message: Message) -> list[dict[str, Any]]:
    """A message's images, files and audio, as OpenAI chat parts."""
    return [p for p in parts_of(message) if p.get("type") in ("image_url", "file", "input_audio")]


def system_prompt_of(messages: Sequence[Message]) -> str | None:
    """The system messages joined, or `None` where there are none."""
    parts = [text_of(m) for m in messages if m.get("role") in SYSTEM_ROLES]
    return "\n\n".join(parts) if parts else None


def last_answer(messages: Sequence[Message]) -> str:
    """The last assistant text, perhaps empty."""
    texts = (text_of(m) for m in reversed(messages) if m.get("role") == "assistant")
    return next(filter(None, texts), "")


@dataclass(slots=True, eq=False)
class Exchange:
    """A tool call, the index of the message that makes it, and the message that answers it."""

    index: int
    call: dict[str, Any]
    result: Message | None = None


def exchanges(messages: Sequence[Message]) -> list[Exchange]:
    """Each tool call in request order, with its result.

    Tracers drop ids, repeat them, or put one id on a call and another on its result. So a result answers
    the open call with its id, else the one with its name, else the earliest of the latest request.
    """
    found: list[Exchange] = []
    waiting: list[Exchange] = []  # The latest request first.
    for index, message in enumerate(messages):
        if calls := message.get("tool_calls"):
            found += (requested := [Exchange(index, call) for call in calls])
            waiting[:0] = requested
        elif message.get("role") == "tool" and (answered := _answered_by(message, waiting, found)):
            waiting.remove(answered)
            answered.result = message
    return found


def _answered_by(result: Message, waiting: list[Exchange], found: list[Exchange]) -> Exchange | None:
    if call_id := result.get("tool_call_id"):
        for exchange in waiting:
            if exchange.call.get("id") == call_id:
                return exchange
        if any(exchange.call.get("id") == call_id for exchange in found):
            return None  # A second result for a call that has one.
    by_name = (exchange for exchange in waiting if exchange.call["function"]["name"] == result.get("name"))
    latest = (exchange for exchange in waiting if exchange.index == found[-1].index)
    return next(chain(by_name, latest), None)


def tool_calls_of(messages: Sequence[Message]) -> list[ToolSpan]:
    """Each tool call in request order, with parsed arguments and its result as text."""
    return [
        ToolSpan(
            name=exchange.call["function"]["name"],
            args=parse_structure(exchange.call["function"].get("arguments") or {}),
            tool_call_id=exchange.call.get("id"),
            output=text_of(exchange.result) if exchange.result else None,
            error=bool(exchange.result and exchange.result.get("is_error")),
        )
        for exchange in exchanges(messages)
    ]


def tool_definition(raw: dict[str, Any]) -> dict[str, Any]:
    """A tool definition from the OpenAI, Anthropic or MCP shape, in the OpenAI chat shape."""
    body = raw["function"] if isinstance(raw.get("function"), dict) else raw
    schema = body.get("parameters") or body.get("input_schema") or body.get("inputSchema")
    function = {
        "name": body["name"],
        "description": body.get("description") or "",
        "parameters": schema or {"type": "object", "properties": {}},
    }
    given = raw | body
    options = {key: given[key] for key in TOOL_OPTIONS if given.get(key) is not None}
    return {"type": "function", "function": function | options}


def turn_bounds(trace: Trace) -> list[tuple[int, int]]:
    """Where each of the trace's own turns starts and ends in its conversation.

    A turn starts at a run of user messages, and lasts until the next.
    """
    roles = [message.get("role") for message in trace.conversation]
    starts = [
        index
        for index in range(trace.history_length, len(roles))
        if roles[index] == "user" and (index == trace.history_length or roles[index - 1] != "user")
    ]
    return list(zip(starts, [*starts[1:], len(roles)], strict=False))
