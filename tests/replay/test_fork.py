"""Users' runners through the installed command."""

import json
import shutil
from importlib.util import find_spec

import pytest

from tests.conftest import ROOT
from tests.replay.harness import commit, conversation, git, write
from tests.replay.test_guard import Service
from tests.standins.anthropic import Anthropic, text, tool_use

PROMPT = "Be helpful."
AGENT = """
    import os, pathlib, urllib.request, whatifd

    {decorator}
    def get_order(order_id):
        return urllib.request.urlopen(os.environ["ORDERS_URL"]).read()

    def run(trace, config, tools):
        prompt = {prompt} pathlib.Path(__file__).with_name("prompt.txt").read_text()
        return "BAD" if "HARM" in prompt else str(get_order(trace.user_message))
"""
SCORER = "def score(case): return 'shipped' in case.replayed_output.text"
CONFIG = """
experiment_shape: regression_check
source: {path: "traces/*.jsonl"}
target: {runner: "python:agent:run", concurrency: 4}
scorer: {score_fn: "python:scorer:score"}
"""


def traces():
    def trace(order):
        turn = conversation(order, [("get_order", {"order_id": order}, '{"status": "shipped"}')], "shipped")
        return {"trace_id": order, "messages": [{"role": "system", "content": PROMPT}, *turn]}

    return {"traces/all.jsonl": "".join(json.dumps(trace(f"A{n}")) + "\n" for n in range(20))}


def agent(decorator="@whatifd.replayable", prompt="config.system_prompt or"):
    return {"agent.py": AGENT.format(decorator=decorator, prompt=prompt)}


def project(change="", **agent_options):
    files = {"prompt.txt": PROMPT, "scorer.py": SCORER, "whatifd.config.yaml": CONFIG + change}
    return {**files, **traces(), **agent(**agent_options)}


@pytest.fixture
def fork(whatifd, tmp_path_factory):
    """Gives the exit code and the report. No run may reach the orders service."""

    def run(*arguments, env=None):
        path = tmp_path_factory.mktemp("out") / "report.json"
        with Service() as orders:
            done = whatifd(
                "fork", "--output-json", path, *arguments, env={"ORDERS_URL": orders.url, **(env or {})}
            )
        assert not orders.requests
        assert path.exists(), done.stderr
        return done.returncode, json.loads(path.read_text(encoding="utf-8"))

    return run


def codes(report):
    return [finding["code"] for finding in report["decision_findings"]]


@pytest.mark.parametrize(
    ("change", "edit", "exit_code"),
    [
        ("", {"prompt.txt": "HARM"}, 1),
        ("change: {system_prompt_file: prompt.txt}", {"prompt.txt": "HARM"}, 1),
        ("", agent(decorator="@whatifd.replayable  # A comment."), 0),
    ],
)
def test_a_pull_request(tmp_path, fork, change, edit, exit_code):
    commit(tmp_path, project(change))
    git(tmp_path, "switch", "-c", "feature")
    commit(tmp_path, edit)
    code, report = fork(env={"GITHUB_BASE_REF": "main"})
    assert code == exit_code, codes(report)
    assert git(tmp_path, "status", "--porcelain", "--", ":(exclude).whatifd", ":(exclude)__pycache__") == ""


@pytest.mark.parametrize(
    ("name", "stop"), [("get_order", "tool_not_from_recording"), ("fetch", "connection_refused")]
)
def test_an_unwrapped_tool_stops_the_run_before_its_request(tmp_path, fork, name, stop):
    files = project("change: {system_prompt: Be brief.}", decorator="")
    write(tmp_path, files | {"agent.py": files["agent.py"].replace("get_order", name)})
    code, report = fork()
    assert (code, stop in codes(report)) == (2, True)


def test_a_runner_that_ignores_the_changed_prompt_cannot_ship(tmp_path, fork):
    write(tmp_path, project("change: {system_prompt: HARM}", prompt=""))
    code, report = fork()
    assert (code, "change_not_exercised" in codes(report)) == (2, True)


def order_model(body):
    last = body["messages"][-1]["content"]
    if len(body["messages"]) == 1:
        return [tool_use("get_order", {"order_id": text(last)})]
    return "No idea." if "HARM" in text(body["system"]) else f"The order: {text(last)}"


def needs(found, name):
    return pytest.mark.skipif(not found, reason=f"{name} is not installed")


@pytest.mark.parametrize(
    "example",
    [
        "anthropic_agent",
        pytest.param("langgraph_agent", marks=needs(find_spec("langchain_anthropic"), "LangChain")),
        pytest.param("node_agent", marks=needs(shutil.which("node"), "Node")),
    ],
)
def test_an_example_agent_shows_a_harmful_prompt(tmp_path, fork, example):
    shutil.copytree(ROOT / "examples" / example, tmp_path, dirs_exist_ok=True)
    write(tmp_path, {**traces(), "scorer.py": SCORER})
    settings = ["change.system_prompt=HARM", "scorer.score_fn=python:scorer:score", "target.concurrency=2"]
    with Anthropic(order_model) as api:
        code, report = fork(*(word for setting in settings for word in ("--set", setting)), env=api.env)
    assert (code, report["failures"]) == (1, [])
    assert {(trace["control"], trace["candidate"]) for trace in report["traces"]} == {(1, 0)}
