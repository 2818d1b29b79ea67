"""Which API recorded a request, and whether a copy of the request is still in that API's own words."""

import re
from collections.abc import Iterable
from typing import Any

from whatifd.config.models import ApiName
from whatifd.traces.formats.values import Record, label, mapping, objects

# The end of a URL, the kind or id of a reply, or a tracer's name for the client.
_SIGNS: dict[ApiName, re.Pattern[str]] = {
    "openai-responses": re.compile(r".*/responses/?(\?.*)?|response|resp_\w+|(openai|azure)\.responses?"),
    "openai-chat": re.compile(r".*/chat/completions/?(\?.*)?|chat\.completion.*|chatcmpl-.+|openai\.chat"),
    "anthropic": re.compile(r".*/v1/messages/?(\?.*)?|anthropic[.-](messages|chat)"),
}
_CHAT_KEYS = {"role", "content", "name", "tool_calls", "tool_call_id", "function_call", "refusal", "audio"}
_CHAT_KEYS |= {"annotations", "cache_control"}
_CHAT_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
# For each type of part, a key that it must have.
_PARTS: dict[ApiName, dict[str, str]] = {
    "openai-chat": {kind: kind for kind in ("text", "image_url", "input_audio", "file", "refusal")},
    "openai-responses": {
        **dict.fromkeys(("input_text", "output_text"), "text"),
        **dict.fromkeys(("input_image", "input_file", "input_audio", "refusal"), "type"),
    },
    "anthropic": {
        **dict.fromkeys(("image", "document", "search_result"), "source"),
        **dict.fromkeys(("tool_use", "server_tool_use", "mcp_tool_use"), "id"),
        "text": "text",
        "thinking": "signature",
        "redacted_thinking": "data",
        "container_upload": "file_id",
        "compaction": "content",
    },
}


def api_named_by(*signs: Any) -> ApiName | None:
    texts = (sign for sign in signs if isinstance(sign, str))
    return next((api for text in texts for api, sign in _SIGNS.items() if sign.fullmatch(text)), None)


def api_of_reply(reply: Record) -> ApiName | None:
    if reply.get("type") == "message" and ("stop_reason" in reply or "usage" in reply):
        return "anthropic"
    return api_named_by(reply.get("object"), reply.get("id"), mapping(reply.get("llm_output")).get("id"))


def api_of_body(body: Record) -> ApiName | None:
    """By what only one API has. OpenAI's chat shape is no sign, since logs of any API are kept in it."""
    if "messages" not in body:
        return "openai-responses" if body.keys() >= {"model", "input"} else None
    if not is_in_words_of("anthropic", body["messages"]):
        return None
    has_own_tools = any("input_schema" in tool for tool in objects(body.get("tools")))
    is_plain = is_in_words_of("openai-chat", body["messages"])
    return "anthropic" if "system" in body or has_own_tools or not is_plain else None


def api_of_tool(tool: Record) -> ApiName | None:
    """Of a tool that is no function. Anthropic's have a date in their type."""
    if not (kind := label(tool, "type")):
        return None
    if re.fullmatch(r".+_\d{8}|mcp_toolset", kind):
        return "anthropic"
    return "openai-chat" if isinstance(tool.get(kind), dict) else "openai-responses"


def is_in_words_of(api: ApiName, items: Any, *, any_keys: bool = False) -> bool:
    """Whether the API would take this conversation as it is. Only a log's messages may have `any_keys`."""
    if isinstance(items, str):
        return api == "openai-responses"
    if not (items and isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        return False
    if api == "anthropic":
        return items[0].get("role") != "system" and all(
            item.get("role") in ("user", "assistant", "system")
            and (item.keys() == {"role", "content"} or (any_keys and "tool_calls" not in item))
            and is_content_of(api, item.get("content"))
            for item in items
        )
    if api == "openai-responses":
        return all(map(_is_responses_item, items))
    return all(
        item.get("role") in _CHAT_ROLES
        and (any_keys or item.keys() <= _CHAT_KEYS)
        and (item["role"] != "tool" or item.get("tool_call_id"))
        and (item.get("content") is None or is_content_of(api, item["content"]))
        and (item.get("tool_calls") is None or _are_chat_calls(item["tool_calls"]))
        for item in items
    )


def is_content_of(api: ApiName, content: Any) -> bool:
    def is_part(part: Any) -> bool:
        kind = (isinstance(part, dict) and label(part, "type")) or ""
        is_result = api == "anthropic" and kind.endswith("tool_result")
        return bool(kind) and ("tool_use_id" if is_result else _PARTS[api].get(kind)) in part

    return isinstance(content, str) or (isinstance(content, list) and all(map(is_part, content)))


def are_tools_of(api: ApiName, tools: Any) -> bool:
    def is_tool(tool: Record) -> bool:
        if api == "anthropic":
            return "input_schema" in tool or api_of_tool(tool) == api
        if api == "openai-chat":
            return api_of_tool(tool) == api
        return api_of_tool(tool) == api and "inputSchema" not in tool

    return isinstance(tools, list) and all(isinstance(tool, dict) and is_tool(tool) for tool in tools)


def _is_responses_item(item: Record) -> bool:
    if "role" not in item:
        return isinstance(item.get("type"), str)
    return (
        item["role"] in _CHAT_ROLES[:4]
        and item.keys() <= {"role", "content", "type", "id", "status", "phase"}
        and is_content_of("openai-responses", item.get("content"))
    )


def _are_chat_calls(calls: Iterable[Any]) -> bool:
    def is_call(call: Any) -> bool:
        if not (isinstance(call, dict) and call.get("id")):
            return False
        return "custom" in call or isinstance(mapping(call.get("function")).get("arguments"), str)

    return bool(calls) and isinstance(calls, list) and all(map(is_call, calls))
