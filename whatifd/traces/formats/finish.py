"""The last step of every reader: thinking is taken out, and a damaged conversation is marked."""

import re
from typing import Any

from whatifd.traces.formats.attachments import ATTACHMENT
from whatifd.traces.formats.cuts import FULL_CELLS
from whatifd.traces.formats.damage import (
    CUT,
    HIDDEN,
    ends_in_cut_mark,
    holds_placeholder,
    is_cut_envelope,
    is_placeholder,
    is_plain_name,
    unknown_shape,
)
from whatifd.traces.formats.messages import object_in
from whatifd.traces.formats.payloads import is_response
from whatifd.traces.formats.values import Record, decode_repr
from whatifd.traces.messages import text_of
from whatifd.traces.trace import Message, Trace

# Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
_THINKING = re.compile(r"\s*<think>.*?(?:</think>\s*|\Z)|(?:(?!<think>).)*?\n</think>\n\s*", re.S)
_NOT_KEPT = "the user sent an attachment that the trace does not hold"
_EMPTY = "its user's messages are empty; put the text of each under content"


def finish(trace: Trace, record: Record | None = None) -> Trace:
    """`record` is what the trace was read from, where a reason can name a path in it."""
    if trace.output:
        trace.output = without_thinking(trace.output)
    texts, asked = [], []
    for index, message in enumerate(trace.conversation):
        role, text = message["role"], message.get("content")
        if type(text) is not str:
            text = text_of(message)
            if object_in(message):
                trace.unreplayable = trace.unreplayable or object_fault(message, index, record)
                message["content"] = text
        elif role == "assistant" and "think>" in text:
            text = without_thinking(text)
            message["content"] = text or (None if message.get("tool_calls") else "")
        texts.append(text)
        if role == "user":
            asked.append(message.get("content"))
        trace.unreplayable = trace.unreplayable or _fault(role, text)
        if "tool_calls" in message or "rendered" in message:
            texts += (more := _other_texts(message))
            if any(map(is_placeholder, more)):
                trace.unreplayable = trace.unreplayable or HIDDEN
    if not trace.unreplayable and holds_placeholder("\n".join(texts)):
        trace.unreplayable = HIDDEN
    if asked and not any(asked):
        trace.unreplayable = trace.unreplayable or _EMPTY
    return trace


def without_thinking(text: str) -> str:
    """An answer without the reasoning that open models write before it."""
    found = "think>" in text and _THINKING.match(text)
    return text[found.end() :] if found else text


def object_fault(message: Message, index: int, record: Record | None = None) -> str | None:
    """An answer may really be JSON. What a model is asked is text."""
    role, found = message["role"], object_in(message)
    if not found or (role == "assistant" and not is_response(found)):
        return None
    field = {"user": "input", "assistant": "output"}.get(role, "system_prompt")
    return unknown_shape(field, _path_to(found, record) or f"messages.{index}.content", found)


def _path_to(wanted: Any, record: Record | None) -> str | None:
    """The shortest path, as `source.fields` spells it."""
    waiting: list[tuple[str, Any]] = [("", record)]
    for path, value in waiting:
        if (value := decode_repr(value)) == wanted:
            return path[1:]
        if isinstance(value, dict):
            waiting += [(f"{path}.{key}", item) for key, item in value.items() if is_plain_name(key)]
        elif isinstance(value, list):
            waiting += [(f"{path}.{index}", item) for index, item in enumerate(value)]
    return None


def _fault(role: str, text: str) -> str | None:
    if is_placeholder(text):
        return HIDDEN
    # Tools do shorten their own results, and the model was then shown just that.
    if role != "tool" and (
        len(text) in FULL_CELLS or ends_in_cut_mark(text) or (text.startswith("[{") and is_cut_envelope(text))
    ):
        return CUT
    return _NOT_KEPT if role == "user" and ATTACHMENT["text"] in text else None


def _other_texts(message: Message) -> list[str]:
    arguments = [call["function"].get("arguments") for call in message.get("tool_calls") or ()]
    return [text for text in (*arguments, message.get("rendered")) if isinstance(text, str)]
