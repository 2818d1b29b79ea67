"""The one step that turns a trace's spans into a conversation."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec

from whatifd.traces.formats.application import (
    application_answer,
    application_fault,
    application_request,
    outer_spans,
    told_messages,
)
from whatifd.traces.formats.attributes import Attributes, read_attributes
from whatifd.traces.formats.finish import finish
from whatifd.traces.formats.messages import give_ids
from whatifd.traces.formats.payloads import Payload, read_system
from whatifd.traces.formats.scored_turns import turns_of_spans
from whatifd.traces.formats.shelf import Shelf
from whatifd.traces.formats.span_faults import span_fault
from whatifd.traces.formats.span_requests import note_later_calls, note_request
from whatifd.traces.formats.spans import NO_TIME, ModelCall, Span, arrange, model_calls
from whatifd.traces.formats.tool_uses import ToolUse, take_results, tool_uses
from whatifd.traces.formats.tools import read_tools, split_tools
from whatifd.traces.formats.values import Record, total
from whatifd.traces.messages import SYSTEM_ROLES, text_of
from whatifd.traces.trace import Message, Trace

SpanReader = Callable[[Iterable[Record]], Iterable[Span]]
"""Reads one trace's rows. Of spans with the same id, the last stands."""

_encode = msgspec.json.Encoder(enc_hook=str).encode
_trace_values = attrgetter(*Trace.__slots__)
_NO_QUESTION = "the tracer recorded no user message; content capture may be off"
_KEPT_ELSEWHERE = "its earlier turns are kept by the model's provider, not in the trace"


class Recording(msgspec.Struct):
    """All that the records say about one trace.

    Attributes:
        whole: The trace's own input and output.
        rows: Spans as their tracer wrote them, in JSON, for `read_rows` to read if the trace is assembled.
        start: When the first of those began.
    """

    trace: Trace
    spans: dict[str, Span] = {}
    whole: Span | None = None
    scored_at: dict[str, datetime] = {}
    scored_spans: dict[str, str | None] = {}
    rows: list[bytes] = []
    read_rows: SpanReader | None = None
    start: datetime | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the names of the trace's fields, which take most of the time on the shelf."""
        return _unshelved, (_trace_values(self.trace), *msgspec.structs.astuple(self)[1:])

    def keep(self, row: Record, start: datetime | None, read_rows: SpanReader) -> None:
        """Put off reading a span's content, which no trace needs until it is picked."""
        self.rows.append(_encode(row))
        self.read_rows = read_rows
        if start and (self.start is None or start < self.start):
            self.start = start

    def assembled(self) -> Trace:
        """The trace with its conversation. The spans are let go."""
        if self.rows and self.read_rows:
            rows, self.rows = self.rows, []
            self.spans = {span.id: span for span in self.read_rows(map(msgspec.json.decode, rows))}
        if self.spans or self.whole:
            _assemble(self)
            self.spans, self.whole = {}, None
        return self.trace

    def describe(self, *, outranks: bool = False, tags: list[str] | None = None, **facts: Any) -> None:
        """Note facts about the trace. The first to give one stands, unless a later one outranks it."""
        trace = self.trace
        if tags:
            trace.tags += [tag for tag in dict.fromkeys(tags) if tag not in trace.tags]
        for name, value in facts.items():
            if not value:
                continue
            known = getattr(trace, name)
            if isinstance(value, dict):
                setattr(trace, name, known | value if outranks else value | known)
            elif outranks or known is None:
                setattr(trace, name, value)

    def score(
        self, name: str | None, value: float | None, time: datetime | None = None, span_id: str | None = None
    ) -> None:
        """Note a score, and the span that it is attached to. The latest of a name stands."""
        if name and value is not None and (time or NO_TIME) >= self.scored_at.get(name, NO_TIME):
            self.trace.scores[name], self.scored_at[name] = value, time or NO_TIME
            self.scored_spans[name] = span_id


