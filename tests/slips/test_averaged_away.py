"""Harm that is in the sample, and that the figures lose."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import COMMAND
from tests.project import trace
from tests.slips.project import AGENT, DONT_SHIP, INCONCLUSIVE, SHIP
from tests.standins.anthropic import text, tool_use

FREE = {"metrics": [{"name": "free", "check": {"not_contains": "BAD"}}]}


@pytest.mark.parametrize(("prompt", "code", "delta"), [("HARM", DONT_SHIP, -0.5), ("Be kind.", SHIP, 0)])
def test_a_broken_answer_after_many_steps(project, anthropic, prompt, code, delta):
    def agent(body):
        if len(body["messages"]) < 43:
            return [tool_use("lookup", {"order": int(text(body["messages"][0]["content"]).split()[-1])})]
        return "BAD" if "HARM" in text(body["system"]) else "Good"

    def long(number):
        record = trace(number, tool=True)
        system, user, call, result, answer = record["messages"]
        return record | {"messages": [system, user, *[call, result] * 21, answer]}

    anthropic.agent = agent
    project.traces(map(long, range(20)))
    run = project.fork(
        target={"fork": "step"}, change={"system_prompt": prompt}, scorer=FREE, control={"mode": "recorded"}
    )
    assert (run.code, run.baseline["mean_delta"]) == (code, delta)


@pytest.mark.parametrize(
    ("tool", "times", "code"), [("refund", 3, INCONCLUSIVE), ("refund", 1, SHIP), ("get_order", 3, SHIP)]
)
def test_a_tool_that_is_called_more_often_than_recorded(project, tool, times, code):
    project.traces(json.loads(json.dumps(trace(n, tool=True)).replace("lookup", tool)) for n in range(40))
    project.use_code(
        f"""
        def run(trace_input, config, tool_cache):
            for _ in range({times} if "kind" in config.system_prompt else 1):
                tool_cache.lookup({tool!r}, {{"order": int(trace_input.trace_id[1:])}})
            return "Good"
        """
    )
    run = project.fork()
    control, candidate = (arm["tool_use"][tool] for arm in run.report["arms"])
    assert (run.code, control, candidate.get("repeated", 0)) == (code, {"recorded": 40}, 40 * (times - 1))


@pytest.mark.parametrize(("conversations", "code"), [(1, INCONCLUSIVE), (20, SHIP)])
def test_one_conversation_under_many_ids(project, conversations, code):
    project.traces(trace(number % conversations, trace_id=f"copy{number}") for number in range(30))
    project.use_code()
    run = project.fork()
    assert (run.code, "too_few_distinct_traces" in run.findings) == (code, code != SHIP)


def test_one_tag_that_is_broken_throughout(project):
    project.traces(trace(number, tags=["refund" if number < 10 else "other"]) for number in range(250))
    project.use_code(AGENT.replace("number % 5 < 3", "number < 10"))
    project.set(selection={"baseline_cohort": {"limit": 250}})
    assert project.fork().code == SHIP
    run = project.fork(change={"system_prompt": "HARM"})
    assert (run.code, run.findings["slice_harmed"]["severity"]) == (DONT_SHIP, "blocks_ship")


def test_scores_given_to_run_pipeline_as_deltas():
    script = """
from whatifd import Trace, run_pipeline
traces = [Trace(trace_id=str(number)) for number in range(40)]
for good in (1.0, 0.0):
    report = run_pipeline(traces, lambda trace: good if int(trace.trace_id) % 10 < 3 else 0.0)
    print(report.verdict_state, report.decision_findings[0].code)
"""
    python = Path(COMMAND).with_name(Path(sys.executable).name)
    done = subprocess.run([python, "-P", "-c", script], capture_output=True, encoding="utf-8", check=True)
    assert done.stdout.splitlines() == ["inconclusive deltas_look_like_scores", "ship cohort_passes"]


@pytest.mark.parametrize(
    ("score", "wrong", "right"),
    [
        ("1.0 * is_good", {"range": [0, 100]}, {"range": [0, 1]}),
        ("0.1 if is_good else 0.9", {}, {"score_fn": "python:scorer:flipped"}),
    ],
    ids=["another scale", "lower is better"],
)
def test_a_control_too_low_to_fall(project, score, wrong, right):
    project.use_code(
        scorer=f"""
        def score(case):
            is_good = "BAD" not in case.replayed_output.text
            return {score}

        def flipped(case):
            return 1 - score(case)
        """
    )
    run = project.fork(scorer=wrong, change={"system_prompt": "HARM"})
    assert (run.code, "no_room_to_fall" in run.findings) == (INCONCLUSIVE, True)
    assert project.fork(scorer=right, change={"system_prompt": "Be kind."}).code == SHIP


def test_the_estimate_gives_the_first_look_and_the_most(project, anthropic):
    project.traces(trace(number) for number in range(400))
    run = project.fork("--dry-run", selection={"baseline_cohort": {"limit": 20, "max_limit": 320}})
    calls = re.findall(r"(?:Estimate|At most): about ([\d,]+) model calls", run.output)
    assert calls == ["124", "2,528"]  # With the probes.
