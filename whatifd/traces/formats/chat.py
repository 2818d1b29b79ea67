"""OpenAI and Anthropic transcripts, and logs of requests with their responses."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from whatifd.config.models import ApiName
from whatifd.errors import SourceError
from whatifd.traces.formats.apis import api_named_by, api_of_body, api_of_reply
from whatifd.traces.formats.cuts import usage_cut
from whatifd.traces.formats.damage import unknown_shape
from whatifd.traces.formats.finish import finish
from whatifd.traces.formats.messages import is_message
from whatifd.traces.formats.payloads import Payload, is_response, read_reply, read_request
from whatifd.traces.formats.requests import model_request, unless_repeated
from whatifd.traces.formats.settings import (
    body_settings,
    model_parameters,
    unknown_in_transcript,
    unknown_settings,
)
from whatifd.traces.formats.spans import NO_TIME
from whatifd.traces.formats.streams import whole_response
from whatifd.traces.formats.tools import split_tools
from whatifd.traces.formats.values import (
    Record,
    dig,
    first,
    items,
    label,
    mapping,
    moment,
    number,
    strings,
    token_counts,
)
from whatifd.traces.messages import as_text
from whatifd.traces.trace import Message, Trace

_NATIVE_KEYS = {"trace_id", "history_length", "input", "output", "system_prompt", "expected_answer"}
_SESSION_KEYS = ("session_id", "sessionId", "conversation_id", "conversationId", "thread_id")
ANSWER_KEYS = ("response_obj", "output", "actual_output", "completion", "reply")
EXPECTED_KEYS = ("expected", "expected_output", "expected_answer", "ideal", "ground_truth", "answer")
_REPLY_KEYS = frozenset(("response", "response_body", *ANSWER_KEYS))
_ID_KEYS = ("trace_id", "custom_id", "id")
_REQUEST_KEYS = ("request", "request_body", "body", "params", "kwargs")


def _request(record: Record) -> Record:
    """The object that holds the messages: the record, or the body of the request that it logs."""
    if "messages" in record:
        return record
    request = mapping(first(record, *_REQUEST_KEYS))
    body = _body(request)
    request = body if isinstance(body, dict) else request
    is_chat = not str(record.get("url")).endswith(("embeddings", "moderations"))
    return request if "messages" in request or (request.keys() >= {"model", "input"} and is_chat) else {}


def _body(message: Any) -> Any:
    """The body of an HTTP request or response, as loggers and cassettes keep it."""
    body = first(mapping(message), "body", "parsed_body", "json")
    return message if body is None else whole_response(dig(body, "string") or body)


def in_order_sent(logs: Iterable[Record]) -> list[Record]:
    """Gateways log a request when it ends, or later.

    Each log has a `timestamp` and its request as `kwargs`.
    """
    keyed = [
        ((moment(log["timestamp"]) or NO_TIME, len(items(log["kwargs"]["messages"]))), log) for log in logs
    ]
    return [log for _, log in sorted(keyed, key=lambda pair: pair[0])]


def session_of(record: Record) -> str | None:
    return label(record, *_SESSION_KEYS)


def chat_format(record: Record) -> str | None:
    if session_of(record) and is_message(record):
        return "anthropic" if "message" in record else "openai"
    request = {} if "messages" in record and record.keys() & _NATIVE_KEYS else _request(record)
    messages = request.get("messages")
    if not request or (
        request is record and not (isinstance(messages, list) and any(map(is_message, messages)))
    ):
        return None
    is_anthropic = "system" in request or "claude" in str(request.get("model"))
    return "anthropic" if is_anthropic else "openai"


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A conversation as one record shows it. `logged` is true of a request, and false of a transcript."""

    trace: Trace
    logged: bool
    response_id: str | None
    continues: str | None


def stands_alone(record: Record) -> bool:
    """Whether it is a transcript that only a record of the same id could carry on."""
    has_reply = not record.keys().isdisjoint(_REPLY_KEYS)
    return "messages" in record and not has_reply and label(record, *_ID_KEYS) is not None