def _unshelved(trace_values: tuple[Any, ...], *rest: Any) -> Recording:
    return Recording(Trace(**dict(zip(Trace.__slots__, trace_values, strict=True))), *rest)


class Recordings(Shelf[Recording]):
    """Recordings by trace id, in order of first appearance. Looking one up makes it."""

    def __getitem__(self, trace_id: str) -> Recording:
        if recording := self._held.get(trace_id):
            return recording
        if trace_id in self._places:
            return super().__getitem__(trace_id)
        self[trace_id] = recording = Recording(Trace(trace_id=trace_id))
        return recording

    def whole(self) -> Iterator[Recording]:
        """Take out each that is more than a score. Its trace has all but what its model calls show."""
        for _, recording in self.drain():
            if recording.spans or recording.rows or recording.whole:
                if not recording.trace.timestamp:
                    starts = (span.start for span in recording.spans.values() if span.start > NO_TIME)
                    recording.trace.timestamp = min(starts, default=recording.start)
                yield recording


def _assemble(recording: Recording) -> None:
    for span in recording.spans.values():
        for attributes, events in span.unread:
            read_attributes(span, Attributes(attributes), events)
    trace, spans = recording.trace, arrange(list(recording.spans.values()))
    calls = model_calls(spans)
    own = [call for call in calls if not call.delegated] or calls
    outer = [*filter(None, [recording.whole]), *outer_spans(spans, own)]
    request, answer = application_request(outer, own), application_answer(outer, own)
    lead = _lead(own, request, answer)
    opening, trace.history_length = _opening(lead, request, outer)
    uses: list[ToolUse] = []
    if opening:
        # An application that was called once had one turn, whatever it told its model on the way.
        later = {} if any(span.inputs for span in outer) or not lead else _later_turns(lead, own)
        traced = calls or any(span.kind == "tool" for span in spans)
        uses = tool_uses(calls, spans, [] if traced else told_messages(outer, request))
        if not all(use.result for use in uses):
            take_results(uses, told_messages(outer, None))
        uses = [use for use in uses if not (answer and _is_answer(use, calls))]
        trace.messages = [*opening, *_work(uses, later)]
        trace.messages += [{"role": "assistant", "content": answer}] if answer else []
        give_ids(trace.messages)
        scored = {name: recording.spans.get(key) for name, key in recording.scored_spans.items() if key}
        trace.score_turns = turns_of_spans(scored, own, later)
    is_asked = any(m["role"] == "user" and m["content"] for m in opening[trace.history_length :])
    trace.unreplayable = (
        trace.unreplayable
        or span_fault(spans, own, uses, trace.messages)
        or application_fault(outer, is_asked=is_asked, is_answered=bool(answer or own))
        or (request.fault if request and not lead else None)
        or (None if is_asked else _NO_QUESTION)
        or (_KEPT_ELSEWHERE if lead and lead.continues_elsewhere else None)
    )
    finish(trace)
    if lead := lead or next(iter(own), None):
        note_request(trace, lead)
        note_later_calls(trace, lead, own, uses)
    if not trace.tools:
        described = [tool for span in spans if span.kind != "model" for tool in read_tools(span.tools)]
        trace.tools = list({tool["function"]["name"]: tool for tool in split_tools(described)[0]}.values())
    trace.model = trace.model or next((span.model for span in spans if span.model), None)
    trace.usage = total(call.span.usage for call in calls) or next((s.usage for s in outer if s.usage), {})


def _lead(calls: list[ModelCall], request: Payload | None, answer: str | None) -> ModelCall | None:
    """The call that shows the agent's prompt and history: not a router or a guard that ran before it."""
    asked = [call for call in calls if call.questions]
    if not asked:
        return None
    question = _last_question(request.messages) if request else asked[0].questions[-1]
    answering = next((call for call in reversed(asked) if call.text == answer), asked[-1])
    thread = [call for call in asked if call.system == answering.system]
    quoting = [call for call in (*thread, *asked) if request and question in call.questions[-1]]
    if quoting and answering.text == answer:
        return quoting[0]
    return next((call for call in (*thread, *asked) if question == call.questions[-1]), (quoting or asked)[0])


