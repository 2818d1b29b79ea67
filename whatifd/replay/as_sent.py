"""Finding the recorded request at a fork, among those that a trace keeps in their API's own words."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from whatifd.models.apis.writing import items_for
from whatifd.traces.formats.messages import read_messages
from whatifd.traces.formats.payloads import read_system
from whatifd.traces.formats.requests import whole_requests
from whatifd.traces.formats.tools import read_tools, split_tools
from whatifd.traces.messages import SYSTEM_ROLES, exchanges, text_of
from whatifd.traces.trace import Message, ModelRequest, Trace


def as_sent(trace: Trace, position: int) -> Trace:
    """The trace with the settings, tools and system prompt that led to the message at `position`.

    That request is the only one in its `model_requests`. It has no items if they do not say what the
    trace's messages do.
    """
    trace, request = as_called(trace, position)
    if request is None:
        return trace
    before, (*_, last) = trace.conversation[:position], whole_requests(trace.model_requests)
    request = _up_to(request, before, trace.conversation[position:])
    said = _read(request)
    if _system(said) != _system(before) and _system(_read(last)) == _system(trace.conversation):
        opening = list(takewhile(_is_system, said))
        old = len(list(takewhile(_is_system, before)))
        if _system([*opening, *before[old:]]) == _system(said) and _agree(said, before):
            history = trace.history_length and trace.history_length + len(opening) - old
            trace = replace(trace, messages=[*opening, *trace.conversation[old:]], history_length=history)
            before = [*opening, *before[old:]]
    is_blanked = any(item.keys() <= {"role", "type"} for item in _listed(request.items))
    if is_blanked or not (_system(said) == _system(before) and _agree(said, before)):
        request = replace(request, items=[], system="")
    return replace(trace, model_requests=[request])


def as_called(trace: Trace, position: int) -> tuple[Trace, ModelRequest | None]:
    """The trace with the model, settings and tools for the message at `position`, and the nearest request."""
    request = None
    if requests := list(whole_requests(trace.model_requests)):
        replies = len(_reply_starts(trace.conversation[:position]))
        request = next((each for each in requests if len(_reply_starts(each.items)) >= replies), requests[-1])
        if request.settings is not None:
            trace = replace(trace, model=request.model, model_parameters=request.settings)
        if any(each.tools != request.tools for each in requests):
            servers = [tool for tool in trace.provider_tools if tool.get("type") == "mcp"]
            trace = _with_tools(trace, read_tools(request.tools) + servers)
    if later := next((call for call in reversed(trace.later_calls) if call.after < position), None):
        trace = replace(trace, model=later.model, model_parameters=later.settings)
        trace = _with_tools(trace, read_tools(later.tools))
        if later.system_prompt and _is_system(first := trace.conversation[0]):
            trace = replace(trace, messages=[first | {"content": later.system_prompt}, *trace.messages[1:]])
    return trace, request


def _with_tools(trace: Trace, tools: list[dict[str, Any]]) -> Trace:
    functions, others = split_tools(tools)
    return replace(trace, tools=functions, provider_tools=others)


def _up_to(request: ModelRequest, before: list[Message], after: list[Message]) -> ModelRequest:
    """The request cut back to the fork, or carried on to it."""
    own, wanted = _reply_starts(request.items), _reply_starts(before)
    items = _listed(request.items)
    if len(own) < len(wanted):
        return replace(request, items=items + items_for(request.api, before[wanted[len(own)] :]))
    if len(own) == len(wanted):
        return request
    end = own[len(wanted)]
    ends_in_words = end == len(items) - 1 and not any(m.get("tool_calls") for m in after[:1])
    is_prefill = request.is_logged and ends_in_words and [m["role"] for m in after[:2]] == ["assistant"] * 2
    return request if is_prefill else replace(request, items=items[:end])


def _listed(items: list[dict[str, Any]] | str) -> list[dict[str, Any]]:
    return [{"role": "user", "content": items}] if isinstance(items, str) else items


def _reply_starts(items: list[dict[str, Any]] | str) -> list[int]:
    """Where each run of the model's own items starts."""
    own = [
        item["role"] == "assistant" if "role" in item else not str(item.get("type")).endswith("_output")
        for item in _listed(items)
    ]
    return [index for index, is_own in enumerate(own) if is_own and not (index and own[index - 1])]


def _read(request: ModelRequest) -> list[Message]:
    return [*read_system(request.system), *read_messages(_listed(request.items))]


def _is_system(message: Message) -> bool:
    return message.get("role") in SYSTEM_ROLES


def _system(messages: Sequence[Message]) -> list[str]:
    return [text for message in messages if _is_system(message) and (text := text_of(message))]


def _agree(said: list[Message], before: list[Message]) -> bool:
    """Whether a request is whole, and holds the conversation. An app may have added to the user's words."""
    calls = exchanges(said)
    is_whole = all(call.result for call in calls) and len({call.call["id"] for call in calls}) == len(calls)
    return is_whole and _words(said).startswith(_words(before))


def _words(messages: Sequence[Message]) -> str:
    texts = (str(m.get("rendered") or text_of(m)) for m in messages if not _is_system(m))
    return "".join("".join(texts).split())
