"""One piece of a message in any dialect: text, an attachment, a tool call or a tool result."""

from typing import Any

from whatifd.traces.formats.attachments import ATTACHMENT, attachment
from whatifd.traces.formats.values import Record, blank, dig, first, label, mapping, truthy
from whatifd.traces.messages import as_text
from whatifd.traces.trace import Message

TEXT_TYPES = {"text", "input_text", "output_text", "refusal"}
CALL_TYPES = {"tool_use", "tool_call", "tool-call", "function_call", "custom_tool_call"}
RESULT_TYPES = {
    "tool_result",
    "tool-result",
    "tool_call_response",
    "function_result",
    "function_call_output",
    "custom_tool_call_output",
}
_MEDIA_TYPES = {"image", "image_url", "input_image", "input_file", "audio", "video", "blob", "uri", "file"}
_PROVIDERS_TYPES = {"search_result", "container_upload", "compaction", "step-start"}
_MEDIA_KEYS = {"inline_data", "inlineData", "file_data", "fileData", "image", "document", "video"}
_GEMINIS_OWN = {
    *("thought_signature", "executable_code", "code_execution_result"),
    *("thoughtSignature", "executableCode", "codeExecutionResult"),
}
_CALL_KEYS = ("function_call", "functionCall", "toolUse", "tool_call")
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult")
_WRAPPING_KEYS = {*_CALL_KEYS, *_RESULT_KEYS}
_ID_KEYS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
_PYDANTIC_AI_TYPES = {"tool-return": "tool-result", "user-prompt": "text", "system-prompt": "text"}
_PYDANTIC_AI_MEDIA = {f"{kind}-url": kind for kind in ("image", "audio", "video", "document")}


def read_part(raw: Any) -> Record | None:
    """An OpenAI content part, tool call or tool message. `None` for thinking and the like."""
    if not isinstance(raw, dict):
        return None if blank(raw) else text_part(raw)
    if len(raw) == 2 and raw.get("type") == "text" and type(text := raw.get("text")) is str:  # The commonest
        return {"type": "text", "text": text} if text else None
    if guarded := raw.get("guardContent"):  # Bedrock's mark on the text that a guardrail reads
        return read_part(mapping(guarded).get("text"))
    if "message_content" in raw:
        return read_part(raw["message_content"])
    kind = label(raw, "type", "block_type", "part_kind") or ""
    kind = _PYDANTIC_AI_TYPES.get(kind, kind)
    if not _WRAPPING_KEYS.isdisjoint(raw):
        if call := first(raw, *_CALL_KEYS):
            return tool_call(mapping(call))
        if result := first(raw, *_RESULT_KEYS):
            return tool_result(mapping(result))
    if kind in RESULT_TYPES:
        return tool_result(raw)
    if kind in CALL_TYPES or "toolName" in raw or (kind == "function" and dig(raw, "function", "arguments")):
        return tool_call(raw)
    if kind in TEXT_TYPES or (not kind and isinstance(raw.get("text"), str)):
        text = None if raw.get("thought") else first(raw, "text", "content", "refusal")
        if isinstance(text, dict) and text.keys() == {"value", "annotations"}:  # The Assistants API
            text = text["value"]
        return None if text is None else text_part(text)
    if kind in _MEDIA_TYPES or kind in ("document", "input_audio") or first(raw, *_MEDIA_KEYS):
        return attachment(raw, kind)
    return None


def text_part(value: Any) -> Record:
    """An object stays one, for `finish` to judge."""
    return {"type": "text", "text": value if isinstance(value, (str, dict, list)) else as_text(value)}


def pieces(raw: Any) -> list[Any]:
    """The parts that one part holds. Most come back alone."""
    if not isinstance(raw, dict):
        return [raw]
    if "state" in raw or "toolInvocation" in raw:
        return _call_and_result(raw)
    if raw.get("part_kind") == "user-prompt" and isinstance(raw.get("content"), list):
        return list(map(_prompt_item, raw["content"]))
    return [raw]


