import pytest

from whatifd.traces.formats.messages import give_ids
from whatifd.traces.messages import tool_calls_of


def ask(**ids):
    calls = [{"id": id, "function": {"name": name, "arguments": "{}"}} for name, id in ids.items()]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def told(text, call_id, name=None):
    return {"role": "tool", "content": text, "tool_call_id": call_id, "name": name}


@pytest.mark.parametrize(
    ("messages", "outputs"),
    [
        pytest.param([ask(a="1"), ask(b="2"), told("A", "1"), told("B", "2")], ["A", "B"], id="late"),
        pytest.param([ask(a="1", b="2"), told("B", "x", "b"), told("A", "y")], ["A", "B"], id="other ids"),
        pytest.param([ask(a="1", b="2"), told("A", "1"), told("A", "1")], ["A", None], id="repeated"),
        pytest.param([ask(a=None, b="2"), told("B", "2"), told("A", None)], ["A", "B"], id="some ids"),
        pytest.param([ask(a="1"), ask(b="2"), told("B", "2"), told("?", "x")], [None, "B"], id="stray"),
    ],
)
def test_readers_and_replays_pair_results_alike(messages, outputs):
    assert [call.output for call in tool_calls_of(messages)] == outputs
    give_ids(messages)
    assert [call.output for call in tool_calls_of(messages)] == outputs
