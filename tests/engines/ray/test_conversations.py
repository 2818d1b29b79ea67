"""Whole conversations on a real cluster."""

import pytest

from tests.conversations import shop
from tests.conversations.conftest import cast  # noqa: F401
from tests.conversations.test_fork import prompt, use_runner
from tests.engines.ray.test_two_nodes import assert_same_report

pytestmark = pytest.mark.external


@pytest.mark.parametrize("runner", ["builtin", "python:agent:plain", "python:agent:run"])
def test_conversations_give_the_embedded_report(experiment, cast, nodes, runner):  # noqa: F811
    def agent(asked):
        is_extra = "SMILE" in asked.system and asked.user == shop.CONSENT and len(asked.results) == 2
        if is_extra:
            return shop.Call("get_order", {"id": -1})
        return f"It is cancelled. {asked.results[-1].text}" if len(asked.results) == 3 else shop.agent(asked)

    cast.agent = agent
    experiment.traces(map(shop.recording, range(3)))
    if runner != "builtin":
        use_runner(experiment, runner)
    tools = {"get_order": {"on_miss": "simulate"}}
    report = assert_same_report(experiment, nodes, change=prompt("SMILE"), target={"tools": tools})
    last = {row.evidence.candidate.turns[-1].text for row in report.traces}
    assert (last, report.failures) == ({'It is cancelled. ["get_order", "cancel", "get_order"]'}, [])
