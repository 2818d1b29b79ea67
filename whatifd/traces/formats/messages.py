"""Messages in any dialect, turned into the OpenAI chat shape."""

import re
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any

from whatifd.errors import SourceError
from whatifd.traces.formats.attachments import ATTACHMENT
from whatifd.traces.formats.damage import LOST_CALL, json_fault
from whatifd.traces.formats.parts import (
    CALL_TYPES,
    RESULT_TYPES,
    is_part,
    pieces,
    read_part,
    text_part,
    tool_call,
    tool_result,
)
from whatifd.traces.formats.values import (
    Record,
    blank,
    decode_repr,
    dig,
    first,
    items,
    label,
    mapping,
    objects,
)
from whatifd.traces.messages import SYSTEM_ROLES, exchanges, parts_of
from whatifd.traces.trace import Message

ROLES = {
    "system": "system",
    "developer": "developer",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
    "agent": "assistant",
    "bot": "assistant",
    "chatbot": "assistant",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "bing": "assistant",
    "bard": "assistant",
    "function_call": "assistant",
    "function-call": "assistant",
    "function_response": "tool",
    "function-response": "tool",
    "observation": "tool",
    "ipython": "tool",
    "tool": "tool",
    "function": "tool",
    "tool-call": "assistant",
    "tool-response": "user",
}
_CONTENT_KEYS = ("content", "parts", "contents", "blocks", "text", "value", "refusal")
_CALL_KEYS = ("tool_calls", "toolCalls", "function_call")
_CALL_HOLDERS = {*_CALL_KEYS, "additional_kwargs"}
_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_text = itemgetter("text")
_PLAIN_KEYS = {"role", "content", "name", "tool_calls", "tool_call_id", "is_error", "rendered"}


def normalize_messages(value: Any) -> list[Message]:
    """A list of messages in any dialect, in the OpenAI chat shape and without thinking.

    Raises `SourceError` if an item is no message.
    """
    value = decode_repr(value)
    if isinstance(value, list) and all(map(_is_plain, value)):
        return value
    if not isinstance(value, list) or not all(is_message(item) for item in value):
        raise SourceError(
            "The messages are not a list of objects that each have a role: system, user, assistant or tool."
        )
    messages = read_messages(value)
    give_ids(messages)
    return messages


def _is_plain(raw: Any) -> bool:
    if type(raw) is not dict or not raw.keys() <= _PLAIN_KEYS:
        return False
    role, calls = raw.get("role"), raw.get("tool_calls")
    if role == "assistant" and calls and type(calls) is list:
        return isinstance(raw.get("content"), str | None) and all(map(_is_plain_call, calls))
    if type(raw.get("content")) is not str or "tool_calls" in raw:
        return False
    return role in ("user", "assistant", "system", "developer") or (
        role == "tool" and type(raw.get("tool_call_id")) is str
    )


def _is_plain_call(call: Any) -> bool:
    try:
        function = call["function"]
        return type(call["id"]) is type(function["name"]) is type(function["arguments"]) is str
    except (TypeError, KeyError):
        return False


def _unwrap(raw: Any) -> Record:
    """The message inside a choice, a serialised LangChain object or a (role, content) pair."""
    if isinstance(raw, list) and len(raw) == 2:
        return {"role": raw[0], "content": raw[1]}
    if not isinstance(raw, dict):
        return {}
    if "role" in raw:
        return raw
    if "parts" in raw and raw.get("kind") in ("request", "response"):  # Pydantic AI
        return {**raw, "role": "user" if raw["kind"] == "request" else "assistant"}
    if "message.role" in raw:
        return {key.removeprefix("message."): value for key, value in raw.items()}
    if isinstance(inner := raw.get("kwargs"), dict) and isinstance(path := raw.get("id"), list) and path:
        return {"type": path[-1], **inner}
    if isinstance(inner := first(raw, "message", "data"), dict):
        return {"type": raw.get("type"), **_unwrap(inner)}
    return raw


