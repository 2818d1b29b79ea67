"""Whether what a trace's spans lost is something that its conversation needs."""

from whatifd.traces.formats.cuts import attribute_cut, counted_cut
from whatifd.traces.formats.damage import CUT, DROPPED, is_cut_json, payload_fault
from whatifd.traces.formats.spans import ModelCall, Span
from whatifd.traces.formats.tool_uses import ToolUse
from whatifd.traces.formats.values import decode, items, mapping
from whatifd.traces.messages import text_of
from whatifd.traces.trace import Message


def span_fault(
    spans: list[Span], calls: list[ModelCall], uses: list[ToolUse], messages: list[Message]
) -> str | None:
    """`calls` are the agent's own. A damaged copy does no harm where another copy is whole."""
    if any(span.lost_attributes and _needs_every_attribute(span) for span in spans):
        return DROPPED
    is_in_tool_loop = False
    for call in calls:
        # A request inside a tool loop adds only the results, which the tools' spans may hold.
        if call.request_fault and not (is_in_tool_loop and all(use.result for use in uses)):
            return call.request_fault
        if not call.request_fault and not is_in_tool_loop and (fault := _tools_fault(call)):
            return fault
        is_in_tool_loop = bool(call.tool_calls)
    is_answered = bool(messages) and messages[-1]["role"] == "assistant" and "tool_calls" not in messages[-1]
    if calls and calls[-1].reply_fault and not is_answered:
        return calls[-1].reply_fault
    for use in uses:
        if use.span and not use.shown and any(map(is_cut_json, use.span.outputs[:1])):
            return CUT
        if use.batch is use.span and is_cut_json(use.call["function"]["arguments"]):
            return CUT
    return _unmarked_cut(spans, calls, messages)


def _unmarked_cut(spans: list[Span], calls: list[ModelCall], messages: list[Message]) -> str | None:
    texts = [*map(text_of, messages), *(message["rendered"] for message in messages if "rendered" in message)]
    # A limit on length cuts all text at the same place, and JSON that it cut shows where that is.
    if {length for call in calls for length in call.cut_lengths} & set(map(len, texts)):
        return CUT
    for call in calls:
        asked, usage = call.request, call.span.usage
        said = [{"role": "assistant", "content": call.text, "tool_calls": call.tool_calls}]
        if counted_cut(asked, usage.get("input_tokens"), call.tools) or (
            call.text in texts and counted_cut(said, usage.get("output_tokens"))
        ):
            return CUT
    # A resource's attributes, such as the process's command line, are under no limit.
    pairs = (pair for span in spans for attributes, _ in span.unread for pair in attributes.items())
    return attribute_cut(texts, (value for key, value in pairs if not key.startswith("process.")))


def _needs_every_attribute(span: Span) -> bool:
    """Not a span without content, such as an HTTP call's, nor one that still has the request as sent."""
    if span.kind == "model" and span.outputs:
        return not any(mapping(value).keys() >= {"model", "messages"} for value in span.inputs)
    return span.kind != "other" or bool(span.inputs or span.outputs)


def _tools_fault(call: ModelCall) -> str | None:
    listed = items(call.span.tools)
    if len(call.tools) >= len(listed):
        return None
    schemas = (mapping(mapping(tool).get("tool")).get("json_schema", tool) for tool in listed)
    return next(filter(None, (payload_fault(decode(schema)) for schema in schemas)), None)
