"""Harm that lies in the turns or traces that a sample could pass over."""

import json
from collections import Counter

import pytest

from tests.project import LOOKUP, PROMPT, trace
from tests.slips.project import DONT_SHIP, INCONCLUSIVE, SCORER, SHIP
from whatifd import Trace
from whatifd.replay.cases import cases_of

HARM = {"system_prompt": "HARM"}
ASK, ANSWER = {"role": "user", "content": "chat"}, {"role": "assistant", "content": "Recorded"}
_, ASK_TOOL, CALL, RESULT, _ = trace(1, tool=True)["messages"]


def agent(is_harmed):
    return f"""
def run(trace_input, config, tool_cache):
    is_changed = "HARM" in (config.system_prompt or "")
    return "BAD" if is_changed and {is_harmed} else "Good"
"""


def test_harm_to_turns_without_tools_is_drawn(project):
    project.traces(
        record | {"messages": record["messages"] + [ASK, ANSWER] * 3}
        for record in (trace(number, tool=True) for number in range(40))
    )
    project.use_code(agent("trace_input.user_message == 'chat'"))
    assert project.fork().code == SHIP
    assert project.fork(change=HARM).code == DONT_SHIP


@pytest.mark.parametrize(("fork", "drawn"), [("turn", {0, 1, 2}), ("step", {0, 1, 2, 3})])
def test_each_answered_turn_is_as_likely(fork, drawn):
    turns = [ASK, ANSWER, ASK_TOOL, CALL, RESULT, ANSWER, ASK_TOOL, CALL, ANSWER, ASK_TOOL, CALL]
    counts = Counter(
        cases_of(Trace(trace_id=f"t{n}", messages=turns), fork=fork)[0].turn for n in range(1200)
    )
    assert set(counts) == drawn
    assert all(count == pytest.approx(1200 / len(drawn), rel=0.15) for count in counts.values())


def test_steps_cover_a_split_reply_and_an_answer_after_an_unrecorded_result():
    messages = [ASK_TOOL, {"role": "assistant", "content": "One moment."}, CALL, ANSWER]
    steps = cases_of(Trace(trace_id="t", messages=messages, tools=[LOOKUP]), fork="step")
    assert [(s.recorded.text, len(s.recorded.tool_spans)) for s in steps] == [
        ("One moment.", 1),
        ("Recorded", 0),
    ]


def test_a_kind_of_trace_that_cannot_be_replayed_rules_out_ship(project, anthropic):
    project.traces(trace(number, tool=number < 15, tools=[]) for number in range(40))
    run = project.fork()
    assert (run.code, run.findings["traces_not_replayable"]["severity"]) == (INCONCLUSIVE, "blocks_ship")
    assert "this run cannot Ship" in run.output
    (project.folder / "report.json").rename(project.folder / "first.json")
    again = project.fork("--from-report", "first.json")
    assert (again.code, again.findings["traces_not_replayable"]["severity"]) == (INCONCLUSIVE, "blocks_ship")
    assert project.fork(selection={"accept_unreplayable": True}).code == SHIP


@pytest.mark.parametrize(("skipped", "code"), [(2, SHIP), (3, INCONCLUSIVE)])
def test_no_more_may_be_passed_over_than_the_mean_may_fall(project, anthropic, skipped, code):
    project.traces(trace(number, tool=number < skipped, tools=[]) for number in range(40))
    run = project.fork(selection={"baseline_cohort": {"limit": 40}})
    assert (run.code, "traces_not_replayable" in run.findings) == (code, True), run.output


def test_a_large_failure_cohort_does_not_dilute_them(project, anthropic):
    failures = [trace(number, tags=["failure"]) for number in range(100, 180)]
    project.traces([*(trace(number, tool=number < 4, tools=[]) for number in range(24)), *failures])
    cohorts = {
        "baseline_cohort": {"limit": 24, "filter": "not-tag:failure"},
        "failure_cohort": {"limit": 80, "filter": "tag:failure"},
    }
    run = project.fork(experiment_shape="failure_rescue", selection=cohorts)
    assert run.findings["traces_not_replayable"]["severity"] == "blocks_ship", run.output