def read_head(record: Record, request: Record) -> Trace:
    """What filters read of a record, without its conversation."""
    metadata = mapping(record.get("metadata") or request.get("metadata"))
    facts = metadata | record if metadata else record
    scores = mapping(record.get("scores")) | {
        key: record[key] for key in ("score", "reward") if key in record
    }
    return Trace(
        trace_id=label(record, *_ID_KEYS) or "",
        timestamp=moment(first(record, "timestamp", "created_at")),
        session_id=session_of(facts),
        user_id=label(facts, "user_id"),
        name=label(record, "name"),
        environment=label(facts, "environment"),
        release=label(facts, "release"),
        tags=strings(record.get("tags")),
        metadata=metadata,
        scores={name: value for name, given in scores.items() if (value := number(given)) is not None},
    )


def read_snapshot(record: Record) -> Snapshot | None:
    """`None` for a logged request that was no model call. The trace's id is the record's own, or empty."""
    if not (request := _request(record)):
        if record.keys() & {"request", "custom_id"}:
            return None
        raise SourceError("This record has no messages, and no request that holds them. Check source.format.")
    response = whole_response(_body(first(record, "response", "response_body")))
    sent = read_request(request)
    if response is None and sent.messages and sent.messages[-1]["role"] != "assistant":
        response = first(record, *ANSWER_KEYS)
    body = mapping(response)
    failed = body.get("error") or (number(dig(record, "response", "status_code")) or 0) >= 400
    reply = Payload() if failed else read_reply(response)
    messages: list[Message] = [*sent.system, *sent.messages, *reply.messages]
    if not (sent.structured or sent.fault) and request is record and record["messages"]:
        raise SourceError("This record's messages have no roles, such as user and assistant.")
    if reply.fault and isinstance(response, dict) and is_response(response):
        reply.fault = unknown_shape("output", "response", response)
    expected = first(record, *EXPECTED_KEYS)
    outer = mapping(record.get("request")) or record
    # A client's own arguments, and a body that is spread among a record's other keys, hold more than
    # settings.
    is_body = request is not record and "kwargs" not in record
    api = _api(outer, request, body, is_body=is_body)
    tools, provider_tools = split_tools(sent.tools)
    trace = read_head(record, request)
    trace.messages, trace.tools, trace.provider_tools, trace.model_api = messages, tools, provider_tools, api
    trace.history_length = min(max(int(number(record.get("history_length")) or 0), 0), len(messages))
    trace.expected = None if expected is None else as_text(expected)
    trace.timestamp = trace.timestamp or moment(first(body, "created", "created_at"))
    trace.model = label(request, "model") or label(body, "model")
    if is_body:
        trace.model_parameters = body_settings(request, mapping(outer.get("headers")))
    else:
        trace.model_parameters = model_parameters(request)
        trace.unknown_settings = (unknown_in_transcript if request is record else unknown_settings)(request)
    trace.usage = token_counts(body.get("usage") or record.get("usage"))
    trace.unreplayable = label(record, "unreplayable") or sent.fault or reply.fault
    if not sent.continues:
        trace.unreplayable = trace.unreplayable or usage_cut(messages, trace.usage, tools)
    finish(trace)
    if not sent.continues:
        verbatim = model_request(api or "openai-chat", request, is_logged=is_body and api is not None)
        trace.model_requests = unless_repeated(verbatim, trace)
    # A batch's requests are made together, so none carries another on.
    logged = (request is not record or "response" in record) and "custom_id" not in record
    return Snapshot(trace, logged, label(body, "id"), sent.continues)


def _api(outer: Record, request: Record, response: Record, *, is_body: bool) -> ApiName | None:
    """`outer` is what holds the request's body, and may have its address."""
    api = api_named_by(first(outer, "url", "uri", "path", "endpoint")) or api_of_body(request)
    if api := api or api_of_reply(response):
        return api
    if "choices" in response:
        return "openai-chat"
    if not is_body or not (model := label(request, "model")):
        return None
    return (
        "anthropic" if model.startswith("claude") and model_request("anthropic", request) else "openai-chat"
    )
