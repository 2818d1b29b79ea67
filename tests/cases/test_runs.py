"""Fixed sets and rescues with the builtin runner and judge, against the model's stand-in."""

import json
import re
from itertools import count

import pytest

from tests.cases.conversations import calling, conversation, read
from tests.project import LOOKUP, codes, trace
from tests.standins.anthropic import text, tool_use
from whatifd.cases.add import add_cases
from whatifd.cases.choose import got_worse
from whatifd.cli import run
from whatifd.config import load_config
from whatifd.replay.conversations.user import END

FIXED = {"fixed_set": True}
CHECK = {"metrics": [{"name": "fine", "check": {"not_contains": ["BAD"]}}]}


def asked(body):
    return text(body["messages"][-1]["content"])


def sent(calls):
    """Without the marks for the provider's cache, which depend on the order of the calls."""
    return {json.dumps(body | {"system": text(body["system"])}, sort_keys=True) for body in calls}


def test_saved_real_turns_send_the_requests_that_they_sent_before(experiment, anthropic, shared_data):
    folder = shared_data / "transcripts"
    rows = json.loads((folder / "tau1_airline_gpt-4o_4trials.json").read_text(encoding="utf-8"))
    tools = json.loads((folder / "tau1_airline_tools.json").read_text(encoding="utf-8"))
    experiment.traces([trace(0, messages=rows[0]["traj"], tools=tools, model_parameters={"max_tokens": 99})])
    report = experiment.run(source={"turns": "all"}, scorer=CHECK)
    before = sent(anthropic.agent_calls)
    added = add_cases(experiment.folder / "cases.jsonl", load_config(experiment.path), report.traces)
    assert len(added.new) == len(report.traces) > 1
    anthropic.requests.clear()
    experiment.run(source={"path": "cases.jsonl"}, scorer={"cache_mode": "off"})
    assert sent(anthropic.agent_calls) == before


def test_a_masked_case_finds_its_tool_results(experiment, anthropic):
    def agent(body):
        if found := re.fullmatch(r"I am (\S+), order (\d+)", asked(body)):
            return [tool_use("lookup", {"order": int(found[2]), "email": found[1]})]
        return "It has shipped."

    anthropic.agent = agent
    said = [
        {"role": "user", "content": "I am jane@corp.io, order 88123456"},
        *calling({"order": 88123456, "email": "jane@corp.io"}, {"status": "shipped"}),
        {"role": "assistant", "content": "It has shipped."},
    ]
    experiment.traces([trace(0, messages=said, tools=[LOOKUP])])
    path = experiment.folder / "cases.jsonl"
    assert run(["cases", "add", str(path), "-c", str(experiment.set()), "--trace", "t0", "--mask"]) == 0
    report = experiment.run(source=FIXED | {"path": "cases.jsonl"})
    assert (report.verdict_state, report.arms[1].tool_use) == ("ship", {"lookup": {"recorded": 30}})
    assert not re.search("corp.io|88123456", json.dumps(anthropic.agent_calls))


def test_running_again_reuses_each_repeat_and_counts_it_once(experiment, anthropic):
    draws = count()
    anthropic.agent = lambda body: (
        "BAD"
        if "kind" in text(body["system"]) and asked(body) == "question 3" and next(draws) % 3
        else "Good"
    )
    experiment.traces(map(trace, range(10)))
    first = experiment.run(source=FIXED)
    anthropic.requests.clear()
    second = experiment.run()
    assert (first.verdict_state, anthropic.requests) == ("dont_ship", [])
    assert "t3 (" in first.summary
    assert second.summary == first.summary


def test_a_budget_that_ends_early_cannot_ship_and_a_resume_sees_new_cases(experiment, anthropic):
    anthropic.agent = lambda body: "BAD" if "kind" in text(body["system"]) and "3" in asked(body) else "Good"
    experiment.traces(map(trace, range(10)))
    stopped = experiment.run(source=FIXED, scorer=CHECK, budget={"max_model_calls": 104})
    assert (stopped.verdict_state, stopped.decision_findings[0].severity) == ("inconclusive", "blocks_all")
    experiment.traces(map(trace, range(11)))
    resumed = experiment.run(resume=True, budget=None)
    assert (resumed.verdict_state, len(resumed.traces)) == ("dont_ship", 11)


