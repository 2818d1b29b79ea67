"""Telling that a native trace was edited, so that its copies of the requests do not undo the edit."""

from dataclasses import replace

from whatifd.base.hashing import digest
from whatifd.traces.formats.requests import first_call
from whatifd.traces.trace import Trace


def checksums(trace: Trace) -> list[str]:
    """Of the conversation, and of how the model was called."""
    call = trace.model, trace.model_parameters, trace.tools, trace.provider_tools
    return [digest(trace.conversation)[:12], digest(call)[:12]]


def drop_outdated_copies(trace: Trace, written: list[str]) -> None:
    """`written` are the checksums that the trace had when it was written."""
    now = checksums(trace)
    if written[:1] != now[:1]:
        # The roles stay, since they show which request led to which reply.
        trace.model_requests = [
            replace(request, system="", items=_roles(request.items)) for request in trace.model_requests
        ]
        trace.later_calls = [replace(call, system_prompt=None) for call in trace.later_calls]
    if written[1:] != now[1:]:
        trace.model_requests = [
            replace(request, model=None, settings=None, tools=None) for request in trace.model_requests
        ]
        prompts = ((call.after, call.system_prompt) for call in trace.later_calls)
        trace.later_calls = [replace(first_call(trace), after=n, system_prompt=text) for n, text in prompts]


def _roles(items: list[dict[str, object]] | str) -> list[dict[str, object]]:
    listed: list[dict[str, object]] = [{"role": "user"}] if isinstance(items, str) else items
    return [{key: item[key] for key in ("role", "type") if key in item} for item in listed]
