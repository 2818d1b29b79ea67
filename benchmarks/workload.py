"""The job that every tool is timed on: answer each question under two prompts, and judge each answer."""

import json
import random
import shutil
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from benchmarks.timing import WHATIFD, timed, tree_peak_mb
from tests.standins.anthropic import Anthropic, grade, text

OLD = "You are a support agent for a shop. Answer from the customer's own details, and promise nothing else."
NEW = OLD + " Be brief."
MODEL = "claude-haiku-4-5"
_WORDS = ("order", "refund", "parcel", "late", "address", "invoice", "size", "return", "card", "gift", "week")
_PYTHON_RUNNER = f"""
import anthropic
client = anthropic.Anthropic()
def run(trace, config, tools):
    messages = [dict(role="user", content=trace.user_message)]
    reply = client.messages.create(
        model="{MODEL}", system=config.system_prompt, max_tokens=512, messages=messages
    )
    return reply.content[0].text
"""
_EXEC_RUNNER = f"""
import http.client, json, os, sys, urllib.parse
url = urllib.parse.urlsplit(os.environ["ANTHROPIC_BASE_URL"])
api = http.client.HTTPConnection(url.netloc)
key = {{"x-api-key": os.environ["ANTHROPIC_API_KEY"]}}
def send(**frame): print(json.dumps(dict(v=1, **frame)), flush=True)
send(type="hello", protocol="whatifd-exec/1", runner_name="bench", runner_version="1", capabilities=[])
for frame in map(json.loads, sys.stdin):
    if frame["type"] == "replay_request":
        messages = [dict(role="user", content=frame["trace_input"]["user_message"])]
        body = dict(model="{MODEL}", system=frame["replay_config"]["system_prompt"], messages=messages)
        api.request("POST", url.path + "/v1/messages", json.dumps(body).encode(), key)
        answer = json.load(api.getresponse())["content"][0]["text"]
        send(type="replay_response", request_id=frame["request_id"], output=dict(text=answer))
"""
RUNNERS = {"builtin": "builtin", "python": "python:agent:run", "exec": f"exec:{sys.executable} child.py"}


def question(chance, number):
    return f"{number}: " + " ".join(chance.choices(_WORDS, k=chance.randint(20, 120)))


def _answer(body):
    """Each prompt gets an answer of its own, so that no tool can judge two as one."""
    system, asked = text(body.get("system")), text(body["messages"][-1]["content"])
    if system in (OLD, NEW):
        return f"Answer {len(system)}: {asked[:300]}"
    return "GRADE: C" if "GRADE" in asked else '{"reason": "Fine.", "pass": true, "score": 1}'


@contextmanager
def workload(traces, latency_s):
    """A folder with the traces and our configs, and the stand-in that answers."""
    chance = random.Random(traces)
    with (
        Anthropic(_answer, lambda _: grade(1), latency_s=latency_s) as api,
        tempfile.TemporaryDirectory() as name,
    ):
        folder = Path(name)
        with (folder / "traces.jsonl").open("w", encoding="utf-8") as file:
            for number in range(traces):
                asked = question(chance, number)
                turns = {"system": OLD, "user": asked, "assistant": f"Recorded: {asked[:300]}"}
                messages = [{"role": role, "content": content} for role, content in turns.items()]
                print(json.dumps({"trace_id": f"t{number}", "model": MODEL, "messages": messages}), file=file)
        (folder / "agent.py").write_text(_PYTHON_RUNNER, encoding="utf-8")
        (folder / "child.py").write_text(_EXEC_RUNNER, encoding="utf-8")
        for kind, runner in RUNNERS.items():
            config = {
                "experiment_shape": "regression_check",
                "source": {"path": "traces.jsonl"},
                "target": {"runner": runner},
                "selection": {"baseline_cohort": {"limit": traces}},
                "change": {"system_prompt": NEW},
                "budget": {"max_model_calls": 10 * traces},
            }
            (folder / f"{kind}.yaml").write_text(json.dumps(config), encoding="utf-8")
        yield folder, api


def fork_command(runner="builtin"):
    return [WHATIFD, "fork", "--config", f"{runner}.yaml"]


def cold(argv, folder, api, *, calls, runs=3, env=None, lone=False):
    """Time a command with no stored results, and check that it made exactly `calls` model calls."""

    def forget():
        shutil.rmtree(folder / ".whatifd", ignore_errors=True)
        api.requests.clear()

    where = {"cwd": folder, "env": api.env | (env or {})}
    forget()
    # Sampling memory takes CPU, so it gets a run of its own. A lone process reports its own peak.
    peak_mb = None if lone else tree_peak_mb(argv, **where)
    timing = timed(argv, runs=runs, before=forget, **where)
    if len(api.requests) != calls:
        raise RuntimeError(f"{argv} made {len(api.requests)} model calls, not {calls}")
    return replace(timing, peak_mb=peak_mb or timing.peak_mb)
