"""The request of a traced model call, from the pieces that its span holds."""

from collections.abc import Iterator
from typing import Any

from whatifd.config.models import ApiName
from whatifd.traces.formats.apis import api_named_by, api_of_body, api_of_reply, api_of_tool, are_tools_of
from whatifd.traces.formats.payloads import is_definition
from whatifd.traces.formats.requests import model_request, unless_repeated
from whatifd.traces.formats.settings import model_parameters
from whatifd.traces.formats.spans import ModelCall
from whatifd.traces.formats.tools import remote_servers, split_tools
from whatifd.traces.formats.values import Record, decode, dig, mapping, objects
from whatifd.traces.messages import SYSTEM_ROLES, text_of
from whatifd.traces.trace import Trace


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
    api = trace.model_api or "openai-chat"
    requests = (model_request(api, _completed(api, body, call, reply)) for body in bodies)
    trace.model_requests = unless_repeated(next(filter(None, requests), None), trace)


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
