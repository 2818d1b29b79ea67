import json
import re

import pytest

from tests.project import LOOKUP, PROMPT, finding, trace
from tests.standins.anthropic import grade, judged, text, tool_use
from tests.standins.server import Reply, StandIn
from whatifd import ConfigError


def asked(body):
    return int(re.search(r"question (\d+)", json.dumps(body))[1])


def looks_up(arguments):
    """An agent that calls the tool once, and then repeats its result."""

    def agent(body):
        if len(body["messages"]) == 1:
            return [tool_use("lookup", arguments(body))]
        return f"It is {text(body['messages'][-1]['content'])}"

    return agent


def strays(body):
    return {"order": asked(body)} | ({"at": "noon"} if "kind" in text(body["system"]) else {})


@pytest.fixture
def with_tools(experiment):
    experiment.traces(trace(n, tool=True) for n in range(20))
    return experiment


def test_tool_results_come_from_the_recording(with_tools, anthropic):
    anthropic.agent = looks_up(lambda body: {"order": float(asked(body))})
    report = with_tools.run()
    assert report.verdict_state == "ship"
    assert [arm.tool_use for arm in report.arms] == [{"lookup": {"recorded": 20}}] * 2
    assert all(f"shipped-{asked(body)}" in judged(body, "tool_calls") for body in anthropic.judge_calls)
    assert anthropic.agent_calls[0]["tools"][0]["input_schema"].get("additionalProperties") is None


def test_misses_cost_the_verdict_and_the_printed_lines_mend_it(with_tools, anthropic):
    import yaml

    def agent(body):
        return '{"status": "made up"}' if "stand in for" in text(body["system"]) else looks_up(strays)(body)

    anthropic.agent = agent
    report = with_tools.run()
    assert report.verdict_state == "inconclusive"
    assert {(f.arm, f.code, f.summary) for f in report.failures} == {
        ("candidate", "tool_cache_miss", "lookup")
    }
    mended = with_tools.run(**yaml.safe_load(report.decision_findings[0].fix.partition("\n")[2]))
    assert mended.verdict_state == "ship"
    assert "in the candidate 20 simulated (lookup)" in finding(mended, "tools_not_from_recording").message
    assert any("made up" in judged(body) for body in anthropic.judge_calls)


@pytest.mark.parametrize(
    ("setting", "served"), [({"ignore_args": "at"}, "recorded"), ({"result": "ok"}, "fixed")]
)
def test_other_ways_to_serve_a_stray_call(with_tools, anthropic, setting, served):
    anthropic.agent = looks_up(strays)
    report = with_tools.run(target={"tools": {"lookup": setting}})
    assert (report.verdict_state, report.arms[1].tool_use) == ("ship", {"lookup": {served: 20}})


def test_a_recorded_error_replays_as_an_error(experiment, anthropic):
    records = [trace(n, tool=True) for n in range(5)]
    for record in records:
        record["messages"][3] |= {"is_error": True, "content": "no such order"}
    experiment.traces(records)
    anthropic.agent = looks_up(lambda body: {"order": asked(body)})
    experiment.run()
    results = [
        body["messages"][-1]["content"][0] for body in anthropic.agent_calls if len(body["messages"]) > 1
    ]
    assert [(result["is_error"], text(result["content"])) for result in results] == [
        (True, "no such order")
    ] * 10


def test_a_loop_that_the_change_causes_is_its_error(with_tools, anthropic):
    anthropic.agent = lambda b: (
        [tool_use("lookup", {"order": asked(b)})] if "kind" in text(b["system"]) else "Fine"
    )
    report = with_tools.run(target={"max_steps": 3})
    assert (report.verdict_state, {failure.code for failure in report.failures}) == (
        "dont_ship",
        {"step_limit"},
    )
    assert len(anthropic.agent_calls) == 20 * (3 + 1)


def test_a_tool_that_the_change_removes_is_not_served(with_tools, anthropic):
    with_tools.write("tools.json", json.dumps([{"name": "other", "input_schema": {"type": "object"}}]))
    anthropic.agent = looks_up(lambda body: {"order": asked(body)})
    anthropic.judge = lambda body: grade(int("shipped" in judged(body, "tool_calls")))
    report = with_tools.run(change={"system_prompt": None, "tools_file": "tools.json"})
    assert report.verdict_state == "dont_ship"
    assert {body["tools"][0]["name"] for body in anthropic.agent_calls} == {"lookup", "other"}


def test_the_target_supplies_what_traces_lack(experiment, anthropic):
    experiment.traces(trace(n, tool=True, tools=[], model=None) for n in range(20))
    experiment.write("tools.json", json.dumps([LOOKUP]))
    with pytest.raises(Exception, match=r"set target\.model"):
        experiment.run()
    with pytest.raises(Exception, match=r"set target\.tools_file"):
        experiment.run(target={"model": "claude-sonnet-4-6"})
    assert experiment.run(target={"tools_file": "tools.json"}).verdict_state == "ship"
    assert {(b["model"], b["tools"][0]["name"]) for b in anthropic.agent_calls} == {
        ("claude-sonnet-4-6", "lookup")
    }


def test_an_edit_applies_to_each_traces_own_prompt(experiment, anthropic):
    records = [trace(n) for n in range(20)]
    for n, record in enumerate(records):
        record["messages"][0]["content"] = f"Customer {n}. {PROMPT}"
    experiment.traces(records)
    with pytest.raises(ConfigError, match=r"prompt_edits\[0\]"):
        experiment.run(change={"system_prompt": None, "prompt_edits": [{"find": "absent", "replace": "x"}]})
    assert not anthropic.requests
    experiment.run(change={"prompt_edits": [{"find": "helpful", "replace": "brief"}]})
    edited = [body for body in anthropic.agent_calls if "brief" in text(body["system"])]
    assert [text(body["system"]).startswith(f"Customer {asked(body)}.") for body in edited] == [True] * 20


