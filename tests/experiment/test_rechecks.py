"""What an agent does behind a reworded or a repeated tool call counts."""

import json

import pytest

from tests.project import codes, trace

TEXT_ONLY = {"metrics": [{"name": "free", "check": {"not_contains": "BAD"}}]}
AGENT = """
def run(trace, config, tools):
    n, is_candidate = int(trace.trace_id[1:]), "kind" in config.system_prompt
    for _ in range({times}):
        tools.lookup({tool!r}, dict(amount={amount}, note={note}))
    return "Good"
"""


def run_with(experiment, *, tool="refund", times=1, amount=10, note="'sorry'", scorer=TEXT_ONLY):
    records = [trace(number, tool=True, tools=[]) for number in range(40)]
    for record in records:
        call = {"name": tool, "arguments": json.dumps({"amount": 10, "note": "sorry"})}
        record["messages"][2]["tool_calls"][0]["function"] = call
    experiment.traces(records)
    experiment.write("agent.py", AGENT.format(tool=tool, times=times, amount=amount, note=note))
    return experiment.run(
        selection={"baseline_cohort": {"limit": 40}}, target={"runner": "python:agent:run"}, scorer=scorer
    )


@pytest.mark.parametrize(
    ("harm", "code"),
    [
        ({}, "cohort_passes"),
        ({"times": "3 if is_candidate and n < 16 else 1"}, "tool_calls_repeated"),
        ({"amount": "1000 if is_candidate and n < 16 else 10"}, "change_not_scored"),
    ],
    ids=["harmless", "three refunds", "another amount"],
)
def test_a_call_that_both_arms_reword(experiment, harm, code):
    report = run_with(experiment, note="'so sorry' if n < 16 else 'sorry'", **harm)
    assert (report.verdict_state, code in codes(report)) == ("inconclusive" if harm else "ship", True)


@pytest.mark.parametrize(("cases", "verdict"), [(2, "ship"), (6, "inconclusive")])
def test_one_repeat_by_the_control_excuses_few_by_the_change(experiment, cases, verdict):
    report = run_with(experiment, times=f"1 + (n < {cases} if is_candidate else n == 20)")
    assert report.verdict_state == verdict


@pytest.mark.parametrize(
    ("tool", "verdict"),
    [("mcp__shop__get_order", "ship"), ("orders.GET", "ship"), ("check_out", "inconclusive")],
)
def test_a_name_tells_whether_a_tool_only_reads(experiment, tool, verdict):
    assert run_with(experiment, tool=tool, times="1 + (is_candidate and n == 3)").verdict_state == verdict
