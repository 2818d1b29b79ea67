"""What the application was asked and what it answered, as opposed to what its model saw and said."""

import re
from typing import Any

import msgspec

from whatifd.sources.formats.payloads import Payload
from whatifd.sources.formats.spans import ModelCall, Span, best_reply, best_request
from whatifd.sources.formats.values import blank, decode, decode_repr, first, items, mapping
from whatifd.types.messages import as_text, last_answer, text_of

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
)
_PRINTED_OBJECT = re.compile(r"<[\w.]+( object .*)?>$|\w+\(\w+=")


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
    for span in (span for span in outer if span.inputs):
        request = best_request(span)
        if not request.structured:
            question = _question(decode_repr(span.inputs[0]), prompts)
            request.messages = [{"role": "user", "content": question}] if question else []
        if any(message["role"] == "user" and text_of(message) for message in request.messages):
            return request
    return None


def _question(value: Any, prompts: list[str]) -> str | None:
    """The user's words in an input. Where no model call shows them, the whole input stands for them."""
    if isinstance(value, str):
        return None if prompts and _PRINTED_OBJECT.match(value) else value
    body = mapping(value)
    named = mapping(body.get("kwargs")) or body
    if isinstance(question := first(named, *_QUESTION_KEYS), str):
        return question
    texts = [item for item in (*items(body.get("args")), *named.values()) if isinstance(item, str)]
    if not prompts:
        return texts[0] if len(texts) == 1 else None if blank(value) else as_text(value)
    # One word that a prompt quotes is more likely an id or a topic than a message.
    if len(texts) == 1 and " " in texts[0] and any(texts[0] in prompt for prompt in prompts):
        return texts[0]
    return None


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
        return None if said and _PRINTED_OBJECT.match(value) else text
    if same := next((words for words in said if decode(words) == value), None):
        return same
    body = mapping(value)
    last_calls = calls[-1].tool_calls if calls else []
    if body and any(mapping(call["function"]["arguments"]).keys() == body.keys() for call in last_calls):
        return msgspec.json.encode(body).decode()
    if isinstance(named := first(body, *_ANSWER_KEYS), str) and not _PRINTED_OBJECT.match(named):
        return named
    return next((words for words in said if words in body.values()), None) if said else text
