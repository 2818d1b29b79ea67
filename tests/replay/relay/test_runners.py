"""Runners of the user's own, which the relay observes."""

import sys
from urllib.parse import urljoin

import httpx
import pytest

from tests.project import PROMPT, codes, finding, trace
from tests.replay.harness import commit
from tests.replay.relay.conftest import conversations, needs_the_fence
from tests.standins.provider import Call

RUNNER = """
import random, whatifd
from client import *

def run(trace_input, config, tool_cache):
    message = trace_input.user_message
    %s
"""
EXEC = """
from client import *

print(json.dumps({"v": 1, "type": "hello", "protocol": "whatifd-exec/1"}), flush=True)
for line in sys.stdin:
    if (frame := json.loads(line))["type"] == "replay_request":
        text = loop(frame["trace_input"]["user_message"], frame["replay_config"].get(%r) or PROMPT)
        reply = {**frame, "type": "replay_response", "output": {"text": text}}
        print(json.dumps(reply), flush=True)
"""


@pytest.fixture(autouse=True)
def _varied_wording(provider):
    def model(asked):
        if not asked.results:
            return Call("lookup", {"order": int(asked.user.split()[-1])})
        is_good = "shipped" in asked.results[0].text and "HARM" not in asked.system
        return f"{'Good' if is_good else 'BAD'} answer, number {len(provider.asked)}"

    provider.model = model


@pytest.mark.parametrize(
    "tool",
    ["lookup", "whatifd.replayable(lookup)", "lambda **args: tool_cache.lookup('lookup', args)"],
    ids=["unwrapped", "wrapped", "looked up"],
)
def test_no_tool_runs(agent, tool):
    project = agent(RUNNER % f"return loop(message, config.system_prompt, tool={tool})")
    assert (project.run().verdict_state, project.tools_run()) == ("ship", 0)


def test_a_tool_that_is_wrapped_under_the_traces_name_gets_its_calls(agent, provider):
    provider.model = lambda asked: (
        asked.results[0].text if asked.results else Call("find", {"order": int(asked.user.split()[-1])})
    )
    tool = (
        "TOOLS[0]['function']['name'] = lookup.__name__ = 'find'\nfind = "
        "whatifd.replayable(name='lookup')(lookup)"
    )
    project = agent(RUNNER % "return loop(message, config.system_prompt, tool=find)" + tool)
    assert (project.run().verdict_state, project.tools_run()) == ("ship", 0)


def test_a_runner_that_could_look_a_tool_up_and_does_not_is_stopped(agent):
    project = agent(RUNNER % "assert tool_cache; return loop(message, config.system_prompt)")
    report = project.run()
    assert (report.verdict_state, project.tools_run()) == ("inconclusive", 0)
    assert "lookup: {run: true}" in finding(report, "tool_not_from_recording").fix


def test_a_runner_with_unwrapped_tools_that_bypasses_the_relay_is_stopped(agent, provider):
    direct = (
        f"import client; client.URL = {provider.url + '/v1'!r}; return loop(message, config.system_prompt%s)"
    )
    project = agent(RUNNER % (direct % ""))
    assert ("relay_bypassed" in codes(project.run()), project.tools_run()) == (True, 0)
    wrapped = agent(RUNNER % (direct % ", tool=whatifd.replayable(lookup)"))
    assert (wrapped.run().verdict_state, project.tools_run()) == ("ship", 0)


@pytest.mark.parametrize(
    ("change", "dropped", "applied"),
    [
        (
            {},
            "print(config.system_prompt); return loop(message)",
            "return loop(message, config.system_prompt)",
        ),
        (
            {},
            "return loop(message, config.system_prompt[:8])",
            "return loop(message, config.system_prompt.upper())",
        ),
        (
            {"system_prompt": PROMPT.removesuffix(" agent.")},
            "print(config.system_prompt); return loop(message, f'{PROMPT} Ticket {random.random()}')",
            "return loop(message, f'{config.system_prompt} Ticket {random.random()}')",
        ),
        (
            {"system_prompt": None, "model": "openai/gpt-4o"},
            "print(config.model); return loop(message)",
            "return loop(message, model=config.model.split('/')[-1])",
        ),
        (
            {"system_prompt": None, "overrides": {"temperature": 0.2}},
            "float(config.overrides.get('temperature', 1)); return loop(message)",
            "return loop(message, **config.overrides)",
        ),
        (
            {"system_prompt": None, "overrides": {"shout": True}},
            "shout = config.overrides.get('shout'); return loop(message)",
            "return loop(message) + ('!' if config.overrides.get('shout') else '')",
        ),
        (
            {"system_prompt": None, "overrides": {"most": 500}},
            "most = int(config.overrides.get('most', 900)); return loop(message)",
            "return loop(message)[: int(config.overrides.get('most', 900))]",
        ),
        (
            {"system_prompt": None, "overrides": {"tone": "kind"}},
            "print(f\"Tone: {config.overrides.get('tone')}\"); return loop(message)",
            "return loop(message) + ('!' if config.overrides.get('tone') == 'loud' else '')",
        ),
        (
            {},
            "print(config.system_prompt); return loop(loop(message) + ' ' + message)",
            "return loop(loop(message, config.system_prompt.upper()) + ' ' + message)",
        ),
    ],
    ids=[
        "prompt",
        "prompt cut short",
        "rule removed",
        "model",
        "temperature",
        "own setting",
        "parsed",
        "logged",
        "two calls",
    ],
)
def test_a_key_that_is_read_and_dropped_is_not_exercised(agent, change, dropped, applied):
    assert "change_not_exercised" in codes(agent(RUNNER % dropped).run(change=change))
    assert agent(RUNNER % applied).run().verdict_state == "ship"


