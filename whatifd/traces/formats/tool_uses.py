"""Each tool call once, from the three places that record it: a reply, later requests and a tool span."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from whatifd.traces.formats.damage import is_placeholder
from whatifd.traces.formats.messages import is_message, read_messages
from whatifd.traces.formats.parts import result_text
from whatifd.traces.formats.spans import NO_TIME, ModelCall, Span
from whatifd.traces.formats.tools import split_tools
from whatifd.traces.formats.values import Record, decode, decode_repr
from whatifd.traces.messages import as_text, exchanges
from whatifd.traces.trace import Message

_LABEL = re.compile(
    r"^(?:(?:execute|executing|running|run|call|calling|invoke|mcp)[ _.]tool|tools?[ "
    "_./]?(?:call|use)?|function"
    r"|ai\.toolCall)(?::\s*|\s+|\.|/)|\.tool$| \(tool\)$",
    re.I,
)
_WORDS = re.compile(r"[\w-]+")


@dataclass(slots=True, eq=False)
class ToolUse:
    """A call, the model call that asked for it, the result that a model was shown, and its span.

    Calls that were asked for at once have the same `batch`.
    """

    call: Record
    start: datetime
    batch: Hashable
    asked_by: ModelCall | None = None
    shown: Message | None = None
    span: Span | None = None
    _known: tuple[Span | None, Message | None, Message | None] = (None, None, None)

    @property
    def name(self) -> str:
        return str(self.call["function"]["name"])

    @property
    def result(self) -> Message | None:
        """What the model was shown, unless that was only a printed form of the data that the tool gave."""
        span, shown, result = self._known
        if span is not self.span or shown is not self.shown:
            self._known = self.span, self.shown, (result := self._choose_result())
        return result

    def _choose_result(self) -> Message | None:
        returned = _returned(self.span) if self.span else None
        if not (self.shown and returned):
            return self.shown or returned
        data = decode(returned["content"])
        printed = data and not isinstance(data, str) and isinstance(decode(self.shown["content"]), str)
        is_lost = not self.shown["content"] or is_placeholder(self.shown["content"])
        result = returned if printed or is_lost else self.shown
        return (
            {**result, "is_error": True} if self.shown.get("is_error") or returned.get("is_error") else result
        )


def tool_uses(calls: list[ModelCall], spans: list[Span], told: list[Message]) -> list[ToolUse]:
    """The tool calls of a trace, in request order. `told` is a conversation known without a model call."""
    uses = _read_results(told, [], NO_TIME)
    for call in calls:
        uses += _read_results(call.request, uses, uses[-1].start if uses else NO_TIME)
        uses += [ToolUse(tool_call, call.span.start, call, call) for tool_call in call.tool_calls]
        take_results(uses, call.results)
    _name_spans(spans, {use.name for use in uses}, calls)
    for span in _match_spans(uses, spans):
        if span.inputs or span.outputs or span.error:
            function = {"name": span.name, "arguments": as_text(_arguments(span))}
            call_record = {"id": span.call_id, "type": "function", "function": function}
            uses.append(ToolUse(call_record, span.start, span, span=span))
    return sorted(uses, key=lambda use: use.start)


def take_results(uses: list[ToolUse], messages: list[Message]) -> None:
    """Give calls the results that a conversation has for them, whatever else it holds."""
    _read_results(messages, uses, NO_TIME)


def _name_spans(spans: list[Span], requested: set[str], calls: list[ModelCall]) -> None:
    """Tracers label a tool's span, as in `execute_tool search` or `search.tool`. The model said `search`."""
    known = requested | {tool["function"]["name"] for call in calls for tool in split_tools(call.tools)[0]}
    for span in spans:
        if span.kind == "model" or span.name in known:
            continue
        bare = _LABEL.sub("", span.name)
        if span.kind == "tool":
            inside = known.intersection(_WORDS.findall(span.name))
            span.name = inside.pop() if len(inside) == 1 and bare not in known else bare or span.name
        elif bare in requested:
            span.name = bare


