"""Keeping model requests in their API's own words, beside the conversation that is read from them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

from whatifd.config.models import ApiName
from whatifd.traces.formats.apis import are_tools_of, is_content_of, is_in_words_of
from whatifd.traces.formats.attachments import TRACERS_REFERENCE
from whatifd.traces.formats.tools import without_secrets
from whatifd.traces.formats.values import Record
from whatifd.traces.messages import as_text
from whatifd.traces.trace import LaterCall, ModelRequest, Trace


def model_request(api: ApiName, body: Record, *, is_logged: bool = False) -> ModelRequest | None:
    """`None` where the API would not take the body's conversation as it is."""
    items = body.get("input" if api == "openai-responses" and "input" in body else "messages")
    system = body.get("instructions" if api == "openai-responses" else "system") or ""
    if not (is_in_words_of(api, items, any_keys=is_logged) and is_content_of(api, system)):
        return None
    if (system and api == "openai-chat") or (not is_logged and _is_rewritten(items)):
        return None
    tools = body.get("tools") or []
    return ModelRequest(
        api=api,
        items=items if isinstance(items, str) else list(items or ()),
        system=system,
        tools=list(map(without_secrets, tools)) if are_tools_of(api, tools) else [],
        functions=body.get("functions") if api == "openai-chat" and is_logged else None,
        is_logged=is_logged,
    )


def _is_rewritten(items: Any) -> bool:
    """Tracers write a message's parts as JSON text, and put references in the place of attachments."""
    contents = [item.get("content") for item in items] if isinstance(items, list) else [items]
    return any(
        content.startswith("[{") if isinstance(content, str) else TRACERS_REFERENCE in as_text(content)
        for content in contents
        if content
    )


def unless_repeated(request: ModelRequest | None, trace: Trace) -> list[ModelRequest]:
    """The request, unless the trace's own messages and tools say all that it does."""
    if request is None:
        return []
    is_plain = request.api == "openai-chat" and request.tools in ([], trace.tools)
    if is_plain and not request.is_logged:
        given = list(map(_filled, request.items))
        if given == list(map(_filled, trace.messages[: len(given)])):
            return []
    return [request]


def _filled(message: Any) -> Record:
    return {key: value for key, value in message.items() if value is not None}


def first_call(trace: Trace) -> LaterCall:
    """What the trace's own fields say of its calls."""
    tools = trace.tools + trace.provider_tools
    return LaterCall(after=-1, model=trace.model, settings=trace.model_parameters, tools=tools)


def joined_requests(earlier: Trace, later: Trace) -> list[ModelRequest]:
    """The requests of a conversation that `later` carries on, each without what it repeats."""
    requests = earlier.model_requests
    if (earlier.model, earlier.model_parameters) != (later.model, later.model_parameters):
        model, settings = earlier.model, earlier.model_parameters
        requests = [replace(r, model=model, settings=settings) if r.settings is None else r for r in requests]
    if not (requests and later.model_requests):
        return requests or later.model_requests
    *_, last = whole_requests(requests)
    new = later.model_requests[0]
    if not new.is_logged:
        return [new]
    pairs = zip(last.items, new.items if isinstance(new.items, list) else [], strict=False)
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    system = None if new.system == last.system else new.system
    tools = None if new.tools == last.tools else new.tools
    return [*requests, replace(new, shared=shared, items=new.items[shared:], system=system, tools=tools)]


def whole_requests(requests: Iterable[ModelRequest]) -> Iterator[ModelRequest]:
    """Each with what it shares with the one before put back."""
    last = None
    for request in requests:
        if last:
            request = replace(
                request,
                shared=0,
                items=[*last.items[: request.shared], *request.items] if request.shared else request.items,
                system=last.system if request.system is None else request.system,
                tools=last.tools if request.tools is None else request.tools,
            )
        yield (last := request)
