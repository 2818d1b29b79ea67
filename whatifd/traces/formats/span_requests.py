"""The request of a traced model call, from the pieces that its span holds."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from whatifd.config.models import ApiName
from whatifd.traces.formats.apis import api_named_by, api_of_body, api_of_reply, api_of_tool, are_tools_of
from whatifd.traces.formats.finish import object_fault
from whatifd.traces.formats.payloads import is_definition
from whatifd.traces.formats.requests import first_call, model_request, unless_repeated
from whatifd.traces.formats.settings import model_parameters, unknown_settings
from whatifd.traces.formats.spans import ModelCall
from whatifd.traces.formats.tool_uses import ToolUse
from whatifd.traces.formats.tools import remote_servers, split_tools
from whatifd.traces.formats.values import Record, decode, dig, mapping, objects
from whatifd.traces.messages import SYSTEM_ROLES, text_of
from whatifd.traces.trace import LaterCall, Trace


def note_request(trace: Trace, call: ModelCall) -> None:
    """Give the trace the call's model, settings and tools, and its own words where a copy has them."""
    span = call.span
    copies = [decode(value) for value in span.inputs]
    bodies = [copy if isinstance(copy, dict) else _as_body(copy) for copy in copies]
    reply = next(filter(None, map(mapping, span.outputs)), {})
    trace.model = span.model
    trace.tools, trace.provider_tools = split_tools(call.tools + remote_servers(span.parameters))
    trace.model_api = next(filter(None, _signs(call, bodies, reply)), None)
    for source in (span.parameters, *bodies):
        trace.model_parameters |= model_parameters(source)
        # An input that names no model may be the arguments of any function.
        is_arguments = "model" not in source and source is not span.parameters
        trace.unknown_settings += unknown_settings(source, only_grouped=is_arguments)
    trace.unknown_settings = sorted(set(trace.unknown_settings))
    api = trace.model_api or "openai-chat"
    requests = (model_request(api, _completed(api, body, call, reply)) for body in bodies)
    trace.model_requests = unless_repeated(next(filter(None, requests), None), trace)


def note_later_calls(trace: Trace, lead: ModelCall, calls: list[ModelCall], uses: list[ToolUse]) -> None:
    """Note where the calls that follow the lead's tool results are made in another way."""
    following = calls[calls.index(lead) :]
    thread = [call for call in following if call.system == lead.system]
    # After a hand-off, the turn goes on under another agent's prompt, and perhaps under a third's.
    while thread[-1].tool_calls and (rest := following[following.index(thread[-1]) + 1 :]):
        thread += [call for call in rest if call.system == rest[0].system]
    last = None
    for before, call in pairwise(thread):
        if not before.tool_calls or _are_made_alike(call, before):
            continue
        asked = [use.call for use in uses if use.asked_by is before][:1]
        places = (n for n, m in enumerate(trace.messages) if asked and asked[0] in m.get("tool_calls", ()))
        if (after := next(places, None)) is None:
            continue
        if call.system != lead.system:
            faults = (object_fault(m, n) for n, m in enumerate(call.request) if m["role"] in SYSTEM_ROLES)
            trace.unreplayable = trace.unreplayable or next(filter(None, faults), None)
        last = last or first_call(trace)
        settings = last.settings
        if call.span.parameters:  # Otherwise the tracer did not record them.
            old = model_parameters(before.span.parameters)
            settings = {k: v for k, v in settings.items() if k not in old}
            settings |= model_parameters(call.span.parameters)
        # A call that asks for a tool had some.
        tools = last.tools if call.tool_calls and not call.tools else call.tools
        later = LaterCall(
            after=after,
            model=call.span.model or last.model,
            settings=settings,
            tools=tools,
            system_prompt=None if call.system == lead.system else call.system,
        )
        if later != replace(last, after=after):
            trace.later_calls.append(last := later)


def _are_made_alike(one: ModelCall, other: ModelCall) -> bool:
    if (one.span.model, one.system, one.tools) != (other.span.model, other.system, other.tools):
        return False
    ours, theirs = one.span.parameters, other.span.parameters
    return ours == theirs or model_parameters(ours) == model_parameters(theirs)


def _as_body(said: Any) -> Record:
    return {
        "messages": [item for item in said if not is_definition(item)] if isinstance(said, list) else said
    }


def _signs(call: ModelCall, bodies: list[Record], reply: Record) -> Iterator[ApiName | None]:
    span = call.span
    yield api_of_reply(reply) or span.api
    yield api_named_by(span.name, *(span.parameters.get(key) for key in ("id", "_type", "system")))
    yield from map(api_of_body, bodies)
    yield from map(api_of_tool, split_tools(call.tools)[1])


def _completed(api: ApiName, body: Record, call: ModelCall, reply: Record) -> Record:
    """Tracers keep the tools apart, and put a system prompt among the messages or leave it out."""
    listed = [dig(tool, "tool", "json_schema") or tool for tool in objects(call.span.tools)]
    candidates = (body.get("tools"), reply.get("tools"), objects(listed))
    body = body | {"tools": next((tools for tools in candidates if tools and are_tools_of(api, tools)), [])}
    items, key = body.get("messages"), "system" if api == "anthropic" else "instructions"
    if api == "openai-chat" or body.get(key):
        return body
    if isinstance(items, list) and items and dig(items[0], "role") == "system":
        is_apart = api == "anthropic" or dig(items[0], "content") == reply.get(key)
        return body | {key: dig(items[0], "content"), "messages": items[1:]} if is_apart else body
    opening = [text_of(message) for message in call.request[:1] if message["role"] in SYSTEM_ROLES]
    return body | {key: reply.get(key) or (opening[0] if opening and api == "anthropic" else "")}