def _role(raw: Record) -> str | None:
    if type(role := raw.get("role")) is str and role in ROLES:
        return ROLES[role]
    name = label(raw, "role") or (label(raw, "type", "from") if raw.keys() & _CONTENT_KEYS else None) or ""
    if name == "function_call" and "type" in raw:  # An item of the Responses API, and not ShareGPT's role.
        return None
    return ROLES.get(name) or ROLES.get(name.strip().lower().removeprefix("messagerole.").split("message")[0])


def _is_item(raw: Record) -> bool:
    """Whether this is one of the Responses API's items that have no role."""
    kind = label(raw, "type") or ""
    return kind in CALL_TYPES or kind in RESULT_TYPES or kind.endswith(("reasoning", "_call", "_reference"))


def is_message(raw: Any) -> bool:
    raw = _unwrap(raw)
    return _role(raw) is not None or _is_item(raw)


def read_messages(raws: list[Any], unread: list[int] | None = None) -> list[Message]:
    """The messages among `raws`. Tool calls and results that had no id have `None`.

    `unread` is given the index of each item that is not understood. An object of no known shape becomes
    the `text` of a part, where `finish` finds it.
    """
    messages: list[Message] = []
    called: set[str] = set()
    for index, raw in enumerate(raws):
        if _is_plain(raw):
            found = _copy(raw)
        elif (role := _role(raw := _unwrap(raw))) or _is_item(raw):
            found = _read(raw, role)
        elif result := _result_without_role(raw, called, messages):
            found = _read(result, "tool")
        else:
            if unread is not None and not blank(raws[index]):
                unread.append(index)
            continue
        for message in found:
            if calls := message.get("tool_calls"):
                called.update(call["function"]["name"] for call in calls)
                if messages and messages[-1]["role"] == "assistant" and not message["content"]:
                    messages[-1]["tool_calls"] = messages[-1].get("tool_calls", []) + calls
                    continue
            messages.append(message)
    return messages


def _result_without_role(raw: Record, called: set[str], before: list[Message]) -> Record | None:
    """Tracers give a tool's result the tool's name for a role, or no role at all."""
    if not called:
        return None
    if label(raw, "role") in called:
        return {**raw, "role": "tool", "name": raw["role"]}
    if not label(raw, "role", "from") and raw.keys() & {"content", "output", "result"}:
        asked = exchanges(before)
        if any(each.result is None for each in asked if each.index == asked[-1].index):
            return {"content": first(raw, "output", "result"), **raw, "role": "tool"}
    return None


def _copy(plain: Message) -> Iterable[Message]:
    """The quick way for a message that has the right shape already."""
    content = plain.get("content")
    if "tool_calls" in plain:
        calls = [call for call in map(tool_call, plain["tool_calls"]) if call]
        return [{**plain, "content": content or None, "tool_calls": calls}]
    return [dict(plain)] if content and not content.startswith("[{") else _read(plain, plain["role"])


def _read(raw: Record, role: str | None) -> Iterator[Message]:
    if role is None:
        yield from from_parts("assistant", [raw])
        return
    content = raw.get("content") or first(raw, *_CONTENT_KEYS, "message")
    if role != "tool" and isinstance(content, dict) and isinstance(content.get("parts"), list):
        # ChatGPT's exports and Mastra keep the parts one level down.
        content = content["parts"] if content.keys() & {"content_type", "format"} else content
    if role != "tool" and isinstance(content, dict) and (inner := _message_inside(content, role)):
        yield from _read(inner, role)
        return
    if isinstance(content, str) and content.startswith(('[{"', "[{'")):
        content = _encoded_parts(content)
    parts = content if isinstance(content, list) else [content]
    if role == "tool":
        results = [message for message in from_parts("", parts) if message["role"]]
        call_id = label(raw, "tool_call_id") or dig(raw, "additional_kwargs", "tool_call_id")
        content = raw.get("content") if content is None else content  # An empty list is a result too.
        yield from results or [tool_result({**raw, "content": content, "tool_call_id": call_id})]
        return
    if label(raw, "role", "from") in ("function_call", "function-call"):
        raw, parts = {"tool_calls": content}, [] if objects(content) else parts
    elif others := [part for part in parts if not (isinstance(part, str | None) or is_part(part))]:
        are_parts = parts is content and (raw.get("parts") or all("type" in mapping(part) for part in others))
        if not are_parts or role in SYSTEM_ROLES:
            parts = [text_part(content)]
        elif role == "user":
            parts = [ATTACHMENT if part in others and not read_part(part) else part for part in parts]
    # Pydantic AI keeps the system prompt among the parts of the first request.
    if prompts := [p for p in parts if isinstance(p, dict) and p.get("part_kind") == "system-prompt"]:
        yield from from_parts("system", prompts)
        parts = [part for part in parts if part not in prompts]
    for message in from_parts(role, parts, _listed_calls(raw)):
        if isinstance(raw.get("rendered"), str):
            message["rendered"] = raw["rendered"]
        if message["role"] == role and (name := label(raw, "name")) and _NAME.fullmatch(name):
            message["name"] = name
        yield message