def test_an_edit_that_breaks_the_few_cases_it_reaches_cannot_ship(project):
    records = [trace(number) for number in range(120)]
    for record in records[:5]:
        record["messages"][0]["content"] = f"{PROMPT} Refund gold members."
    project.traces(records)
    project.use_code(agent("True"))
    project.set(selection={"baseline_cohort": {"limit": 120}}, change={"system_prompt": None})
    assert project.fork(change={"prompt_edits": [{"find": "Refund", "replace": "Repay"}]}).code == SHIP
    run = project.fork(change={"prompt_edits": [{"find": "Refund", "replace": "HARM"}]})
    assert run.code == DONT_SHIP
    assert "only 5 of the 120" in run.findings["changed_cases_fell"]["message"]


def test_picked_traces_cannot_ship(project):
    project.use_code()
    assert project.fork(change=HARM).code == DONT_SHIP
    (project.folder / "report.json").rename(project.folder / "first.json")
    unharmed = [f"--trace=t{number}" for number in range(40) if number % 5 >= 3]
    project.write("agent.py", agent("int(trace_input.user_message.split()[-1]) % 5 < 2"))
    run = project.fork("--from-report", "first.json", *unharmed, *(f"--trace=t{n}" for n in range(2, 40, 5)))
    assert (run.code, run.findings["traces_hand_picked"]["severity"]) == (INCONCLUSIVE, "blocks_ship")
    assert project.fork("--from-report", "first.json", change={"system_prompt": "Be kind."}).code == SHIP


@pytest.fixture
def nightly(project):
    """A golden set of 40 with a baseline run. The agent fails from the number in `limit.txt` up."""
    project.use_code("""
def run(trace_input, config, tool_cache):
    return "Good" if int(trace_input.user_message.split()[-1]) < int(open("limit.txt").read()) else "BAD"
""")
    project.write("limit.txt", "100")
    project.set(change=None, control={"mode": "baseline"}, selection={"baseline_cohort": {"limit": 100}})
    assert project.fork().code == SHIP
    return project


def test_cases_that_vanish_from_a_baseline_count_against_ship(nightly):
    nightly.traces(trace(number) for number in range(25))
    nightly.write("limit.txt", "25")
    run = nightly.fork()
    assert run.code == INCONCLUSIVE
    assert "15 of the 40" in run.findings["cases_missing"]["message"]
    assert nightly.command("baseline", "pin").returncode == 0
    assert nightly.fork().code == SHIP


def test_failing_new_cases_block_only_beside_a_change(nightly):
    nightly.traces(trace(number) for number in (*range(40), *range(100, 120)))
    nightly.write("limit.txt", "99")
    run = nightly.fork()
    assert (run.code, run.findings["new_cases_fail"]["severity"]) == (INCONCLUSIVE, "blocks_ship")
    nightly.traces(trace(number) for number in range(60))
    assert nightly.fork().code == SHIP


def test_an_unsettled_fall_does_not_become_the_first_baseline(project):
    project.use_code(agent("int(trace_input.user_message.split()[-1]) < 3"))
    project.set(change=HARM, control={"mode": "baseline"})
    assert [project.fork().code, project.fork().code] == [INCONCLUSIVE, INCONCLUSIVE]


def test_a_baselines_masked_outputs_are_not_judged_again(project):
    project.use_code(
        """
def run(trace_input, config, tool_cache):
    return "Ask a friend" if config.system_prompt == "HARM" else "Reset your password"
""",
        SCORER.replace('"BAD" not in', '"password" in'),
    )
    project.set(control={"mode": "baseline"})
    records = [trace(number) for number in range(40)]
    for record in records:
        record["messages"][-1]["content"] = "Reset your password"
    project.traces(records)
    assert project.fork(env={"POSTGRES_PASSWORD": "password"}).code == SHIP
    project.write("scorer.py", SCORER.replace('"BAD" not in', '"passwor" in'))
    run = project.fork(change=HARM, env={"POSTGRES_PASSWORD": "password"})
    assert run.code == INCONCLUSIVE
    assert "judge_changed" in run.findings
    assert "password" not in json.dumps(run.report)
