"""A whole turn whose recorded calls differ."""

import pytest

from tests.replay.requests.test_later_calls import logged, traced
from tests.standins.provider import Call


@pytest.mark.parametrize("recording", [logged, traced])
def test_a_turns_second_call_is_made_as_the_recorded_second_was(bench, recording):
    bench.provider.model = lambda asked: "Done" if asked.results else Call("lookup", {"order": 1})
    first, second = bench.bodies(bench.cases(*recording(max_tokens=50), fork="turn"), system_prompt="New")
    assert first.keys() - {"model", "messages"} == {"tools", "temperature"}
    assert second.keys() - {"model", "messages"} == {"max_tokens"}
    assert [message["role"] for message in second["messages"]] == ["system", "user", "assistant", "tool"]