def _read_results(request: list[Message], uses: list[ToolUse], start: datetime) -> list[ToolUse]:
    """Take results from a request. Returns its calls since the user spoke that no reply recorded."""
    if not (found := exchanges(request)):
        return []
    asked = max((index for index, message in enumerate(request) if message["role"] == "user"), default=-1)
    by_id: dict[Hashable, list[ToolUse]] = defaultdict(list)
    for use in uses:
        by_id[use.name, use.call["id"]].append(use)
    unclaimed, unseen = dict.fromkeys(uses), []
    for exchange in reversed(found):
        index, call, result = exchange.index, exchange.call, exchange.result
        name = call["function"]["name"]
        same_id = [use for use in by_id[name, call["id"]] if call["id"] and use in unclaimed]
        # Some providers give no ids, and some give every call of a tool the same one.
        alike = (use for use in reversed(same_id or unclaimed) if use.name == name)
        alike = (use for use in alike if len(same_id) == 1 or _call_values(use.call) == _call_values(call))
        if known := next(alike, None):
            del unclaimed[known]
            known.shown = known.shown or result
        elif index > asked:
            unseen.append(ToolUse(call, start, (len(uses), index), shown=result))
    return unseen[::-1]


def _match_spans(uses: list[ToolUse], spans: list[Span]) -> list[Span]:
    """Give each use its span, by the surest sign first. Returns the tool spans that are left."""
    names = {use.name for use in uses}
    free = [span for span in spans if _runs_tool(span, names)]
    values = {span: _values(_arguments(span)) for span in free}
    signs: list[tuple[Callable[[ToolUse], Hashable], Callable[[Span], Hashable]]] = [
        (
            lambda use: (use.call["id"], _call_values(use.call)),
            lambda span: (span.call_id or "", values[span]),
        ),
        (lambda use: use.call["id"], lambda span: span.call_id),
        (lambda use: (use.name, _call_values(use.call)), lambda span: (span.name, values[span])),
        (lambda use: use.name, lambda span: span.name),
        (lambda use: _call_values(use.call), values.__getitem__),
        (lambda use: (use.shown or {}).get("content"), lambda span: (_returned(span) or {}).get("content")),
    ]
    for of_use, of_span in signs:
        if not free:
            break
        waiting: dict[Hashable, list[ToolUse]] = defaultdict(list)
        for use in uses:
            if use.span is None and (sign := of_use(use)):
                waiting[sign].append(use)
        for span in list(free) if waiting else ():
            if alike := waiting.get(of_span(span)):
                alike.pop(0).span = span
                free.remove(span)
    return [span for span in free if span.kind == "tool"]


def _runs_tool(span: Span, names: set[str]) -> bool:
    """A tool span that is no copy of the one around it, or a plain span named for a requested tool."""
    if span.kind == "tool":
        return not any(outer.kind == "tool" and outer.name == span.name for outer in span.ancestors)
    return span.kind == "other" and span.name in names and bool(span.outputs or span.error)


def _arguments(span: Span) -> Any:
    value = decode_repr(span.inputs[0]) if span.inputs else {}
    if isinstance(value, dict) and list(value) == ["input"] and isinstance(decode_repr(value["input"]), dict):
        return decode_repr(value["input"])
    return value


def _call_values(call: Record) -> tuple[str, ...]:
    return _values(decode(call["function"]["arguments"]))


def _values(value: Any) -> tuple[str, ...]:
    """The leaves of a call's arguments, which are the same however they were named or wrapped."""
    if isinstance(value, dict):
        return _values([value[key] for key in sorted(value, key=str)])
    if isinstance(value, list):
        return tuple(leaf for item in value for leaf in _values(item))
    return () if value is None else (str(value),)


def _returned(span: Span) -> Message | None:
    if span.error is not None and not span.outputs:
        return {"role": "tool", "content": span.error, "is_error": True}
    if not span.outputs:
        return None
    value = decode(span.outputs[0])
    wrapped = read_messages([value]) if is_message(value) else []
    if wrapped and wrapped[0]["role"] == "tool":
        text, failed = wrapped[0]["content"], wrapped[0].get("is_error")
    else:
        text, failed = result_text(value)
    return {"role": "tool", "content": text, **({"is_error": True} if failed or span.error else {})}
