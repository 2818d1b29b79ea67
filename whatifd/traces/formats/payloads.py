"""What was sent to a model or an application, and what came back, in any provider's shape."""

import re
from dataclasses import dataclass, field
from typing import Any

from whatifd.traces.formats.damage import CUT, is_cut_envelope, json_fault, payload_fault, unknown_shape
from whatifd.traces.formats.messages import ROLES, calls_fault, from_parts, is_message, read_messages
from whatifd.traces.formats.parts import is_part, text_part
from whatifd.traces.formats.tools import SCHEMA_KEYS, read_tools, remote_servers
from whatifd.traces.formats.values import (
    Record,
    blank,
    decode,
    decode_repr,
    dig,
    first,
    is_printed_object,
    items,
    label,
    mapping,
)
from whatifd.traces.messages import as_text
from whatifd.traces.trace import Message

UNKNOWN_ROLE = "a message has a role other than system, user, assistant or tool"

_MESSAGE_KEYS = ("messages", "contents", "input", "prompt", "prompts", "new_message")
SYSTEM_KEYS = ("system", "system_instruction", "systemInstruction", "instructions", "system_prompt")
_REPLY_LISTS = ("choices", "candidates", "generations")
_REPLY_KEYS = ("message", "content", "output", "completion", "text", "response", "generation", "outputText")
_REPLY_MARKS = {"raw", "usage", "model", "finish_reason", "stop_reason", "tool_calls", "toolCalls", "index"}
_ENDINGS = {"finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason"}
_REPLY_MARKS |= _ENDINGS
_USAGE_KEYS = ("usage", "usageMetadata", "usage_metadata", "token_usage", "totalUsage")
_ROLE_LINE = re.compile(r"^(system|developer|user|human|assistant|ai|tool): ", re.A | re.I | re.M)


@dataclass(slots=True)
class Payload:
    """Messages and tool definitions.

    Attributes:
        structured: False where bare text was taken for a message.
        continues: The id of an earlier response, whose conversation the provider keeps.
        fault: Why the messages are not all there, if they are not.
    """

    messages: list[Message] = field(default_factory=list)
    tools: list[Record] = field(default_factory=list)
    system: list[Message] = field(default_factory=list)
    structured: bool = False
    continues: str | None = None
    fault: str | None = None


def read_request(value: Any) -> Payload:
    """A request body, a list of messages or a bare prompt."""
    value = decode_repr(value)
    if fault := payload_fault(value):
        return Payload(fault=fault)
    if isinstance(value, str):
        return Payload(_prompt(value))
    if isinstance(value, dict) and not is_message(value):
        return _body(value)
    raws = items(value)
    if len(raws) == 1 and isinstance(raws[0], list) and not is_message(raws[0]):
        raws = raws[0]
    if not any(map(is_message, raws)):
        is_prompt = raws and all(isinstance(raw, str) or is_part(raw) for raw in raws)
        is_prompt = is_prompt and not is_printed_object(raws[0])
        return Payload(list(from_parts("user", raws)) if is_prompt else [])
    # LangChain's handler lists tool definitions as tool messages that answer no call.
    listed = [raw["content"] for raw in raws if is_definition(raw)]
    unread: list[int] = []
    messages = read_messages([raw for raw in raws if not is_definition(raw)] if listed else raws, unread)
    fault = (payload_fault(raws[unread[0]]) or UNKNOWN_ROLE) if unread else calls_fault(raws)
    return Payload(messages, read_tools(listed), structured=True, fault=fault)


def _body(body: Record) -> Payload:
    inner = first(body, *_MESSAGE_KEYS)
    if inner is None and ("args" in body or "kwargs" in body):
        wrapped = (read_request(value) for value in (body.get("kwargs"), *items(body.get("args"))))
        return max(wrapped, key=lambda payload: (payload.structured, len(payload.messages)))
    payload = read_request(inner)
    if not payload.messages and isinstance(inner, str):
        # Under a key, JSON that is not closed may be just what somebody wrote.
        if payload.fault == CUT and not is_cut_envelope(inner):
            payload.fault = None
        payload.messages = [] if payload.fault else _prompt(inner)
    settings = {**mapping(body.get("config")), **body}
    payload.system = read_system(first(settings, *SYSTEM_KEYS)) or payload.system
    tools = first(settings, "tools", "functions") or dig(body, "toolConfig", "tools")
    payload.tools = read_tools(tools) + remote_servers(body) or payload.tools
    payload.fault = payload.fault or json_fault(tools)
    payload.continues = _continued(body)
    return payload


def _continued(body: Record) -> str | None:
    """The id of the response or conversation under which the provider keeps the earlier turns."""
    kept = label(body, "conversation") or label(mapping(body.get("conversation")), "id") or ""
    return label(body, "previous_response_id") or (kept if kept.startswith("conv_") else None)


def _prompt(text: str) -> list[Message]:
    """Bare text as the user's message, unless it is a chat printed as `role: text` lines."""
    if not _ROLE_LINE.match(text):
        return [{"role": "user", "content": text}] if text.strip() else []
    pieces = _ROLE_LINE.split(text)[1:]
    turns = [
        (ROLES[role.casefold()], body.strip()) for role, body in zip(pieces[::2], pieces[1::2], strict=True)
    ]
    kept = [{"role": role, "content": body} for role, body in turns if role != "tool" and body != "None"]
    return read_messages(kept)