def _last_question(messages: list[Message]) -> str:
    return next(text for m in reversed(messages) if m["role"] == "user" and (text := text_of(m)))


def _opening(lead: ModelCall | None, request: Payload | None, outer: list[Span]) -> tuple[list[Message], int]:
    """The conversation up to the user's message, and how much of it is history."""
    messages = lead.request if lead else request.messages if request else []
    system = [message for message in messages if message["role"] in SYSTEM_ROLES]
    stated = (read_system(span.system) for span in reversed(outer))
    system = system or (request.system if request else []) or next(filter(None, stated), [])
    messages = [message for message in messages if message["role"] not in SYSTEM_ROLES]
    users = [index for index, message in enumerate(messages) if message["role"] == "user"]
    if not users:
        return [], 0
    question = _last_question(request.messages) if request else None
    end = start = next(
        (index for index in reversed(users) if text_of(messages[index]) == question), users[-1]
    )
    while start - 1 in users:
        start -= 1
    asked = messages[start : end + 1]
    if request and question and not all(message in request.messages for message in asked):
        asked = _as_asked(question, asked)
    return [*system, *messages[:start], *asked], len(system) + start if start else 0


def _as_asked(question: str, shown: list[Message]) -> list[Message]:
    """The user's own words, with the prompt that the application made of them as `rendered`."""
    if not all(isinstance(message["content"], str) for message in shown):
        return shown
    rendered = "\n\n".join(message["content"] for message in shown)
    if rendered.strip() == question.strip():
        return shown
    return [{"role": "user", "content": question, "rendered": rendered}]


def _later_turns(lead: ModelCall, calls: list[ModelCall]) -> dict[ModelCall, list[Message]]:
    """For each call that adds a user's message to the lead's thread, the last answer and that message."""
    turns, previous = {}, lead
    for call in calls[calls.index(lead) + 1 :]:
        known, questions = previous.questions, call.questions
        if call.system == lead.system and questions[: len(known)] == known:
            if len(questions) > len(known) and previous.text and not previous.tool_calls:
                asked = [message for message in call.request if message["role"] == "user"]
                turns[call] = [{"role": "assistant", "content": previous.text}, *asked[len(known) :]]
            previous = call
    return turns


def _is_answer(use: ToolUse, calls: list[ModelCall]) -> bool:
    """Whether a call was a way to get structured output: nothing ran it, and its thread ended there."""
    if use.shown or use.span or not use.asked_by:
        return False
    return all(call.system != use.asked_by.system for call in calls[calls.index(use.asked_by) + 1 :])


def _work(uses: list[ToolUse], later: dict[ModelCall, list[Message]]) -> Iterator[Message]:
    """Tool calls with their results, and any later turns between them."""
    turns = list(later.items())
    ids: set[str | None] = {None}
    for number, use in enumerate(uses, start=1):
        use.call["id"] = f"use_{number}" if use.call["id"] in ids else use.call["id"]
        ids.add(use.call["id"])
    for _, grouped in groupby(uses, key=lambda use: use.batch):
        batch = list(grouped)
        while turns and turns[0][0].span.start <= batch[0].start:
            yield from turns.pop(0)[1]
        asked_by = batch[0].asked_by
        text = asked_by.text if asked_by and not (asked_by.delegated or asked_by.has_answered) else None
        yield {"role": "assistant", "content": text or None, "tool_calls": [use.call for use in batch]}
        for use in batch:
            if result := use.result:
                yield {**result, "tool_call_id": use.call["id"], "name": use.name}
    for _, messages in turns:
        yield from messages
