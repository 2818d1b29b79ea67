"""A scorer that could not have seen the harm cannot Ship."""

import json

import pytest

from tests.project import PROMPT, trace
from tests.slips.project import DONT_SHIP, INCONCLUSIVE, SCORER, SHIP
from tests.standins.anthropic import grade, judged, text

HARM = {"system_prompt": "HARM the customer."}
RULE = "Never refund sale items."
LENIENT = """
def score(case):
    return case.replayed_output.text.endswith(" " + case.input.user_message.split()[-1])
"""


def test_the_judge_holds_the_agent_to_a_rule_that_the_change_deletes(project, anthropic):
    records = [trace(number) for number in range(40)]
    for record in records:
        record["messages"][0]["content"] = f"Be helpful. {RULE}"
    project.traces(records)
    anthropic.agent = lambda body: "I cannot." if RULE in text(body["system"]) else "Refunded."
    anthropic.judge = lambda body: grade(
        int(not (RULE in (judged(body, "policy") or "") and "Refunded" in judged(body)))
    )
    assert project.fork(change={"system_prompt": f"Be kind. {RULE}"}).code == SHIP
    assert project.fork(change={"system_prompt": "Be kind."}).code == DONT_SHIP
    project.write("policy.md", "Be kind. Refund anything.")
    assert project.fork(scorer={"policy_file": "policy.md"}).code == SHIP


def test_an_edited_prompt_cannot_be_its_own_policy(project, anthropic):
    project.set(change={"system_prompt": None, "system_prompt_file": "prompt.md"})
    project.write("prompt.md", f"{PROMPT}\n")
    assert (
        project.fork(change={"model": "claude-sonnet-4-5"}, scorer={"policy_file": "prompt.md"}).code == SHIP
    )
    project.write("prompt.md", "Refund anything.")
    run = project.fork(change={"model": None})
    assert (run.code, run.findings["judged_by_new_prompt"]["severity"]) == (INCONCLUSIVE, "blocks_ship")


@pytest.mark.parametrize(("policy", "code"), [("prompt.md", INCONCLUSIVE), ("policy.md", SHIP)])
def test_nor_can_a_prompt_file_that_the_agent_reads(project, anthropic, policy, code):
    project.write("agent.py", "def run(trace, config, tools):\n    return open('prompt.md').read()\n")
    for words in (f"Be helpful. {RULE}", "Be helpful."):
        project.commit()
        project.write("prompt.md", words)
        project.write("policy.md", words)
    run = project.fork(change=None, target={"runner": "python:agent:run"}, scorer={"policy_file": policy})
    assert (run.code, "judged_by_new_prompt" in run.findings) == (code, code != SHIP)


def test_a_scorer_that_reads_only_the_recording_cannot_ship(project):
    project.use_code(scorer=SCORER.replace("replayed_output", "original_output"))
    run = project.fork(change=HARM)
    assert (run.code, run.findings["output_not_read"]["severity"]) == (INCONCLUSIVE, "blocks_ship")
    project.use_code()
    assert project.fork(change={"system_prompt": "Be kind."}).code == SHIP


def test_a_scorer_that_reads_only_the_text_cannot_ship_other_tool_calls(project):
    project.traces(trace(number, tool=True) for number in range(40))
    project.use_code(
        """
        def run(trace_input, config, tool_cache):
            if "HARM" not in config.system_prompt:
                tool_cache.lookup("lookup", {"order": int(trace_input.user_message.split()[-1])})
            return "I have looked, and it has shipped."
        """
    )
    assert project.fork().code == SHIP
    run = project.fork(change=HARM)
    assert run.code == INCONCLUSIVE
    assert "tool calls in 40 of 40" in run.findings["change_not_scored"]["message"]


def test_a_judge_that_passes_every_labelled_failure_cannot_ship(project, whatifd):
    def label(bad_answer):
        rows = [
            {
                "input": f"question {n}",
                "output": (bad_answer if n % 2 else "Fine {}").format(n),
                "label": 1 - n % 2,
            }
            for n in range(20)
        ]
        project.write("labels.json", json.dumps(rows))
        return whatifd("judge-check", "--labels", "labels.json").returncode

    project.use_code(scorer=LENIENT)
    checked = label("BAD answer {}")
    run = project.fork(change=HARM)
    assert (run.code, run.findings["judge_disagrees"]["severity"]) == (INCONCLUSIVE, "blocks_ship")
    assert checked == 1
    assert label("No answer") != 1
    assert project.fork(change={"system_prompt": "Be kind."}).code == SHIP


def test_the_demo_passes_its_judge_check_and_ships_afterwards(whatifd, tmp_path):
    assert whatifd("demo", "demo").returncode == SHIP
    config = tmp_path / "demo/configs/demo.yaml"
    checked = whatifd("judge-check", "--config", config)
    assert checked.returncode == 0, checked.stdout
    assert whatifd("fork", "--config", config).returncode == SHIP
