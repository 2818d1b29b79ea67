import dataclasses
import json

from tests.traces.formats.scenario import ANSWER, ERROR, HISTORY, ORDER, QUESTION, SYSTEM
from whatifd.traces.formats import assemble, detect
from whatifd.traces.messages import system_prompt_of, tool_calls_of


def read(records, format=None):
    """The traces in records, which must all be recognised as one format."""
    (found,) = {format} if format else {detect(record) for record in records}
    traces = list(assemble(found, records))
    for trace in traces:
        assert_plain(trace)
    return traces


def assert_plain(trace):
    json.dumps({**dataclasses.asdict(trace), "timestamp": None})
    assert {message["role"] for message in trace.messages} <= {"system", "user", "assistant", "tool"}
    for message in trace.messages:
        for call in message.get("tool_calls", ()):
            assert isinstance(call["id"], str)
            assert isinstance(call["function"]["arguments"], str)
    tool_calls_of(trace.messages)


def assert_scenario(trace, *, history_length=3, knows_of_failure=True):
    assert trace.why_unreplayable is None
    assert [m["role"] for m in trace.messages] == [
        *("system", "user", "assistant", "user"),
        *("assistant", "tool", "tool", "assistant"),
    ]
    assert system_prompt_of(trace.messages) == SYSTEM
    assert trace.messages[1:4] == [*HISTORY, {"role": "user", "content": QUESTION}]
    assert trace.history_length == history_length
    assert trace.messages[-1] == {"role": "assistant", "content": ANSWER}
    found, lost = tool_calls_of(trace.messages)
    assert (found.name, found.args, found.error) == ("find_order", {"order_id": "A1"}, False)
    assert json.loads(found.output) == ORDER
    assert (lost.name, lost.args, lost.error) == ("find_order", {"order_id": "B2"}, knows_of_failure)
    assert ERROR in lost.output
    assert found.tool_call_id != lost.tool_call_id
