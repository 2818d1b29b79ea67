import json

import pytest

from tests.traces.formats import builders
from tests.traces.formats.checks import assert_scenario, read
from tests.traces.formats.dialects import ASKING, OPENAI, OPENING, TOOL
from tests.traces.formats.scenario import ANSWER, MODEL, recorded

FINAL = {"role": "assistant", "content": ANSWER}
TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
START_NS = 1_798_794_000_000_000_000


@pytest.mark.parametrize(
    "library", ["openinference", "openllmetry", "pydantic_ai", "langfuse_sdk", "langsmith"]
)
def test_recordings_of_real_libraries(library):
    (trace,) = read(recorded(library))
    # GenAI's message parts have no field for a failure, so only a tool span can show one.
    assert_scenario(trace, knows_of_failure=library != "openllmetry")
    assert trace.model == MODEL
    assert [tool["function"]["name"] for tool in trace.tools] == ["find_order"]
    assert trace.usage["input_tokens"] > trace.usage["output_tokens"] > 0


@pytest.mark.parametrize("library", ["openinference", "langsmith"])
def test_the_session_is_found(library):
    assert read(recorded(library))[0].session_id == "s1"


def test_the_tokens_of_a_generation_from_langfuses_sdk():
    stated = {
        "type": "generation",
        "input": json.dumps(OPENING),
        "output": ANSWER,
        "usage_details": json.dumps({"input": 20, "input_cached_tokens": 100, "output": 7}),
    }
    (trace,) = read(
        [
            builders.otlp(
                builders.span({f"langfuse.observation.{key}": value for key, value in stated.items()})
            )
        ]
    )
    assert trace.usage == {"input_tokens": 120, "output_tokens": 7}


def test_spans_without_content_are_counted_with_the_reason():
    (trace,) = read(recorded("anthropic_sdk"))
    assert "content capture" in trace.why_unreplayable
    assert trace.model == MODEL


def test_langsmith_feedback_and_nested_runs():
    child = {
        "id": "b",
        "run_type": "llm",
        "inputs": {"messages": OPENAI},
        "outputs": {"choices": [{"message": FINAL}]},
    }
    root = {"id": "a", "run_type": "chain", "child_runs": [child], "feedback_stats": {"tone": {"avg": 0.5}}}
    (trace,) = read([{"run_id": "b", "key": "liked", "score": True}, root])
    assert_scenario(trace)
    assert (trace.trace_id, trace.scores) == ("a", {"tone": 0.5, "liked": 1})


def flat(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value}
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, inner in pairs for name, leaf in flat(f"{prefix}.{key}", inner).items()}


def indexed(messages, reply):
    return flat("gen_ai.prompt", messages) | flat("gen_ai.completion", [reply]), []


def as_events(messages, reply):
    events = [(f"gen_ai.{m['role']}.message", {"gen_ai.event.content": json.dumps(m)}) for m in messages]
    return {}, [*events, ("gen_ai.choice", {"message": json.dumps(reply)})]


def oldest_events(messages, reply):
    return {}, [
        ("gen_ai.content.prompt", {"gen_ai.prompt": json.dumps(messages)}),
        ("gen_ai.content.completion", {"gen_ai.completion": json.dumps([reply])}),
    ]


def details_event(messages, reply):
    body = {"gen_ai.input.messages": json.dumps(messages), "gen_ai.output.messages": json.dumps([reply])}
    return {}, [("gen_ai.client.inference.operation.details", body)]


def vercel(messages, reply):
    calls = [
        {
            "toolCallId": call["id"],
            "toolName": call["function"]["name"],
            "input": call["function"]["arguments"],
        }
        for call in reply.get("tool_calls", ())
    ]
    response = {"ai.response.text": reply["content"], "ai.response.toolCalls": json.dumps(calls)}
    return {"ai.prompt.messages": json.dumps(messages), "ai.prompt.format": "messages", **response}, []


def pairs(attributes):
    kinds = {str: "stringValue", bool: "boolValue", float: "doubleValue"}
    return [{"key": key, "value": {kinds[type(value)]: value}} for key, value in attributes.items()]


def otlp(span_id, start, attributes, events):
    span = {
        "traceId": TRACE_ID,
        "spanId": span_id,
        "startTimeUnixNano": str(start),
        "attributes": pairs(attributes),
    }
    span["events"] = [{"name": name, "attributes": pairs(body)} for name, body in events]
    return [{"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}]


def otlp_with_logs(span_id, start, attributes, events):
    logs = [
        {
            "traceId": TRACE_ID,
            "spanId": span_id,
            "eventName": name,
            "body": {"kvlistValue": {"values": pairs(body)}},
        }
        for name, body in events
    ]
    return [{"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]}, *otlp(span_id, start, attributes, [])]


def jaeger(span_id, start, attributes, events):
    def tags(values):
        return [{"key": key, "value": value} for key, value in values.items()]

    span = {"traceID": TRACE_ID, "spanID": span_id, "startTime": start // 1000, "tags": tags(attributes)}
    span["logs"] = [{"fields": tags({"event": name, **body})} for name, body in events]
    return [{"data": [{"traceID": TRACE_ID, "spans": [span]}]}]


def data_frame_csv(span_id, start, attributes, events):
    columns = {f"attributes.{name}": str(value) for name, value in attributes.items()}
    listed = str([{"name": name, "attributes": body} for name, body in events])
    return [
        {
            "context.trace_id": TRACE_ID,
            "context.span_id": span_id,
            "start_time": str(start),
            "events": listed,
            **columns,
        }
    ]


@pytest.mark.parametrize("envelope", [otlp, otlp_with_logs, jaeger, data_frame_csv])
@pytest.mark.parametrize("convention", [indexed, as_events, oldest_events, details_event, vercel])
def test_every_convention_in_every_envelope(convention, envelope):
    evaluation = {"gen_ai.evaluation.name": "tone", "gen_ai.evaluation.score.value": 0.5}
    shared = {"gen_ai.request.model": MODEL, "gen_ai.tool.definitions": json.dumps([TOOL])}
    records = []
    for step, call in [(2, (OPENAI, FINAL)), (1, (OPENING, ASKING))]:
        attributes, events = convention(*call)
        events.append(("gen_ai.evaluation.result", evaluation))
        records += envelope(f"{step:016}", START_NS + step * 10**9, shared | attributes, events)
    (trace,) = read(records)
    assert_scenario(trace)
    assert (trace.trace_id, trace.model, trace.tools, trace.scores) == (
        TRACE_ID,
        MODEL,
        [TOOL],
        {"tone": 0.5},
    )
    assert trace.timestamp.isoformat() == "2027-01-01T09:00:01+00:00"


def test_flattened_indexes_sort_as_numbers():
    messages = [{"message": {"role": ("user", "assistant")[n % 2], "content": str(n)}} for n in range(13)]
    attributes = {
        "openinference.span.kind": "LLM",
        **dict(sorted(flat("llm.input_messages", messages).items())),
    }
    (trace,) = read(otlp("01", START_NS, attributes, []))
    assert [message["content"] for message in trace.messages] == [str(n) for n in range(13)]


def test_hidden_content_is_not_replayed():
    attributes = {"openinference.span.kind": "LLM", "input.value": "__REDACTED__"}
    assert read(otlp("01", START_NS, attributes, []))[0].why_unreplayable


def test_a_retyped_header_reads_the_same():
    (row,) = data_frame_csv("01", START_NS, {"gen_ai.request.model": MODEL}, as_events(OPENAI, FINAL)[1])
    assert read([{key.replace("_", " ").title(): value for key, value in row.items()}]) == read([row])