def test_a_process_outside_the_run_is_refused_without_the_secret(agent, provider):
    project, statuses = agent(RUNNER % "return loop(f'{URL} {message}', config.system_prompt)"), []

    def model(asked):
        if not statuses:
            relay = urljoin(asked.user.split()[0], "/v1/chat/completions")
            statuses.append(httpx.post(relay, json={"model": "m"}, trust_env=False, timeout=60).status_code)
        return "Good answer"

    provider.model = model
    assert (project.run().verdict_state, set(statuses)) == ("ship", {403})


def test_an_exec_runner_that_misspells_the_key_fails_both_checks(agent, cli):
    project = agent(EXEC % "systemPrompt")
    report = project.run(target={"runner": f"exec:{sys.executable} -S agent.py"})
    assert "change_not_exercised" in codes(report)
    assert "reached no model call" in cli("exec-check", "-c", project.path, "--input", "order 1").stdout
    assert (agent(EXEC % "system_prompt").run().verdict_state, project.tools_run()) == ("ship", 0)


@needs_the_fence
def test_an_exec_runner_that_bypasses_the_relay_and_looks_up_no_tool_is_stopped(agent, provider):
    direct = f"import client; client.URL = {provider.url + '/v1'!r}\n"
    project = agent(direct + EXEC % "system_prompt")
    report = project.run(target={"runner": f"exec:{sys.executable} -S agent.py"})
    assert ("relay_bypassed" in codes(report), project.tools_run()) == (True, 0)


@needs_the_fence
def test_so_is_one_that_connects_as_it_starts_and_could_keep_that_connection(agent, provider):
    address = provider.url.removeprefix("http://")
    warm = f"import http.client; http.client.HTTPConnection({address!r}).connect()\n"
    project = agent(warm + EXEC % "system_prompt")
    report = project.run(target={"runner": f"exec:{sys.executable} -S agent.py"})
    assert ("not run, lookup" in finding(report, "relay_bypassed").message, provider.requests) == (True, [])
    assert project.run(target={"allow_hosts": [address]}).verdict_state == "ship"


ASKS = "        return ask('lookup', order=order)\n"
LOOKS_UP = """
def ask(name, **args):
    asked = {"type": "tool_lookup", "lookup_id": 1, "tool_name": name, "args": args}
    print(json.dumps({"v": 1, "request_id": frame["request_id"], **asked}), flush=True)
    return json.loads(sys.stdin.readline())["output"]
"""


def bypassing(agent, provider, tool, more=""):
    direct = f"import client; client.URL = {provider.url + '/v1'!r}\n"
    source = (EXEC % "system_prompt").replace("or PROMPT)", f"or PROMPT, tool={tool})")
    return agent(direct + LOOKS_UP + more + source)


@pytest.mark.parametrize(
    ("flag", "setting", "runs"),
    [("-S", "on_miss: live", range(1, 7)), ("", "run: true", [0])],
    ids=["unseen", "watched"],
)
def test_an_exec_runner_that_bypasses_the_relay_and_skips_one_lookup_is_stopped(
    agent, provider, flag, setting, runs
):
    project = bypassing(agent, provider, "lookup")
    commit(project.folder, {})
    report = project.run(target={"runner": f"exec:{sys.executable} {flag} agent.py"})
    assert f"lookup: {{{setting}}}" in finding(report, "tool_not_from_recording").fix
    assert project.tools_run() in runs


def test_one_that_looks_up_every_call_ships_though_a_lookup_is_edited_and_a_tool_goes_unused(agent, provider):
    project = bypassing(agent, provider, "Shop.lookup", "class Shop:\n    def lookup(order):\n" + ASKS)
    records = conversations()
    call = {"id": "c2", "type": "function", "function": {"name": "think", "arguments": "{}"}}
    for record in records[:2]:
        record["messages"][-1:-1] = [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c2", "content": "ok"},
        ]
    project.traces(records)
    commit(project.folder, {})
    project.write("agent.py", (project.folder / "agent.py").read_text().replace("=order)", "=int(order))"))
    report = project.run(change=None, target={"runner": f"exec:{sys.executable} agent.py", "concurrency": 2})
    assert (report.verdict_state, project.tools_run()) == ("ship", 0)


@pytest.mark.parametrize(("result", "stops"), [({"error": None}, True), ("1 validation error", False)])
def test_only_refused_arguments_excuse_a_wrapped_tool_from_its_lookup(agent, result, stops):
    tool = f"lambda order: {result!r}"
    project = agent(
        RUNNER % f"whatifd.replayable(lookup); return loop(message, config.system_prompt, tool={tool})"
    )
    assert ("tool_not_from_recording" in codes(project.run())) == stops


def test_the_judge_gets_the_controls_own_prompt_where_the_traces_have_none(agent):
    from tests.standins.anthropic import Anthropic

    records = [trace(number, tool=True) for number in range(20)]
    project = agent(RUNNER % "return loop(message, config.system_prompt or 'Never give refunds.')")
    project.traces(record | {"messages": record["messages"][1:]} for record in records)
    with Anthropic() as judge, pytest.MonkeyPatch.context() as patch:
        for name, value in judge.env.items():
            patch.setenv(name, value)
        report = project.run(scorer={"score_fn": None})
    assert "judge_lacks_policy" not in codes(report)
    assert judge.judge_calls
    assert all("Never give refunds." in str(body) for body in judge.judge_calls)
