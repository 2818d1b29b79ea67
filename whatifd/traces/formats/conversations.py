"""Conversations from records that repeat them: each request of a log holds all that came before."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from whatifd.base.hashing import digest
from whatifd.traces.formats.chat import Snapshot, read_snapshot, session_of
from whatifd.traces.formats.listed import as_transcript, list_key, trial_ids
from whatifd.traces.formats.messages import give_ids, is_message
from whatifd.traces.formats.requests import first_call, joined_requests
from whatifd.traces.formats.scored_turns import turns_of_records
from whatifd.traces.formats.values import Record, label, mapping, moment, total
from whatifd.traces.messages import SYSTEM_ROLES, text_of
from whatifd.traces.trace import Trace

_OPEN_TRANSCRIPTS = 1000


@dataclass(slots=True, eq=False)
class _Conversation:
    """`ends` are what a record that carries on would begin with: a hash of messages, or a response's id."""

    trace: Trace
    logged: bool
    given_id: str
    ends: tuple[int | str, ...] = ()


def read_chats(records: Iterable[Record]) -> Iterator[Trace]:
    """One trace for each conversation. A record that repeats an earlier one and goes on replaces it."""
    held = _Conversations()
    for record in transcripts(records):
        held.add(record)
        while len(held.waiting) > _OPEN_TRANSCRIPTS and not held.waiting[0].logged:
            yield held.close()
    while held.waiting:
        yield held.close()


def transcripts(records: Iterable[Record]) -> Iterator[Record]:
    """Records that are single messages, gathered by their conversation. Others pass through."""
    sessions: dict[str, Record] = {}
    key = None
    for record in records:
        if record.get("parent_tool_use_id"):  # A sub-agent's message, in the stream of Claude's agents
            continue
        # A message with an unknown role stays in its conversation, which is then not replayed.
        if (session := session_of(record)) and (record.keys() >= {"role", "content"} or is_message(record)):
            if session not in sessions:
                time = moment(record.get("timestamp"))
                sessions[session] = {"id": session, "session_id": session, "timestamp": time and str(time)}
            sessions[session].setdefault("messages", []).append(record)
            if model := label(record, "model") or label(mapping(record.get("message")), "model"):
                sessions[session].setdefault("model", model)
        elif not record.keys() & {"messages", "request", "kwargs"} and (key := _key_of(record, key)):
            yield as_transcript(record, key)
        elif not _is_event(record):
            yield trial_ids(record.get("task_id"), record["trial"]) | record if "trial" in record else record
    yield from sessions.values()


def _is_event(record: Record) -> bool:
    """A log of single messages has other events between them, which say what type they are."""
    if "type" not in record or record.keys() & {"messages", "request"}:
        return False
    return bool(session_of(record)) or record.keys().isdisjoint(("input", "question", "query", "prompt"))


def _key_of(record: Record, last: str | None) -> str | None:
    """The key of the record's list. It may be empty, or lack a user, under the key that the others use."""
    return list_key(record) or (last if last in record else None)


class _Conversations:
    def __init__(self) -> None:
        self.waiting: deque[_Conversation] = deque()
        self._by_end: dict[int | str, list[_Conversation]] = {}
        self._seen: set[int] = set()

    def add(self, record: Record) -> None:
        fingerprint = digest(record)
        if not self._is_new(fingerprint) or not (snapshot := read_snapshot(record)):
            return
        trace, earlier = snapshot.trace, self._resume(snapshot)
        give_ids(trace.messages)
        *prefixes, end = _prefixes(trace)
        begun = (known for prefix in reversed(prefixes) for known in self._by_end.get(prefix, ()))
        same = (known for known in begun if snapshot.logged or known.given_id == trace.trace_id)
        if conversation := earlier or next(same, None):
            self._forget(conversation)
            _carry_on(conversation, trace)
        else:
            self.waiting.append(conversation := _Conversation(trace, snapshot.logged, trace.trace_id))
            if not trace.trace_id or not self._is_new(trace.trace_id):
                trace.trace_id = "-".join(filter(None, (trace.trace_id, fingerprint[:16])))
        conversation.ends = (end, snapshot.response_id) if snapshot.response_id else (end,)
        for key in conversation.ends:
            self._by_end.setdefault(key, []).append(conversation)

    def close(self) -> Trace:
        self._forget(conversation := self.waiting.popleft())
        return conversation.trace

    def _is_new(self, text: str) -> bool:
        size = len(self._seen)
        self._seen.add(hash(text))
        return len(self._seen) > size

    def _resume(self, snapshot: Snapshot) -> _Conversation | None:
        """Put back the turns that a request left to its provider to remember."""
        trace, earlier = snapshot.trace, next(iter(self._by_end.get(snapshot.continues or "", ())), None)
        if earlier:
            _keep_as_later_call(earlier.trace, trace)
            trace.messages = earlier.trace.messages + [
                m for m in trace.messages if m["role"] not in SYSTEM_ROLES
            ]
            trace.unreplayable = earlier.trace.unreplayable or trace.unreplayable
        elif snapshot.continues:
            trace.unreplayable = "its earlier turns are kept by the model's provider, not in the log"
        return earlier

    def _forget(self, conversation: _Conversation) -> None:
        for key in conversation.ends:
            self._by_end[key].remove(conversation)
            if not self._by_end[key]:
                del self._by_end[key]


def _keep_as_later_call(earlier: Trace, trace: Trace) -> None:
    """A request that continues a response holds only what is new, so the first call's fields stay."""
    prompt = next((text_of(m) for m in trace.messages[:1] if m["role"] == "system"), None)
    is_same = [prompt] == [text_of(message) for message in earlier.messages[:1]]
    call = replace(
        first_call(trace), after=len(earlier.messages) - 1, system_prompt=None if is_same else prompt
    )
    *_, last = first_call(earlier), *earlier.later_calls
    trace.later_calls = earlier.later_calls + ([] if call == replace(last, after=call.after) else [call])
    trace.model, trace.model_parameters = earlier.model, earlier.model_parameters
    trace.tools, trace.provider_tools = earlier.tools, earlier.provider_tools


def _carry_on(conversation: _Conversation, trace: Trace) -> None:
    earlier, conversation.trace = conversation.trace, trace
    trace.trace_id, trace.timestamp = earlier.trace_id, earlier.timestamp or trace.timestamp
    trace.score_turns = turns_of_records(earlier, trace)
    trace.scores, trace.tools = earlier.scores | trace.scores, trace.tools or earlier.tools
    trace.provider_tools = trace.provider_tools or earlier.provider_tools
    trace.model_api = trace.model_api or earlier.model_api
    trace.model_requests = joined_requests(earlier, trace)
    if conversation.logged:
        trace.usage = total([earlier.usage, trace.usage])


def _prefixes(trace: Trace) -> list[int]:
    """A hash of each beginning of the conversation. System prompts are left out, as some hold the time."""
    hashes = [hash((trace.session_id, trace.user_id))]
    for message in trace.messages:
        if message["role"] not in SYSTEM_ROLES:
            calls = tuple((call["id"], call["function"]["name"]) for call in message.get("tool_calls", ()))
            hashes.append(hash((hashes[-1], message["role"], text_of(message).strip(), calls)))
    return hashes[1:] or hashes
