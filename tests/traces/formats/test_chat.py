import copy
import json

import pytest

from tests.traces.formats.checks import assert_scenario, read
from tests.traces.formats.dialects import ASKING, DIALECTS, OPENAI, OPENING, TOOL
from tests.traces.formats.scenario import ANSWER, QUESTION, SCHEMA
from whatifd.errors import SourceError
from whatifd.traces.formats import assemble, detect, normalize_messages
from whatifd.traces.messages import tool_calls_of

FINAL = {"role": "assistant", "content": ANSWER}


def logged(messages, reply, **response):
    usage = {"prompt_tokens": 10, "completion_tokens": 2}
    return {
        "request": {"model": "gpt-5", "messages": messages, "tools": [TOOL], "temperature": 0.2},
        "response": {"choices": [{"message": reply}], "usage": usage, **response},
    }


def user(text):
    return {"role": "user", "content": text}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_conversation(dialect):
    record = {"messages": [*DIALECTS[dialect], FINAL]}
    before = copy.deepcopy(record)
    (trace,) = read([record])
    assert_scenario(trace, history_length=0, knows_of_failure=dialect != "gemini")
    assert "Hm." not in json.dumps(trace.messages)
    assert tool_calls_of(normalize_messages(record["messages"])) == tool_calls_of(trace.messages)
    assert record == before


def test_plain_messages_are_not_copied():
    assert normalize_messages(OPENAI) is OPENAI


@pytest.mark.parametrize("value", ["secret", [{"content": "secret"}], [{"role": "secret", "content": ""}]])
def test_what_is_no_message_is_refused_without_its_content(value):
    with pytest.raises(SourceError, match="role") as raised:
        normalize_messages(value)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "record",
    [
        {"trace_id": "t1", "messages": OPENAI},
        {"trace_id": "t1", "input": "hi", "output": "hello", "timestamp": "2027-01-01", "scores": {}},
        {"id": "1", "input": "hi", "output": "hello", "timestamp": "2027-01-01", "model": "m"},
        {"task_id": 1, "reward": 1.0, "traj": OPENAI},
        {"name": "a", "value": "1", "source": "web"},
        {},
    ],
)
def test_native_traces_and_tables_are_no_tracer_format(record):
    assert detect(record) is None


def test_the_calls_of_a_conversation_are_one_trace_even_when_interleaved():
    other = logged([user("Other")], FINAL)
    first, second = read([logged(OPENING, ASKING), other, logged(OPENAI, FINAL), other])
    assert_scenario(first, history_length=0)
    assert (first.model, first.tools, first.model_parameters) == ("gpt-5", [TOOL], {"temperature": 0.2})
    assert first.usage == {"input_tokens": 20, "output_tokens": 4}
    assert second.messages == [user("Other"), FINAL]
    assert first.trace_id == read([logged(OPENING, ASKING)])[0].trace_id != second.trace_id


def test_a_refused_request_and_its_retry_are_one_trace():
    refused = {"request": {"model": "gpt-5", "messages": [user("Hi")]}, "response": {"error": {"code": 429}}}
    (trace,) = read([refused, logged([user("Hi")], FINAL)])
    assert trace.messages == [user("Hi"), FINAL]


def test_transcripts_that_start_alike_stay_apart_and_ids_are_unique():
    records = [
        {"id": "a", "messages": [user("Hi"), FINAL], "reward": 1},
        {"id": "a", "messages": [user("Hi"), FINAL], "reward": 0},
        {"id": "b", "messages": [user("Hi"), FINAL, user("More"), FINAL]},
    ]
    traces = read(records)
    assert len({trace.trace_id for trace in traces}) == 3
    assert [trace.scores for trace in traces] == [{"reward": 1}, {"reward": 0}, {}]


def test_transcripts_stream():
    records = iter([{"messages": [user(str(n)), FINAL]} for n in range(3000)])
    assert next(assemble("openai", records)).messages[0] == user("0")
    assert len(list(records)) > 1000


def test_a_streamed_response_is_put_together():
    deltas = [
        {"content": "One "},
        {"content": "moment.", "tool_calls": [{"index": 0, "id": "c1", "function": {"name": "find_order"}}]},
        {"tool_calls": [{"index": 0, "function": {"arguments": '{"order_id":'}}]},
        {"tool_calls": [{"index": 0, "function": {"arguments": '"A1"}'}}]},
    ]
    events = [json.dumps({"choices": [{"index": 0, "delta": delta}]}) for delta in deltas]
    body = "".join(f"data: {event}\r\n\r\n" for event in [*events, "[DONE]"])
    request = {"headers": {"authorization": "sk-1"}, "body": json.dumps({"messages": [user("Hi")]})}
    (trace,) = read([{"request": request, "response": {"body": {"string": body}}}])
    assert trace.messages[-1]["content"] == "One moment."
    assert [(c.name, c.args) for c in tool_calls_of(trace.messages)] == [("find_order", {"order_id": "A1"})]
    assert "sk-1" not in repr(trace)


def test_responses_are_chained_by_id_and_a_broken_chain_is_not_replayable():
    def call(text, id, previous=None):
        output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": id}]}]
        request = {"model": "gpt-5", "input": text, "previous_response_id": previous}
        return {"request": request, "response": {"id": id, "output": output}}

    whole, broken = read([call("One", "r1"), call("Two", "r2", "r1"), call("Three", "r9", "r8")])
    assert [message["content"] for message in whole.messages] == ["One", "r1", "Two", "r2"]
    assert "provider" in broken.why_unreplayable


def test_an_inline_image_is_kept_and_a_lost_one_stops_a_replay():
    def asking(source):
        content = [{"type": "image", "source": source}, {"type": "text", "text": QUESTION}]
        return {"system": "Look.", "messages": [user(content), FINAL]}

    inline = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    kept, lost = read([asking(inline), asking(inline | {"data": "@@@langfuseMedia:id=1@@@"})])
    assert kept.messages[1]["content"][0]["image_url"] == {"url": "data:image/png;base64,AAAA"}
    assert kept.why_unreplayable is None
    assert "attachment" in lost.why_unreplayable


def test_tools_that_the_provider_runs_are_no_functions():
    tools = [{"type": "web_search_20250305", "name": "web_search"}, {"name": "f", "input_schema": SCHEMA}]
    (trace,) = read([{"model": "claude-haiku-4-5", "messages": [user("Hi")], "tools": tools}])
    assert [tool["function"]["name"] for tool in trace.tools] == ["f"]


def test_single_messages_are_gathered_by_their_conversation():
    rows = [{"conversation_id": "a", **message} for message in (*OPENAI, FINAL)]
    rows.insert(2, {"conversation_id": "b", **user("Other")})
    first, second = read(rows)
    assert_scenario(first, history_length=0)
    assert (first.trace_id, second.trace_id) == ("a", "b")


def test_a_message_with_an_unknown_role_is_not_dropped_in_silence():
    (trace,) = read([{"messages": [user("Hi"), {"role": "narrator", "content": "Later."}, FINAL]}])
    assert "role" in trace.why_unreplayable
