"""What a run costs at a provider that bills caching."""

import json
from itertools import count

import pytest

from tests.project import LOOKUP, trace
from tests.standins.anthropic import is_judge, judged, text, tool_use
from tests.standins.caching import CachingAnthropic

LONG = "Some words that fill a long prompt. " * 800


@pytest.fixture
def provider(monkeypatch):
    numbers = count()
    with CachingAnthropic(lambda body: f"Good answer {next(numbers)}", latency_s=0.01) as standin:
        for name, value in standin.env.items():
            monkeypatch.setenv(name, value)
        yield standin


def share_paid(provider, wanted):
    """Of what the same calls would have cost with no caching."""
    plain = sum(sum(usage.values()) + 4 * usage["output_tokens"] for b, usage in provider.bills if wanted(b))
    return provider.cost(wanted) / plain


def with_messages(change, traces=20):
    return (
        record | {"messages": change(record["messages"], n)} for n in range(traces) for record in [trace(n)]
    )


def long_question(messages, number):
    return [messages[0], {"role": "user", "content": f"{number} {LONG}"}, messages[2]]


def test_all_cases_share_the_policy(experiment, provider):
    experiment.traces(with_messages(lambda messages, _: [{"role": "system", "content": LONG}, *messages[1:]]))
    report = experiment.run()
    assert report.verdict_state == "ship"
    assert {judged(body, "policy").strip() for body in provider.judge_calls} == {LONG.strip()}
    assert share_paid(provider, is_judge) < 0.3


def test_a_cases_outputs_share_its_context(experiment, provider):
    experiment.traces(with_messages(long_question))
    report = experiment.run()
    assert share_paid(provider, is_judge) < 0.7
    assert report.spend.cost_usd == pytest.approx(provider.cost() / 1e6)


def test_writes_that_nothing_reads_stop(experiment, provider):
    provider.agent = lambda body: "Good answer"
    experiment.traces(with_messages(long_question, traces=80))
    experiment.run(selection={"baseline_cohort": {"limit": 80}})
    assert sum(bool(usage["cache_creation_input_tokens"]) for _, usage in provider.bills) < 40


def test_short_prompts_are_not_marked(experiment, provider):
    experiment.run()
    assert not any(b"cache_control" in request.body for request in provider.requests)


@pytest.mark.parametrize(("steps", "most"), [(1, 1), (5, 0.5)])
def test_a_tool_loop_reads_its_own_earlier_steps(experiment, provider, steps, most):
    def loop(messages, number):
        used = []
        for step in range(steps - 1):
            function = {"name": "lookup", "arguments": json.dumps({"order": step})}
            used += [
                {
                    "role": "assistant",
                    "tool_calls": [{"id": f"c{step}", "type": "function", "function": function}],
                },
                {"role": "tool", "tool_call_id": f"c{step}", "content": f"result {step}"},
            ]
        return [*long_question(messages, number)[:2], *used, messages[2]]

    def agent(body):
        step = len(body["messages"]) // 2
        return [tool_use("lookup", {"order": step})] if step < steps - 1 else f"Good: {text(body['system'])}"

    provider.agent = agent
    experiment.traces(record | {"tools": [LOOKUP]} for record in with_messages(loop))
    assert experiment.run().verdict_state == "ship"
    assert share_paid(provider, lambda body: not is_judge(body)) <= most
