"""Reading text, tool calls and prompts out of OpenAI-shaped messages."""

import json
from collections.abc import Sequence
from typing import Any

from whatifd.contract import ToolSpan
from whatifd.traces.trace import Message, Trace

SYSTEM_ROLES = ("system", "developer")


def as_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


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
    content = message.get("content")
    if isinstance(content, list) and all(isinstance(p, dict) and "type" in p for p in content):
        return "\n".join(p["text"] for p in content if isinstance(p.get("text"), str))
    return "" if content is None else as_text(content)


def system_prompt_of(messages: Sequence[Message]) -> str | None:
    """The system messages joined, or `None` where there are none."""
    parts = [text_of(m) for m in messages if m.get("role") in SYSTEM_ROLES]
    return "\n\n".join(parts) if parts else None


def last_answer(messages: Sequence[Message]) -> str:
    """The last assistant text, perhaps empty."""
    texts = (text_of(m) for m in reversed(messages) if m.get("role") == "assistant")
    return next(filter(None, texts), "")


def tool_calls_of(messages: Sequence[Message]) -> list[ToolSpan]:
    """Each tool call in request order, with parsed arguments and its result as text.

    A result answers the earliest open call with its id, the latest request first, so ids may repeat
    or be missing.
    """
    calls: list[dict[str, Any]] = []
    waiting: list[dict[str, Any]] = []
    for message in messages:
        if requested := message.get("tool_calls"):
            fresh = [
                {
                    "name": call["function"]["name"],
                    "args": parse_structure(call["function"].get("arguments") or {}),
                    "tool_call_id": call.get("id"),
                }
                for call in requested
            ]
            calls += fresh
            waiting[:0] = fresh
        elif message.get("role") == "tool":
            call_id, name = message.get("tool_call_id"), message.get("name")
            for index, call in enumerate(waiting):
                both_have_ids = call_id and call["tool_call_id"]
                if call["tool_call_id"] == call_id if both_have_ids else name in (None, call["name"]):
                    waiting.pop(index).update(output=text_of(message), error=bool(message.get("is_error")))
                    break
    return [ToolSpan(**call) for call in calls]


def tool_definition(raw: dict[str, Any]) -> dict[str, Any]:
    """A tool definition from the OpenAI, Anthropic or MCP shape, in the OpenAI chat shape."""
    body = raw["function"] if isinstance(raw.get("function"), dict) else raw
    schema = body.get("parameters") or body.get("input_schema") or body.get("inputSchema")
    function = {
        "name": body["name"],
        "description": body.get("description") or "",
        "parameters": schema or {"type": "object", "properties": {}},
    }
    return {"type": "function", "function": function}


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
