"""What the application was asked and what it answered, as opposed to what its model saw and said."""

import re
from typing import Any

import msgspec

from whatifd.traces.formats.damage import is_placeholder, unknown_shape
from whatifd.traces.formats.finish import without_thinking
from whatifd.traces.formats.messages import from_parts, object_in
from whatifd.traces.formats.parts import is_part
from whatifd.traces.formats.payloads import Payload
from whatifd.traces.formats.spans import ModelCall, Span, best_reply, best_request
from whatifd.traces.formats.values import (
    Record,
    blank,
    decode,
    decode_repr,
    first,
    is_printed_object,
    items,
    mapping,
)
from whatifd.traces.messages import last_answer, text_of
from whatifd.traces.trace import Message

QUESTION_KEYS = (
    "user_message",
    "userMessage",
    "user_input",
    "user_query",
    "user_prompt",
    "user_msg",
    "question",
    "query",
    "message",
    "input",
    "prompt",
    "task",
    "text",
)
_ANSWER_KEYS = (
    "final_answer",
    "final_output",
    "answer",
    "reply",
    "response",
    "output",
    "result",
    "content",
    "text",
    "message",
    "raw",
)
_NO_CONTENT = re.compile(
    r"(?:.*_)?ids?|.*[a-z]I[dD]s?|self|cls|user(?:_?name)?|session|config|metadata|tags|callbacks|model(?:_name)?"
)


def outer_spans(spans: list[Span], calls: list[ModelCall]) -> list[Span]:
    """The spans that enclose all of the agent's work, outermost first."""
    chains = [call.span.ancestors for call in calls]
    if not chains:
        return [
            span for span in spans if span.kind == "other" and all(s.kind == "other" for s in span.ancestors)
        ]
    return [span for span in reversed(chains[0]) if all(span in chain for chain in chains)]


def application_request(outer: list[Span], calls: list[ModelCall]) -> Payload | None:
    """The outermost input that holds a user's message."""
    prompts = [question for call in calls for question in call.questions[-2:]]
    latest = [question for call in calls for question in call.questions[-1:]]
    for span in (span for span in outer if span.inputs):
        request = best_request(span)
        if request.fault and not request.messages:
            continue
        given = request.messages if request.structured else []
        if prompts and any(object_in(message) for message in given if message["role"] == "user"):
            continue
        if not (prompts or given) and _holds_more_than_a_question(mapping(span.inputs[0])):
            return None  # A span further in may have been given the question alone.
        asked = [text_of(message) for message in given if message["role"] == "user"]
        # Messages that end in an answer may be only the history, with the new message beside them.
        if not given or (given[-1]["role"] != "user" and not set(asked[-1:]) & set(latest)):
            if question := _question(decode_repr(span.inputs[0]), prompts, whole=not (prompts or given)):
                request.messages = [*given, {"role": "user", "content": question}]
            else:
                request.messages = [] if prompts else given
        asked = [text_of(message) for message in request.messages if message["role"] == "user"]
        # A mask may cover the application's input and not the model's.
        if any(asked) and not (prompts and is_placeholder(asked[-1])):
            return request
    return None


def _holds_more_than_a_question(body: Record) -> bool:
    """Whether a question has other content beside it, such as a document. Ids and numbers are none."""
    named = mapping(body.get("kwargs")) or body
    if not isinstance(question := first(named, *QUESTION_KEYS), str):
        return False
    others = [item for key, item in named.items() if key != "args" and not _NO_CONTENT.fullmatch(key)]
    return any(
        item and item != question and not (isinstance(item, int | float) or is_printed_object(item))
        for item in (*items(body.get("args")), *others)
    )


def _question(value: Any, prompts: list[str], *, whole: bool) -> str | None:
    """The user's words in an input. With `whole`, there is no model call to check them against."""
    if isinstance(value, str):
        return None if prompts and is_printed_object(value) else value
    if isinstance(value, int | float) or (isinstance(value, list) and all(map(is_part, value))):
        message = next(from_parts("user", items(value)))
        return (text_of(message) or None) if whole and not object_in(message) else None
    body = mapping(value)
    named = mapping(body.get("kwargs")) or body
    if isinstance(question := first(named, *QUESTION_KEYS), str):
        return _question(question, prompts, whole=whole)
    texts = [item for item in (*items(body.get("args")), *named.values()) if isinstance(item, str)]
    # One word that a prompt quotes is more likely an id or a topic than a message.
    if len(texts) == 1 and " " in texts[0] and any(texts[0] in prompt for prompt in prompts):
        return texts[0]
    arguments = [*items(body.get("args")), *(item for key, item in named.items() if key != "args")]
    is_alone = sum(not blank(item) for item in arguments) == 1
    return texts[0] if whole and len(texts) == 1 and is_alone else None


def application_fault(outer: list[Span], *, is_asked: bool, is_answered: bool) -> str | None:
    """Why an input or an output that the application recorded gave no message."""
    for span in outer:
        if span.inputs and not is_asked:
            if fault := best_request(span).fault:
                return fault
            value = decode_repr(span.inputs[0])
            if isinstance(value, dict | list) and any(value.values() if isinstance(value, dict) else value):
                return unknown_shape("input", "input", value)
        if span.outputs and is_asked and not is_answered and (fault := best_reply(span).fault):
            return fault
    return None


def told_messages(outer: list[Span], request: Payload | None) -> list[Message]:
    """The conversation as an application's input and output tell it."""
    replies = (best_reply(span).messages for span in outer if span.outputs)
    return [*(request.messages if request else []), *next(replies, [])]


def application_answer(outer: list[Span], calls: list[ModelCall]) -> str | None:
    """The outermost output that holds an answer, or else the model's last words."""
    last = calls[-1] if calls else None
    for span in (span for span in outer if span.outputs):
        if (answer := _answer(span, calls)) and not (last and last.text and is_placeholder(answer)):
            return without_thinking(answer)
    return last.text if last and last.has_answered else None


def _answer(span: Span, calls: list[ModelCall]) -> str | None:
    reply = best_reply(span)
    text, value = last_answer(reply.messages), decode_repr(span.outputs[0])
    said = [call.text for call in reversed(calls) if call.text]
    if reply.fault and not isinstance(value, dict):
        return None
    if reply.structured:
        ending = reply.messages[-1] if reply.messages else {}
        return text if ending.get("role") == "assistant" and not ending.get("tool_calls") else None
    if isinstance(value, str):
        return None if said and is_printed_object(value) else text
    if same := next((words for words in said if decode(words) == value), None):
        return same
    body = mapping(value)
    if body and calls and calls[-1].tool_calls and not reply.fault:
        return msgspec.json.encode(body).decode()
    if isinstance(named := first(body, *_ANSWER_KEYS), str) and not is_printed_object(named):
        return named
    return next((words for words in said if words in body.values()), None) if said else text
