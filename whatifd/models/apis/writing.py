"""From a trace's OpenAI-shaped messages and tools to each API's own."""

from collections.abc import Sequence

from whatifd.config.models import ApiName
from whatifd.models.apis.api import Json
from whatifd.traces.messages import as_text, text_of, tool_calls_of
from whatifd.traces.trace import Message


def items_for(api: ApiName, messages: Sequence[Message]) -> list[Json]:
    """The items of a conversation that has no system message. Each tool call is followed by its result."""
    spans, items = iter(tool_calls_of(messages)), list[Json]()
    for message in messages:
        if message.get("role") == "tool":
            continue
        calls = [
            (f"call{len(items):03}{n:02}", next(spans)) for n, _ in enumerate(message.get("tool_calls") or ())
        ]
        role, text = message["role"], text_of(message)
        if not calls:
            items.append({"role": role, "content": text})
        elif api == "openai-chat":
            asked = [
                {"id": key, "type": "function", "function": {"name": c.name, "arguments": as_text(c.args)}}
                for key, c in calls
            ]
            items.append({"role": role, "content": text or None, "tool_calls": asked})
            items += [{"role": "tool", "tool_call_id": key, "content": c.output or ""} for key, c in calls]
        elif api == "openai-responses":
            items += [{"role": role, "content": text}] if text else []
            for key, c in calls:
                items.append(
                    {"type": "function_call", "call_id": key, "name": c.name, "arguments": as_text(c.args)}
                )
            items += [
                {"type": "function_call_output", "call_id": key, "output": c.output or ""} for key, c in calls
            ]
        else:
            uses = [{"type": "tool_use", "id": key, "name": c.name, "input": c.args} for key, c in calls]
            items.append({"role": role, "content": [{"type": "text", "text": text}, *uses] if text else uses})
            results = [
                {"type": "tool_result", "tool_use_id": key, "content": c.output or ""} for key, c in calls
            ]
            items.append({"role": "user", "content": results})
    return items


def tools_for(api: ApiName, definitions: Sequence[Json]) -> list[Json]:
    """Tool definitions, from the OpenAI chat shape."""
    functions = [definition["function"] for definition in definitions]
    if api == "anthropic":
        return [
            {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]}
            for f in functions
        ]
    return list(definitions) if api == "openai-chat" else [{"type": "function", **f} for f in functions]