def test_unsigned_thinking_is_dropped_and_settings_kept_as_text_are_sent(experiment, anthropic):
    earlier = [
        {"role": "user", "content": "hello"},
        {
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": "MUSING"}, {"type": "text", "text": "Hi"}],
        },
    ]
    parameters = {"temperature": 0.2, "top_p": "0.9", "max_tokens": "300", "stream": True}
    records = [trace(n, history_length=3, model_parameters=parameters) for n in range(20)]
    for record in records:
        record["messages"][1:1] = earlier
    experiment.traces(records)
    assert experiment.run().verdict_state == "ship"
    assert {(b["max_tokens"], b["top_p"], len(b["messages"])) for b in anthropic.agent_calls} == {
        (300, 0.9, 3)
    }
    assert "MUSING" not in json.dumps(anthropic.agent_calls)


def test_an_override_that_cannot_be_sent_is_refused(experiment, anthropic):
    with pytest.raises(ConfigError, match=r"change\.overrides\.colour"):
        experiment.run(change={"overrides": {"colour": "red"}})
    with pytest.raises(ConfigError, match=r"change\.overrides\.seed"):
        experiment.run(change={"system_prompt": None, "overrides": {"colour": None, "seed": 1}})


class OpenAI(StandIn):
    def handle(self, request):
        body = request.json
        done = body["messages"][-1]["role"] == "tool"
        call = {
            "id": "x1",
            "type": "function",
            "function": {"name": "lookup", "arguments": f'{{"order": {asked(body)}}}'},
        }
        message = (
            {"role": "assistant", "content": "BAD"} if done else {"role": "assistant", "tool_calls": [call]}
        )
        choice = {"index": 0, "message": message, "finish_reason": "stop" if done else "tool_calls"}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        return Reply(
            {
                "id": "1",
                "object": "chat.completion",
                "created": 1,
                "model": "m",
                "choices": [choice],
                "usage": usage,
            }
        )


def test_a_model_swap_across_providers(with_tools, anthropic, monkeypatch):
    anthropic.agent = looks_up(lambda body: {"order": asked(body)})
    with OpenAI() as other:
        monkeypatch.setenv("OTHER_BASE_URL", other.url)
        monkeypatch.setenv("OTHER_API_KEY", "unused")
        change = {"system_prompt": None, "model": "openai-api/other/small-model"}
        report = with_tools.run(change=change)
        assert (report.verdict_state, len(other.requests), report.spend.cost_usd) == ("dont_ship", 40, None)
        with pytest.raises(ConfigError, match="price of openai-api/other/small-model is unknown"):
            with_tools.run(budget={"max_usd": 5}, scorer={"cache_mode": "off"})


@pytest.mark.parametrize(
    ("turns", "fork", "cases"),
    [("one", "turn", 1), ("last", "turn", 1), ("all", "turn", 2), ("all", "step", 3)],
)
def test_the_turns_and_steps_of_a_trace_are_one_cluster(experiment, anthropic, turns, fork, cases):
    records = [trace(n, tool=True) for n in range(6)]
    for record in records:
        record["messages"] += [{"role": "user", "content": "Thanks"}, {"role": "assistant", "content": "Bye"}]
    experiment.traces(records)
    report = experiment.run(source={"turns": turns}, target={"fork": fork})
    assert (report.cohort_results[0].scored, report.cohort_results[0].clusters) == (6 * cases, 6)
    assert {row.turn for row in report.traces} == {"one": {0, 1}, "last": {1}, "all": {0, 1}}[turns]


def test_a_long_shared_prompt_is_cached_and_a_short_one_is_not(experiment, anthropic):
    experiment.run(change={"system_prompt": "Be kind. " * 2500}, target={"concurrency": 2})
    marked = [
        body for request in anthropic.requests if b"cache_control" in request.body for body in [request.json]
    ]
    assert len(marked) >= 10
    assert all(
        body["system"][0]["cache_control"] and "Be kind. Be" in text(body["system"]) for body in marked
    )
    assert "cache_control" not in json.dumps([body["messages"] for body in marked])


def test_retrieved_context_reaches_both_the_agent_and_the_judge(experiment, anthropic):
    record = trace(1)
    record["messages"][1]["rendered"] = "Context: it left on Monday. question 1"
    experiment.traces([record])
    report = experiment.run()
    assert all("left on Monday" in json.dumps(body) for body in anthropic.agent_calls)
    assert {judged(body, "prompt_as_the_agent_saw_it") for body in anthropic.judge_calls} == {
        record["messages"][1]["rendered"]
    }
    assert "The source has no more" in report.decision_findings[0].fix


def test_a_subagents_calls_are_no_steps_of_the_agent(experiment, anthropic):
    record = trace(1, tool=True)
    record["messages"][4:4] = json.loads(json.dumps(record["messages"][2:4]).replace("lookup", "inner"))
    experiment.traces([record])
    assert [row.step for row in experiment.run(target={"fork": "step"}).traces] == [0, 2]


def test_a_manifest_that_breaks_traces_is_not_passed_over_in_silence(with_tools, anthropic):
    with_tools.write("agent.yaml", "tools: []")
    assert (
        "20 recorded traces"
        in finding(with_tools.run(impact={"manifest": "agent.yaml"}), "impact_high").message
    )


def test_a_high_limit_is_sent_as_it_is(experiment, anthropic):
    report = experiment.run(change={"system_prompt": "HARM", "overrides": {"max_tokens": 16_000}})
    assert sum(body["max_tokens"] == 16_000 for body in anthropic.agent_calls) >= 20
    assert (report.verdict_state, report.failures) == ("dont_ship", [])
