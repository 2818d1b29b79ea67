"""OpenAI and Anthropic transcripts, and logs of requests with their responses."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from whatifd.sources.formats.messages import give_ids, is_message, missing_attachment
from whatifd.sources.formats.payloads import model_parameters, read_reply, read_request
from whatifd.sources.formats.streams import whole_response
from whatifd.sources.formats.values import (
    Record,
    dig,
    first,
    label,
    mapping,
    moment,
    number,
    strings,
    token_counts,
    total,
)
from whatifd.types.errors import SourceError
from whatifd.types.hashing import digest
from whatifd.types.messages import as_text, text_of
from whatifd.types.trace import Message, Trace

_OPEN_TRANSCRIPTS = 1000
_REQUEST_KEYS = ("request", "request_body", "body", "params", "kwargs")


def _request(record: Record) -> Record:
    """The object that holds the messages: the record, or the body of the request that it logs."""
    if "messages" in record:
        return record
    request = mapping(first(record, *_REQUEST_KEYS))
    body = _body(request)
    request = body if isinstance(body, dict) else request
    return request if "messages" in request or request.keys() >= {"model", "input"} else {}


def _body(message: Any) -> Any:
    """The body of an HTTP request or response, as loggers and cassettes keep it."""
    body = first(mapping(message), "body", "parsed_body", "json")
    return message if body is None else whole_response(dig(body, "string") or body)


def chat_format(record: Record) -> str | None:
    request = {} if "trace_id" in record and "messages" in record else _request(record)
    messages = request.get("messages")
    if not request or (
        request is record and not (isinstance(messages, list) and any(map(is_message, messages)))
    ):
        return None
    is_anthropic = "system" in request or "claude" in str(request.get("model"))
    return "anthropic" if is_anthropic else "openai"


@dataclass(slots=True, eq=False)
class _Conversation:
    trace: Trace
    logged: bool
    named: str | None
    ends: tuple[int | str, ...] = ()


def read_chats(records: Iterable[Record]) -> Iterator[Trace]:
    """One trace for each conversation. A record that repeats an earlier one and goes on replaces it."""
    waiting: deque[_Conversation] = deque()
    by_end: dict[int | str, list[_Conversation]] = {}
    seen: set[int] = set()
    for record in records:
        fingerprint = digest(record)
        if _is_new(seen, fingerprint):
            _add(record, fingerprint, waiting, by_end, seen)
        while len(waiting) > _OPEN_TRANSCRIPTS and not waiting[0].logged:
            _forget(by_end, waiting[0])
            yield waiting.popleft().trace
    yield from (conversation.trace for conversation in waiting)


def _is_new(seen: set[int], text: str) -> bool:
    size = len(seen)
    seen.add(hash(text))
    return len(seen) > size


def _add(
    record: Record,
    fingerprint: str,
    waiting: deque[_Conversation],
    by_end: dict[int | str, list[_Conversation]],
    seen: set[int],
) -> None:
    request = _request(record)
    if not request:
        if "request" in record:
            return
        raise SourceError("This record has no messages, and no request that holds them. Check source.format.")
    response = whole_response(_body(first(record, "response", "response_body")))
    trace, continues = _read(record, request, response)
    earlier = next(iter(by_end.get(continues or "", ())), None)
    if earlier:
        own = [message for message in trace.messages if message["role"] != "system"]
        trace.messages = [*earlier.trace.messages, *own]
    elif continues:
        trace.unreplayable = "its earlier turns are kept by the model's provider, not in the log"
    give_ids(trace.messages)
    named = label(record, "trace_id", "custom_id", "id")
    logged = request is not record or "response" in record
    *prefixes, end = _prefixes(trace)
    candidates = (known for prefix in reversed(prefixes) for known in by_end.get(prefix, ()))
    earlier = earlier or next((known for known in candidates if logged or known.named == named), None)
    if earlier:
        _forget(by_end, earlier)
        _carry_on(earlier.trace, trace, logged=logged)
        conversation, earlier.trace = earlier, trace
    else:
        is_unique = named and _is_new(seen, named)
        trace.trace_id = named if named and is_unique else "-".join(filter(None, (named, fingerprint[:16])))
        waiting.append(conversation := _Conversation(trace, logged, named))
    conversation.ends = (end, *filter(None, [label(mapping(response), "id")]))
    for key in conversation.ends:
        by_end.setdefault(key, []).append(conversation)


def _forget(by_end: dict[int | str, list[_Conversation]], conversation: _Conversation) -> None:
    for key in conversation.ends:
        by_end[key].remove(conversation)
        if not by_end[key]:
            del by_end[key]


def _carry_on(earlier: Trace, trace: Trace, *, logged: bool) -> None:
    trace.trace_id, trace.timestamp = earlier.trace_id, earlier.timestamp or trace.timestamp
    trace.scores, trace.tools = earlier.scores | trace.scores, trace.tools or earlier.tools
    if logged:
        trace.usage = total([earlier.usage, trace.usage])


def _prefixes(trace: Trace) -> list[int]:
    """A hash of each beginning of the conversation. System prompts are left out, as some hold the time."""
    hashes = [hash((trace.session_id, trace.user_id))]
    for message in trace.messages:
        if message["role"] != "system":
            calls = tuple((call["id"], call["function"]["name"]) for call in message.get("tool_calls", ()))
            hashes.append(hash((hashes[-1], message["role"], text_of(message).strip(), calls)))
    return hashes[1:] or hashes


def _read(record: Record, request: Record, response: Any) -> tuple[Trace, str | None]:
    sent, body = read_request(request), mapping(response)
    failed = body.get("error") or (number(dig(record, "response", "status_code")) or 0) >= 400
    messages: list[Message] = [
        *sent.system,
        *sent.messages,
        *([] if failed else read_reply(response).messages),
    ]
    metadata = mapping(record.get("metadata") or request.get("metadata"))
    facts = metadata | record
    scores = {name: number(value) for name, value in mapping(record.get("scores")).items()}
    scores |= {name: number(record[name]) for name in ("score", "reward") if name in record}
    expected = first(record, "expected", "expected_output", "ideal")
    trace = Trace(
        trace_id="",
        messages=messages,
        tools=sent.tools,
        expected=None if expected is None else as_text(expected),
        timestamp=moment(first(record, "timestamp", "created_at") or first(body, "created", "created_at")),
        session_id=label(facts, "session_id", "conversation_id", "thread_id"),
        user_id=label(facts, "user_id"),
        name=label(record, "name"),
        environment=label(facts, "environment"),
        release=label(facts, "release"),
        tags=strings(record.get("tags")),
        metadata=metadata,
        scores={name: value for name, value in scores.items() if value is not None},
        model=label(request, "model") or label(body, "model"),
        model_parameters=model_parameters(request),
        usage=token_counts(body.get("usage") or record.get("usage")),
        unreplayable=missing_attachment(messages),
    )
    return trace, sent.continues
