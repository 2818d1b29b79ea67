"""What the application was asked and what it answered, as opposed to what its model saw and said."""

from typing import Any

import msgspec

from whatifd.traces.formats.payloads import Payload
from whatifd.traces.formats.spans import ModelCall, Span, best_reply, best_request
from whatifd.traces.formats.values import blank, decode, decode_repr, first, is_printed_object, items, mapping
from whatifd.traces.messages import as_text, last_answer, text_of
from whatifd.traces.trace import Message

_QUESTION_KEYS = (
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


def outer_spans(spans: list[Span], calls: list[ModelCall]) -> list[Span]:
    """The spans that enclose all of the agent's work, outermost first."""
    chains = [call.span.ancestors() for call in calls]
    if not chains:
        return [
            span
            for span in spans
            if span.kind == "other" and all(s.kind == "other" for s in span.ancestors())
        ]
    return [span for span in reversed(chains[0]) if all(span in chain for chain in chains)]


def application_request(outer: list[Span], calls: list[ModelCall]) -> Payload | None:
    """The outermost input that holds a user's message."""
    prompts = [question for call in calls for question in call.questions[-2:]]
    latest = [question for call in calls for question in call.questions[-1:]]
    for span in (span for span in outer if span.inputs):
        request = best_request(span)
        given = request.messages if request.structured else []
        asked = [text_of(message) for message in given if message["role"] == "user"]
        # Messages that end in an answer may be only the history, with the new message beside them.
        if not given or (given[-1]["role"] != "user" and not set(asked[-1:]) & set(latest)):
            if question := _question(decode_repr(span.inputs[0]), prompts, whole=not (prompts or given)):
                request.messages = [*given, {"role": "user", "content": question}]
            else:
                request.messages = [] if prompts else given
        if any(message["role"] == "user" and text_of(message) for message in request.messages):
            return request
    return None


def _question(value: Any, prompts: list[str], *, whole: bool) -> str | None:
    """The user's words in an input. With `whole`, an input that names none stands for them."""
    if isinstance(value, str):
        return None if prompts and is_printed_object(value) else value
    body = mapping(value)
    named = mapping(body.get("kwargs")) or body
    if isinstance(question := first(named, *_QUESTION_KEYS), str):
        return _question(question, prompts, whole=whole)
    texts = [item for item in (*items(body.get("args")), *named.values()) if isinstance(item, str)]
    # One word that a prompt quotes is more likely an id or a topic than a message.
    if len(texts) == 1 and (whole or (" " in texts[0] and any(texts[0] in prompt for prompt in prompts))):
        return texts[0]
    is_empty = blank(value) or (bool(body) and all(map(blank, body.values())))
    return as_text(value) if whole and not is_empty else None


def told_messages(outer: list[Span], request: Payload | None) -> list[Message]:
    """The conversation as an application's input and output tell it, where no step of it was traced."""
    replies = (best_reply(span).messages for span in outer if span.outputs)
    return [*(request.messages if request else []), *next(replies, [])]


def application_answer(outer: list[Span], calls: list[ModelCall]) -> str | None:
    """The outermost output that holds an answer, or else the model's last words."""
    last = calls[-1] if calls else None
    for span in (span for span in outer if span.outputs):
        if answer := _answer(span, calls):
            return answer
    return last.text if last and not last.tool_calls else None


def _answer(span: Span, calls: list[ModelCall]) -> str | None:
    reply = best_reply(span)
    text, value = last_answer(reply.messages), decode_repr(span.outputs[0])
    said = [call.text for call in reversed(calls) if call.text]
    if reply.structured:
        ending = reply.messages[-1] if reply.messages else {}
        return text if ending.get("role") == "assistant" and not ending.get("tool_calls") else None
    if isinstance(value, str):
        return None if said and is_printed_object(value) else text
    if same := next((words for words in said if decode(words) == value), None):
        return same
    body = mapping(value)
    if body and calls and calls[-1].tool_calls:
        return msgspec.json.encode(body).decode()
    if isinstance(named := first(body, *_ANSWER_KEYS), str) and not is_printed_object(named):
        return named
    return next((words for words in said if words in body.values()), None) if said else text
