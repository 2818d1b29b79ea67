"""From a trace's OpenAI-shaped messages and tools to each API's own."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from whatifd.config.models import ApiName
from whatifd.models.apis.api import Json
from whatifd.models.apis.parts import content_for
from whatifd.traces.messages import SYSTEM_ROLES, as_text, exchanges, parse_structure, text_of
from whatifd.traces.trace import Message

NO_RESULT = "(no result was recorded)"
TOOL_OPTIONS_OF: dict[ApiName, tuple[str, ...]] = {
    "openai-chat": ("strict",),
    "openai-responses": ("strict", "defer_loading", "allowed_callers", "output_schema"),
    "anthropic": (
        *("strict", "defer_loading", "allowed_callers"),
        *("cache_control", "input_examples", "eager_input_streaming"),
    ),
}
_USABLE_ID = re.compile(r"[\w-]{1,40}", re.ASCII)


@dataclass(frozen=True, slots=True)
class _Call:
    id: str
    name: str
    arguments: str
    result: Message


def conversation_for(api: ApiName, messages: Sequence[Message]) -> Json:
    """The keys of a request that hold a conversation and its system messages."""
    if api == "openai-chat":
        return {"messages": items_for(api, messages)}
    if api == "openai-responses":
        if messages[0].get("role") != "system":
            return {"input": items_for(api, messages)}
        return {"instructions": text_of(messages[0]), "input": items_for(api, messages[1:])}
    texts = [text_of(message) for message in messages if message.get("role") in SYSTEM_ROLES]
    system = texts[0] if len(texts) == 1 else [{"type": "text", "text": text} for text in texts]
    items = items_for(api, [message for message in messages if message.get("role") not in SYSTEM_ROLES])
    return {"system": system, "messages": items} if system else {"messages": items}


def items_for(api: ApiName, messages: Sequence[Message]) -> list[Json]:
    """The items of a conversation, which for Anthropic has no system message.

    Each tool call has an id of its own, and is followed by its result.
    """
    write = {"openai-chat": _chat, "openai-responses": _responses, "anthropic": _anthropic}[api]
    calls, items = _calls(messages), list[Json]()
    for message in messages:
        if message.get("role") != "tool":
            items += write(message, [next(calls) for _ in message.get("tool_calls") or ()])
    return items


def tools_for(api: ApiName, definitions: Sequence[Json]) -> list[Json]:
    """Tool definitions, from the OpenAI chat shape. Schemas are left as they are."""
    tools = []
    for function in (definition["function"] for definition in definitions):
        tool = {key: function[key] for key in ("name", "description") if function.get(key)}
        tool["input_schema" if api == "anthropic" else "parameters"] = function["parameters"]
        tool |= {key: function[key] for key in TOOL_OPTIONS_OF[api] if key in function}
        if api != "anthropic":
            tool = {"type": "function"} | ({"function": tool} if api == "openai-chat" else tool)
        tools.append(tool)
    return tools


def _calls(messages: Sequence[Message]) -> Iterator[_Call]:
    used = set()
    for number, exchange in enumerate(exchanges(messages)):
        key, function = str(exchange.call.get("id") or ""), exchange.call["function"]
        if key in used or not _USABLE_ID.fullmatch(key):
            key = f"call{number:05}"
        used.add(key)
        arguments = as_text(function.get("arguments") or {})
        yield _Call(key, function["name"], arguments, exchange.result or {"content": NO_RESULT})


def _named(message: Message) -> Json:
    return {"name": message["name"]} if message.get("name") else {}


def _chat(message: Message, calls: list[_Call]) -> Iterator[Json]:
    item = {"role": message["role"], "content": content_for("openai-chat", message)} | _named(message)
    asked = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in calls
    ]
    yield item | {"content": item["content"] or None, "tool_calls": asked} if calls else item
    for call in calls:
        yield {"role": "tool", "tool_call_id": call.id, "content": text_of(call.result)} | _named(call.result)


def _responses(message: Message, calls: list[_Call]) -> Iterator[Json]:
    if (content := content_for("openai-responses", message)) or not calls:
        yield {"role": message["role"], "content": content}
    for call in calls:
        yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
    for call in calls:
        yield {"type": "function_call_output", "call_id": call.id, "output": text_of(call.result)}


def _anthropic(message: Message, calls: list[_Call]) -> Iterator[Json]:
    content = content_for("anthropic", message)
    if not calls:
        if content or message["role"] == "user":
            yield {"role": message["role"], "content": content}
        return
    blocks: list[Json] = [{"type": "text", "text": content}] if content else []
    results = []
    for call in calls:
        given = parse_structure(call.arguments)
        given = given if isinstance(given, dict) else {"input": given}
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": given})
        result = {"type": "tool_result", "tool_use_id": call.id, "content": text_of(call.result)}
        results.append(result | ({"is_error": True} if call.result.get("is_error") else {}))
    yield {"role": "assistant", "content": blocks}
    yield {"role": "user", "content": results}