def is_definition(raw: Any) -> bool:
    if not isinstance(raw, dict) or raw.get("role") != "tool" or raw.get("tool_call_id"):
        return False
    content = raw.get("content")
    if not (isinstance(content, dict) and content.keys() & {"function", "toolSpec", *SCHEMA_KEYS}):
        return False
    return bool(read_tools(content))


def read_system(value: Any) -> list[Message]:
    """A system prompt that is given apart: text, parts, or messages that hold them."""
    if blank(value):
        return []
    given = decode(value)
    parts = [] if isinstance(given, str) else [part for each in items(given) for part in _system_parts(each)]
    is_parts = not isinstance(given, str) and all(isinstance(part, str) or is_part(part) for part in parts)
    return list(from_parts("system", parts if is_parts else [text_part(value)]))


def _system_parts(raw: Any) -> list[Any]:
    if not isinstance(raw, dict) or is_part(raw):
        return [raw]
    filled = {key for key, value in raw.items() if value}
    if not (filled <= {"parts", "content"} or (is_message(raw) and filled & {"parts", "content"})):
        return [raw]
    inner = first(raw, "parts", "content")
    return [inner] if isinstance(inner, str) else items(inner)


def read_reply(value: Any) -> Payload:
    """A response body, messages, parts or bare text. Any other JSON is the answer itself."""
    decoded = decode_repr(value)
    if blank(decoded) or decoded in ("None", "null"):
        return Payload()
    if fault := payload_fault(decoded, is_reply=True):
        return Payload(fault=fault)
    messages = _reply_messages(decoded)
    if messages is None:
        if is_response(decoded):
            return Payload(fault=unknown_shape("output", "output", decoded))
        text = decoded if isinstance(decoded, str) else as_text(value)
        if not isinstance(decoded, str) and text.startswith('"'):
            text = as_text(decoded)
        return Payload([{"role": "assistant", "content": text}])
    # The Responses API repeats the instructions and tools, and some tracers keep only that copy.
    body = mapping(decoded)
    tools, system = read_tools(body.get("tools")), read_system(body.get("instructions"))
    return Payload(messages, tools, system, True, _continued(body))


def is_response(value: Any) -> bool:
    """Whether an object is surely what a model's client returned, and not an answer in JSON."""
    if isinstance(value, list):
        return bool(value) and all(_is_said(item) or _is_block(item) or is_response(item) for item in value)
    if not isinstance(value, dict):
        return False
    if _is_said(value) or value.keys() & _ENDINGS or value.get("object") in ("chat.completion", "response"):
        return True
    batches = (batch for batch in items(value.get("generations")) if isinstance(batch, list))  # LangChain
    if any("text" in mapping(generation) for batch in batches for generation in batch):
        return True
    inner = [value.get(key) for key in (*_REPLY_LISTS, "messages", "message", "response", "output")]
    inner.append(decode(value.get("body")))  # An HTTP response
    usage = first(value, *_USAGE_KEYS)
    return any(map(is_response, inner)) or (isinstance(usage, dict) and "token" in " ".join(usage).lower())


def _is_block(raw: Any) -> bool:
    """Anthropic's and OpenAI's piece of text, as in a logged `response.content`."""
    is_text = isinstance(raw, dict) and raw.get("type") in ("text", "output_text") and "text" in raw
    return is_text and raw.keys() <= {"type", "text", "citations", "annotations", "logprobs"}


def _is_said(raw: Any) -> bool:
    """An answer in JSON may have a `role` or a `type` too, but has no content beside it."""
    keys = {"content", "parts", "tool_calls", "kwargs", "call_id", "summary"}
    return isinstance(raw, dict) and bool(raw.keys() & keys) and is_message(raw)


def _reply_messages(value: Any) -> list[Message] | None:
    if isinstance(value, list) and value:
        if any(map(is_message, value)):
            return read_messages(value)
        if all(map(is_part, value)):
            return list(from_parts("assistant", value))
        return _reply_messages(value[0]) if len(value) == 1 else None
    if not isinstance(value, dict):
        return None
    if is_message(value):
        return read_messages([value])
    if listed := items(first(value, *_REPLY_LISTS)):
        choice = mapping(items(listed[0])[0] if items(listed[0]) else None)
        return _reply_messages({"index": 0, **choice})
    # The AI SDK's result shows its last step, and has the messages of every step further in.
    for step in (value, *items(value.get("steps"))[-1:]):
        if found := _reply_messages(dig(step, "response", "messages")):
            return found
    if first(value, "tool_calls", "toolCalls", "function_call", "parts"):
        return read_messages([{**value, "role": "assistant"}])
    for key in ("messages", *_REPLY_KEYS):
        inner = value.get(key)
        if isinstance(inner, dict | list) and (found := _reply_messages(inner)) is not None:
            return found
    if is_response(body := decode(value.get("body"))):
        return _reply_messages(body)
    is_envelope = value.keys() & _REPLY_MARKS or sum(not blank(field) for field in value.values()) == 1
    inner = first(value, *_REPLY_KEYS)
    if is_envelope and isinstance(inner, str):
        parts = decode(inner)
        return (_reply_messages(parts) if isinstance(parts, list) else None) or read_messages(
            [{"role": "assistant", "content": inner}]
        )
    if isinstance(inner, dict) and value.keys() & _REPLY_MARKS:
        return read_messages([{**inner, "role": "assistant"}])
    return None
