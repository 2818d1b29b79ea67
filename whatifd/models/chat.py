"""Between OpenAI-shaped messages and Inspect's. Importing this loads Inspect."""

from collections.abc import Iterator
from itertools import count, groupby
from typing import Any

from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
    Content,
    ContentImage,
    ContentText,
)
from inspect_ai.tool import ToolCall, ToolCallError, ToolInfo, ToolParams

from whatifd.contract import ToolSpan
from whatifd.models.apis.writing import NO_RESULT
from whatifd.traces.messages import SYSTEM_ROLES, as_text, parts_of, text_of, tool_calls_of
from whatifd.traces.trace import Message

# Holds a live reply whole, since a provider wants its own thinking back within a turn.
_ORIGINAL = "inspect_message"


def to_inspect(messages: list[Message], *, cache_prefix: bool = False) -> list[ChatMessage]:
    """A conversation that providers accept: call ids unique, each call answered, no recorded thinking."""
    spans, numbers = iter(tool_calls_of(messages)), count()
    chat: list[ChatMessage] = []
    for message in messages:
        role = message.get("role")
        if role in SYSTEM_ROLES:
            mark = cache_prefix and not chat
            text = text_of(message)
            chat.append(
                ChatMessageSystem(content=[ContentText(text=text, cache_breakpoint=True)] if mark else text)
            )
        elif role == "user":
            chat.append(ChatMessageUser(content=_user_content(message)))
        elif role == "assistant":
            chat += _assistant_and_results(
                message, [next(spans) for _ in message.get("tool_calls") or ()], numbers
            )
    return chat


def _assistant_and_results(
    message: Message, spans: list[ToolSpan], numbers: Iterator[int]
) -> list[ChatMessage]:
    if _ORIGINAL in message:
        assistant = ChatMessageAssistant.model_validate(message[_ORIGINAL])
    else:
        assistant = assistant_message(text_of(message), spans, numbers)
    results = [
        ChatMessageTool(
            tool_call_id=call.id,
            function=call.function,
            content=NO_RESULT if span.output is None else span.output,
            error=ToolCallError("unknown", span.output) if span.error else None,
        )
        for call, span in zip(assistant.tool_calls or (), spans, strict=True)
    ]
    return [assistant, *results]


def assistant_message(text: str, spans: list[ToolSpan], numbers: Iterator[int]) -> ChatMessageAssistant:
    calls = [
        ToolCall(
            id=f"call{next(numbers):05}",  # Nine letters and digits: the strictest provider's rule.
            function=span.name,
            arguments=span.args if isinstance(span.args, dict) else {"input": span.args},
        )
        for span in spans
    ]
    return ChatMessageAssistant(content=text, tool_calls=calls or None)


def _user_content(message: Message) -> str | list[Content]:
    """Only inline images are kept: Inspect would fetch a URL or read a path that a trace names."""
    if "rendered" in message:  # The prompt that the app made of the user's words, as with retrieved context.
        message = {"content": message["rendered"]}
    parts = parts_of(message)
    if has_cached_part(message):
        return [ContentText(text=part["text"], cache_breakpoint=part.get("is_cached")) for part in parts]
    if not any(map(_inline_image, parts)):
        return text_of(message)
    content: list[Content] = []
    for image, group in groupby(message["content"], _inline_image):
        content.append(
            ContentImage(image=image) if image else ContentText(text=text_of({"content": [*group]}))
        )
    return content


def has_cached_part(message: Message) -> bool:
    return any(part.get("is_cached") for part in parts_of(message))


def _inline_image(part: Any) -> str | None:
    image = part.get("image_url") if isinstance(part, dict) else None
    url = image.get("url") if isinstance(image, dict) else image
    return url if isinstance(url, str) and url.startswith("data:image/") else None


def from_inspect(message: ChatMessage) -> Message:
    plain: Message = {"role": message.role, "content": message.text}
    if isinstance(message, ChatMessageAssistant) and message.tool_calls:
        plain["tool_calls"] = [
            {
                "id": c.id,
                "type": "function",
                "function": {"name": c.function, "arguments": as_text(c.arguments)},
            }
            for c in message.tool_calls
        ]
        plain[_ORIGINAL] = message.model_dump(mode="json", exclude_none=True)
    elif isinstance(message, ChatMessageTool):
        plain |= {"tool_call_id": message.tool_call_id, "is_error": message.error is not None}
    return plain


def tool_info(definition: dict[str, Any]) -> ToolInfo:
    function = definition["function"]
    # Inspect would otherwise add `additionalProperties: false` to a schema that leaves it open.
    parameters = ToolParams.model_validate({"additionalProperties": None, **function["parameters"]})
    return ToolInfo(name=function["name"], description=function["description"], parameters=parameters)