def _prompt_item(item: Any) -> Record | None:
    """Pydantic AI lists a user's words with their attachments, and writes bytes in URL-safe base64."""
    kind = label(item, "kind") if isinstance(item, dict) else None
    if kind == "binary":
        return {
            **item,
            "type": "blob",
            "data": (label(item, "data") or "").replace("-", "+").replace("_", "/"),
        }
    if kind in _PYDANTIC_AI_MEDIA:
        return {**item, "type": _PYDANTIC_AI_MEDIA[kind]}
    return None if kind == "cache-point" or item is None else text_part(item)


def _call_and_result(raw: Record) -> list[Record]:
    """The AI SDK's chat window keeps a call with its result in one part."""
    use = mapping(raw.get("toolInvocation")) or raw
    if "toolCallId" not in use or (kind := str(raw.get("type"))) in RESULT_TYPES:
        return [raw]
    call = {"toolName": kind.removeprefix("tool-"), **use, "type": "tool-call"}
    failed = {"output": use["errorText"], "is_error": True} if use.get("errorText") else {}
    has_result = failed or use.keys() & {"output", "result"}
    return [call, {**call, **failed, "type": "tool-result"}] if has_result else [call]


def is_part(raw: Any) -> bool:
    """Whether a list's item is a piece of a message, and not the application's own data."""
    if not isinstance(raw, dict):
        return False
    if (kind := label(raw, "type", "part_kind") or "") in TEXT_TYPES:
        return True
    hidden = "thinking" in kind or "reasoning" in kind or "tool" in kind or kind in _PROVIDERS_TYPES
    if hidden or raw.get("thought") or "reasoningContent" in raw or "cachePoint" in raw:
        return True
    # Gemini's client writes every field that a part could have, with null for those that it has not.
    if not kind and (raw.get("text") is not None or raw.keys() & _GEMINIS_OWN):
        if (filled := {key for key, value in raw.items() if value}) <= {"text", "block_type", *_GEMINIS_OWN}:
            return True
        if "text" in filled:
            return False
    return read_part(raw) is not None


def tool_call(raw: Record) -> Record | None:
    raw = mapping(raw.get("tool_call")) or raw
    function = raw.get("function") or raw.get("custom")
    body = function if isinstance(function, dict) else raw
    name = label(body, "name", "toolName", "tool_name", "function")
    if name is None:
        return None
    arguments = first(body, "arguments", "args", "input", "tool_kwargs")
    return {
        "id": label(raw, *_ID_KEYS),
        "type": "function",
        "function": {"name": name, "arguments": "{}" if arguments is None else as_text(arguments)},
    }


def tool_result(raw: Record) -> Message:
    value = next((raw[k] for k in ("content", "response", "result", "output") if raw.get(k) is not None), "")
    text, failed = result_text(value)
    message: Message = {"role": "tool", "tool_call_id": label(raw, *_ID_KEYS), "content": text}
    if name := label(raw, "name", "toolName", "tool_name"):
        message["name"] = name
    if failed or truthy(first(raw, "is_error", "isError")) or raw.get("status") == "error":
        message["is_error"] = True
    return message


def result_text(value: Any) -> tuple[str, bool]:
    """A tool's result without the wrapping that a protocol put around it, and whether it failed."""
    if isinstance(value, list) and value and all(map(_is_result_block, value)):
        shown = (ATTACHMENT if _is_media_block(block) else block for block in value)
        blocks = (first(block, "text", "json", "content") for block in shown)
        return "\n".join(as_text(block) for block in blocks if block is not None), False
    if isinstance(value, dict):
        kind = label(value, "type") or ""
        if value.keys() == {"type", "value"} and kind.endswith(("text", "json", "content")):
            return result_text(value["value"])[0], kind.startswith("error")
        if isinstance(value.get("content"), list) and value.keys() <= {"content", "isError", "is_error"}:
            return result_text(value["content"])[0], truthy(first(value, "isError", "is_error"))
    return as_text(value), False


def _is_result_block(block: Any) -> bool:
    if not isinstance(block, dict):
        return False
    if label(block, "type") in TEXT_TYPES:
        return "text" in block or "content" in block
    return list(block) in (["text"], ["json"]) or _is_media_block(block)


def _is_media_block(block: Record) -> bool:
    kind = block.get("type")
    return kind in ("input_image", "input_file") or (kind in ("image", "document") and "source" in block)
