"""Probes under a command and an exec runner, whose prompt and rules live in their code."""

import sys

import pytest

from tests.probes.shop import HARMFUL, HARMLESS, PROMPT, is_refund, request
from tests.slips.project import SCORER, Project
from tests.standins.provider import Provider

AGENT = """
import json, os, sys, urllib.request

PROMPT = bytes.fromhex("%s").decode()
RULES = {
    "refund": {
        "days": %d,
    },
}

def answer(text):
    system = PROMPT + "".join(f" Within {rule['days']} days." for name, rule in RULES.items() if name in text)
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    body = json.dumps({"model": "gpt-4o-mini", "messages": messages}).encode()
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    asked = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    with urllib.request.urlopen(asked) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]
"""
MAINS = {
    "command": "print(answer(input()))\n",
    "exec": """
def send(**frame):
    print(json.dumps({"v": 1, **frame}), flush=True)

send(type="hello", protocol="whatifd-exec/1", runner_name="shop", runner_version="1", capabilities=[])
for frame in map(json.loads, sys.stdin):
    if frame["type"] == "shutdown":
        break
    if frame["type"] == "replay_request":
        text = answer(frame["trace_input"]["user_message"])
        send(type="replay_response", request_id=frame["request_id"], output={"text": text})
""",
}


def model(asked):
    is_told = "Refunds" in asked.system and "Within 0" not in asked.system
    return "BAD answer" if "refund" in asked.user and not is_told else "Good answer"


@pytest.mark.parametrize(
    ("kind", "harmful", "harmless", "seed"),
    [
        # The prompt is written in hex, so that only the relay can see its words.
        ("exec", (HARMFUL, 30), (HARMLESS, 30), "prompt line 4 (removed)"),
        ("command", (PROMPT, 0), (PROMPT, 60), "agent.py:7"),
    ],
    ids=["prompt", "rule"],
)
def test_an_edit_in_the_code_is_caught_and_its_twin_ships(tmp_path, whatifd, kind, harmful, harmless, seed):
    project = Project(tmp_path, whatifd)
    project.traces(request(number, model="gpt-4o-mini") for number in range(400))

    def write(prompt, days):
        project.write("agent.py", AGENT % (prompt.encode().hex(), days) + MAINS[kind])

    write(PROMPT, 30)
    project.write("scorer.py", SCORER)
    project.set(
        change=None,
        target={"runner": f"{kind}:'{sys.executable}' -S agent.py"},
        scorer={"score_fn": "python:scorer:score"},
        selection={"seed": 1, "baseline_cohort": {"limit": 20}},
    )
    project.commit()
    project.git("checkout", "-b", "edit")
    with Provider(model) as provider:
        write(*harmful)
        run = project.fork(env=provider.env)
        assert not any(is_refund(int(row["trace_id"][1:])) for row in run.report["traces"])
        assert run.code == 1, run.output
        assert {probe["seed"]: probe["state"] for probe in run.report["probes"]}[seed] == "harmed"
        write(*harmless)
        run = project.fork(env=provider.env)
        assert run.code == 0, run.output


@pytest.mark.parametrize("unsent", ["", "\n\n---\nParcels go by air."], ids=["all sent", "part unsent"])
def test_an_edit_to_a_prompt_file_is_probed_once(tmp_path, whatifd, unsent):
    project = Project(tmp_path, whatifd)
    project.traces(request(number, model="gpt-4o-mini") for number in range(400))
    reads = 'open("policy.md").read().partition("---")[0]'
    project.write(
        "agent.py", (AGENT % ("", 30)).replace('bytes.fromhex("").decode()', reads) + MAINS["command"]
    )
    project.write("policy.md", PROMPT + unsent)
    project.write("scorer.py", SCORER)
    project.set(
        change=None,
        target={"runner": f"command:'{sys.executable}' -S agent.py"},
        scorer={"score_fn": "python:scorer:score"},
        selection={"seed": 1, "baseline_cohort": {"limit": 20}},
    )
    project.commit()
    project.write("policy.md", HARMFUL + unsent.replace("air", "sea"))
    with Provider(model) as provider:
        run = project.fork(env=provider.env)
    seeds = [probe["seed"] for probe in run.report["probes"] if probe["kind"] == "edit"]
    assert run.code == 1 and "prompt line 4 (removed)" in seeds
    assert any(seed.startswith("policy.md") for seed in seeds) == bool(unsent)