def _message_inside(content: Record, role: str) -> Record | None:
    """Some logs put a whole message, or a whole completion, where its text belongs."""
    inner = _unwrap(next(iter(objects(content.get("choices"))), content))
    return inner if "content" in inner and _role(inner) == role else None


def object_in(message: Message) -> Record | list[Any] | None:
    """The object of no known shape that a message has where its text belongs."""
    return next(
        (part["text"] for part in parts_of(message) if isinstance(part.get("text"), (dict, list))), None
    )


def _encoded_parts(content: str) -> Any:
    """Attributes hold only strings, so some tracers write a message's parts as JSON."""
    parts = decode_repr(content)
    return parts if isinstance(parts, list) and all(map(is_part, parts)) else content


def _call_list(raw: Record) -> Any:
    if raw.keys().isdisjoint(_CALL_HOLDERS):
        return None
    return first(raw, *_CALL_KEYS) or first(mapping(raw.get("additional_kwargs")), *_CALL_KEYS)


def _listed_calls(raw: Record) -> list[Record]:
    return [call for call in map(tool_call, objects(_call_list(raw))) if call]


def calls_fault(raws: Any) -> str | None:
    """The reason, if one of these messages lists a tool call that cannot be read."""
    for listed in filter(None, map(_call_list, map(_unwrap, items(raws)))):
        for call in items(listed):
            if not _is_plain_call(call) and (
                json_fault(call) or (mapping(call) and not tool_call(mapping(call)))
            ):
                return LOST_CALL
    return None


def from_parts(role: str, raws: list[Any], listed: list[Record] | None = None) -> Iterator[Message]:
    """The tool results among the parts, and one message for the rest."""
    shown: list[Record] = []
    results: list[Message] = []
    calls: list[Record] = []
    last = None
    for raw in raws:
        for piece in pieces(raw):
            if part := read_part(piece):
                (last := results if "role" in part else calls if "function" in part else shown).append(part)
    calls = listed or calls
    try:
        message: Message = {"role": role, "content": "\n".join(map(_text, shown))}
    except (KeyError, TypeError):  # An attachment, or an object
        message = {"role": role, "content": shown}
    if calls and results and role == "assistant" and last is shown:
        # One message of a chat window holds a whole turn: the calls, their results and then the answer.
        yield from ({"role": "assistant", "content": None, "tool_calls": calls}, *results, message)
        return
    if calls:
        yield {"role": "assistant", "content": message["content"] or None, "tool_calls": calls}
    yield from results
    if not calls and (shown or (role == "user" and not results)):
        yield message


def give_ids(messages: list[Message]) -> None:
    """Give each call an id that its result shares."""
    for number, exchange in enumerate(exchanges(messages), start=1):
        call, result = exchange.call, exchange.result
        call["id"] = call["id"] or (result or {}).get("tool_call_id") or f"call_{number}"
        if result:
            result["tool_call_id"] = call["id"]