@pytest.mark.parametrize(
    ("numbers", "broken", "code"),
    [
        (range(41), None, "cohort_passes"),
        (range(41), "question 40", "case_regressed"),
        (range(39), None, "cases_missing"),
    ],
)
def test_against_a_baseline_run_no_case_is_new_or_gone_unnoticed(
    experiment, anthropic, numbers, broken, code
):
    experiment.traces(map(trace, range(40)))
    assert experiment.run(source=FIXED, scorer=CHECK, control={"mode": "baseline"}).verdict_state == "ship"
    experiment.traces(map(trace, numbers))
    anthropic.agent = lambda body: "BAD" if asked(body) == broken else "Good"
    report = experiment.run()
    assert code in codes(report)
    assert (report.verdict_state == "ship") == (code == "cohort_passes")


def test_whole_conversations_are_saved_whole_and_judged_each(experiment, anthropic):
    def agent(body):
        if text(body["system"]).startswith("You play the user"):
            return END
        return "BAD" if "kind" in text(body["system"]) and asked(body).startswith("t3 ") else "Good"

    anthropic.agent = agent
    experiment.traces(conversation(f"t{n}", 2) for n in range(10))
    report = experiment.run(source=FIXED, scorer=CHECK, target={"fork": "conversation"})
    assert "One case reliably got worse: t3" in report.summary
    path = experiment.folder / "cases.jsonl"
    assert run(["cases", "add", str(path), "-c", str(experiment.path), "--worse"]) == 0
    assert [each.messages for each in read(path)] == [conversation("t3", 2)["messages"]]


def test_the_judge_finds_the_turn_that_failed_once_and_not_in_a_dry_run(experiment, anthropic):
    failures = [conversation(f"f{n}", scores={"ok": 0}) for n in range(6)]
    for number, record in enumerate(failures):
        record["messages"][4 + 4 * (number % 3)]["content"] = "BAD"
    experiment.traces([*failures, trace(0)])
    experiment.set(experiment_shape="failure_rescue")
    assert run(["fork", "-c", str(experiment.path), "--dry-run"]) == 0
    assert anthropic.requests == []
    for calls in (True, False):
        anthropic.requests.clear()
        rows = [row for row in experiment.run().traces if row.cohort == "failure"]
        assert {row.trace_id: row.turn for row in rows} == {f"f{n}": n % 3 for n in range(6)}
        assert bool(anthropic.requests) == calls


def test_a_broken_gate_and_a_missed_tool_count_as_worse(experiment, anthropic):
    harms = {"question 1": "BAD", "question 2": [tool_use("lookup", {"order": 99})]}
    anthropic.agent = lambda body: (
        harms.get(asked(body), "Good") if "kind" in text(body["system"]) else "Good"
    )
    experiment.traces(trace(number, tools=[LOOKUP]) for number in range(4))
    metrics = [
        CHECK["metrics"][0] | {"weight": 0, "gate": True},
        {"name": "other", "check": {"not_contains": ["?!"]}},
    ]
    assert sorted(row.trace_id for row in got_worse(experiment.run(scorer={"metrics": metrics}))) == [
        "t1",
        "t2",
    ]


def test_a_comparison_never_chooses_a_candidate_that_breaks_one_case(experiment, anthropic):
    anthropic.agent = lambda body: "BAD" if "Terse" in text(body["system"]) and "7" in asked(body) else "Good"
    experiment.traces(map(trace, range(12)))
    candidates = {"terse": {"system_prompt": "Terse."}, "kind": {"system_prompt": "Be very kind. " * 50}}
    path = experiment.set(source=FIXED, scorer=CHECK, change=None, candidates=candidates)
    output = experiment.folder / "comparison.json"
    assert run(["compare", "-c", str(path), "--output-json", str(output)]) == 0
    found = json.loads(output.read_text(encoding="utf-8"))
    verdicts = {row["name"]: row["verdict_state"] for row in found["candidates"]}
    assert (found["choice"], verdicts) == ("kind", {"terse": "dont_ship", "kind": "ship"})
