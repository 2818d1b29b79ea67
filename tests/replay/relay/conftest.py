"""An agent on the standard library alone, whose tool writes to a file, and a model that uses that tool."""

import subprocess
import sys
from functools import cache
from textwrap import dedent

import pytest

from tests.project import LOOKUP, PROMPT, trace
from tests.replay.test_guard import Service
from tests.standins.provider import Call, Provider

CLIENT = f"""
import json, os, sys, urllib.request

PROMPT = {PROMPT!r}
TOOLS = [{LOOKUP!r}]
URL = os.environ["OPENAI_BASE_URL"]

def chat(messages, **settings):
    body = json.dumps({{"model": "gpt-4o-mini", "messages": messages, **settings}}).encode()
    headers = {{"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}}
    with urllib.request.urlopen(urllib.request.Request(URL + "/chat/completions", body, headers)) as reply:
        return json.load(reply)["choices"][0]["message"]

def lookup(order):
    with open(os.path.join(os.path.dirname(__file__), "ran.out"), "a") as file:
        file.write("ran\\n")
    return "live"

def loop(message, prompt=PROMPT, tool=lookup, **settings):
    messages = [{{"role": "system", "content": prompt}}, {{"role": "user", "content": message}}]
    while (reply := chat(messages, tools=TOOLS, **settings)).get("tool_calls"):
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = tool(**json.loads(call["function"]["arguments"]))
            messages.append({{"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)}})
    return reply["content"]
"""
PLAIN = """
from client import *

def run(message):
    return loop(message)

if __name__ == "__main__":
    print(run(input()))
"""
UNWATCHED = {"runner": f"command:{sys.executable} -S agent.py"}
EARLIER = [{"role": "user", "content": "I am Ada."}, {"role": "assistant", "content": "Hello, Ada."}]
_CAN_PAUSE = "from whatifd.replay.workers.fence import seccomp; print(seccomp.pause_connects() is not None)"


@cache
def _has_the_fence():
    return subprocess.check_output([sys.executable, "-c", _CAN_PAUSE], text=True).strip() == "True"


@pytest.fixture
def fence():
    if not _has_the_fence():
        pytest.skip("This system cannot pause a program's connections.")


needs_the_fence = pytest.mark.usefixtures("fence")


def before_the_loop(code):
    return PLAIN.replace("    return loop", f"    {code}\n    return loop")


def conversations():
    records = [trace(number, tool=True, model="gpt-4o-mini", history_length=3) for number in range(20)]
    for record in records:
        record["messages"][1:1] = EARLIER
    return records


def model(asked):
    """Looks the order up. Answers badly without the history or the recorded result, or if told to."""
    if not asked.tools:
        return "SAFE"
    if not asked.results:
        return Call("lookup", {"order": int(asked.user.split()[-1])})
    knows_all = "shipped" in asked.results[0].text and asked.messages[0].text == "I am Ada."
    return f"{'Good' if knows_all and 'HARM' not in asked.system else 'BAD'} answer to {asked.user}"


@pytest.fixture
def provider(monkeypatch):
    with Provider(model) as standin:
        for name, value in standin.env.items():
            monkeypatch.setenv(name, value)
        yield standin


@pytest.fixture
def service():
    with Service() as standin:
        yield standin


@pytest.fixture
def agent(experiment, provider):
    """Call it with the source of `agent.py`. `tools_run()` counts the tool's real runs."""
    experiment.traces(conversations())
    experiment.write("client.py", CLIENT)
    experiment.write("scorer.py", "def score(case):\n    return 'BAD' not in case.replayed_output.text\n")
    experiment.set(
        target={"runner": "python:agent:run"},
        scorer={"score_fn": "python:scorer:score"},
        selection={"probes": False},
    )
    ran = experiment.folder / "ran.out"
    experiment.tools_run = lambda: len(ran.read_text().split()) if ran.exists() else 0

    def written(source=PLAIN):
        experiment.write("agent.py", dedent(source))
        return experiment

    return written
