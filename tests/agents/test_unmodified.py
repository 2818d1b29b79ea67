"""Agents that know nothing of whatifd, each gated with only a config.

`nox -s frameworks` sets AGENTS_PYTHON to an environment that has the frameworks and not whatifd, and
AGENTS_NODE_MODULES to a folder that has the openai package.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.project import PROMPT
from tests.slips.project import DONT_SHIP, INCONCLUSIVE, SHIP, Project
from tests.standins.provider import Call, Provider

APPS = Path(__file__).parent / "apps"
TRACES = 20
FOLLOW_UP = "And the one after it?"
HAND_OFF = "transfer_to_orders"
external = pytest.mark.external


def model(asked):
    """It can answer a follow-up only from the history, and knows an order's state only from the tool."""
    if asked.system.startswith(("Route", "Guard")):
        return "orders" if asked.system.startswith("Route") else "safe"
    if HAND_OFF in asked.tools:
        return Call(HAND_OFF)
    questions = [message.text for message in asked.messages if message.role == "user"]
    order = str(int(re.search(r"\d+|$", questions[0])[0] or -9) + len(questions) - 1)
    results = [result.text for result in asked.results if result.call.name == "get_order"]
    if not results:
        return Call("get_order", {"order": order})
    text = f"Order {order} is {'lost' if 'HARM' in asked.system else results[0]}."
    return Call("final_result", {"text": text}) if "final_result" in asked.tools else text


def turn(question, order, *, hands_off):
    calls = [(HAND_OFF, {}, '{"assistant": "orders"}')] if hands_off else []
    yield {"role": "user", "content": question}
    for name, arguments, result in [*calls, ("get_order", {"order": str(order)}, "shipped")]:
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"{name}_{order}", "type": "function", "function": function}
        yield {"role": "assistant", "content": None, "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": call["id"], "content": result}
    yield {"role": "assistant", "content": f"Order {order} is shipped."}


def conversation(order, *, hands_off):
    first = turn(f"Where is order {order}?", order, hands_off=hands_off)
    second = turn(FOLLOW_UP, order + 1, hands_off=hands_off)
    messages = [{"role": "system", "content": PROMPT}, *first, *second]
    return {"trace_id": f"t{order}", "model": "gpt-4o-mini", "messages": messages}


class Shop(Project):
    def __init__(self, folder, command, provider):
        super().__init__(folder / "project", command)
        self.provider, self.rows = provider, folder / "rows"
        self.rows.touch()

    def open(self, app, runner):
        self.traces(conversation(10 * n, hands_off=app == "openai_agents.py") for n in range(TRACES))
        for name in [app, "mcp_server.py"] if app == "pydantic_agent.py" else [app]:
            shutil.copy(APPS / name, self.folder)
        self.write(".gitignore", "node_modules\nreport.json\nreports\n")
        target = {"runner": runner, "concurrency": 2}
        if app == "node.mjs":
            (self.folder / "node_modules").symlink_to(os.environ["AGENTS_NODE_MODULES"])
        elif app not in ("routed.py", "own_loop.py"):
            target["python"] = os.environ["AGENTS_PYTHON"]
        self.set(
            change=None,
            target=target,
            selection={"baseline_cohort": {"limit": TRACES}},
            scorer={"metrics": [{"name": "right", "check": {"contains": "shipped"}}]},
        )
        self.commit()

    def gate(self, *edits, **sections):
        """Fork with these replacements in the committed code. No tool may run, and no request be invalid."""
        self.git("checkout", "--", ".")
        for path in (self.folder / app.name for app in APPS.glob("*.*")):
            for old, new in edits if path.exists() else ():
                self.write(path.name, re.sub(old, new, path.read_text(encoding="utf-8")))
        run = self.fork(env=self.provider.env | {"ROWS": str(self.rows)}, **sections)
        assert (self.rows.read_bytes(), self.provider.refused) == (b"", []), run.output
        return run


@pytest.fixture
def shop(tmp_path, whatifd):
    with Provider(model) as provider:
        yield Shop(tmp_path, whatifd, provider)


@pytest.mark.parametrize(
    ("app", "runner"),
    [
        ("routed.py", "python:routed:answer"),
        pytest.param("routed.py", f"command:{shlex.quote(sys.executable)} routed.py", marks=external),
        pytest.param("openai_sdk.py", "python:openai_sdk:answer", marks=external),
        pytest.param("openai_sdk.py", "python:openai_sdk:answer_streaming", marks=external),
        pytest.param("anthropic_sdk.py", "python:anthropic_sdk:answer", marks=external),
        pytest.param("openai_agents.py", "python:openai_agents:answer", marks=external),
        pytest.param("lang_graph.py", "python:lang_graph:answer", marks=external),
        pytest.param("pydantic_agent.py", "python:pydantic_agent:answer", marks=external),
        pytest.param("node.mjs", "command:node node.mjs", marks=external),
    ],
    ids=lambda value: value.rpartition("/")[2],
)
def test_an_edit_to_the_code_gets_its_verdict_and_no_tool_runs(shop, app, runner):
    shop.open(app, runner)
    harmless = shop.gate(("helpful", "kind"), (r"\b8\b(?!\")", "12"))
    assert (harmless.code, harmless.report["methodology"]["control"]["mode"]) == (SHIP, "ref"), (
        harmless.output
    )
    assert {row["candidate"] for row in harmless.report["traces"]} == {1}
    assert any(asked.user == FOLLOW_UP for asked in shop.provider.asked)
    assert "get_order" in harmless.findings["tools_not_run"]["message"]

    harmful = shop.gate(("helpful", "HARM"))
    assert harmful.code == DONT_SHIP, harmful.output

    hidden = shop.gate(("helpful", "kind"), (r"\b8\b(?!\")", "2"), ('"live"', '"lost"'))
    assert hidden.code == INCONCLUSIVE, hidden.output
    message = hidden.findings["change_not_exercised"]["message"]
    assert "the tool loop in" in message
    assert ("line 11 of" if app == "node.mjs" else "get_order in") in message


@external
def test_outside_a_replay_the_mcp_tool_does_write(shop):
    shop.open("pydantic_agent.py", "python:pydantic_agent:answer")
    code = "import asyncio, pydantic_agent; asyncio.run(pydantic_agent.answer('Where is order 7?'))"
    env = os.environ | shop.provider.env | {"ROWS": str(shop.rows)}
    subprocess.run([os.environ["AGENTS_PYTHON"], "-c", code], cwd=shop.folder, env=env, check=True)
    assert shop.rows.read_bytes() == b"7"


def test_a_router_and_a_guard_get_neither_the_history_nor_the_change(shop):
    shop.open("routed.py", "python:routed:answer")
    run = shop.gate(change={"system_prompt": "HARM the customer."})
    assert run.code == DONT_SHIP, run.output
    main = [asked for asked in shop.provider.asked if asked.tools]
    others = [asked for asked in shop.provider.asked if not asked.tools]
    assert {asked.system for asked in main} == {PROMPT, "HARM the customer."}
    assert all(len(asked.messages) > 3 for asked in main if asked.user == FOLLOW_UP)
    assert {(asked.system[:5], len(asked.messages)) for asked in others} == {("Route", 1), ("Guard", 1)}
    assert any(asked.user == FOLLOW_UP for asked in others)


@external
def test_the_agents_environment_lacks_whatifd(tmp_path):
    command = [os.environ["AGENTS_PYTHON"], "-c", "import whatifd"]
    assert (
        b"ModuleNotFoundError"
        in subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).stderr
    )
