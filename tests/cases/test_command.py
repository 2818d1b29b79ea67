"""From a run to a set of cases, and from the set to a verdict, through the command."""

import json

import pytest

from tests.cases.conversations import conversation, read
from tests.project import codes, finding, trace
from tests.slips.project import Project
from whatifd.cli import run

AGENT = """
def run(trace_input, config, tool_cache):
    prompt, asked = config.system_prompt or "", trace_input.user_message
    with open(CALLS, "a") as calls:
        calls.write(asked + "\\n")
    is_bad = f"BREAK {asked}." in prompt or (asked.endswith("f question 2") and "FIX" not in prompt)
    return "BAD" if is_bad else "Good"
"""


@pytest.fixture
def project(tmp_path_factory, whatifd, monkeypatch):
    made = Project(tmp_path_factory.mktemp("project"), whatifd)
    made.calls = tmp_path_factory.mktemp("log") / "calls"
    made.use_code(AGENT.replace("CALLS", repr(str(made.calls))))
    made.set(selection={"probes": False})
    monkeypatch.chdir(made.folder)
    return made


def add(capsys, *arguments):
    capsys.readouterr()
    code = run(["cases", "add", "cases.jsonl", *arguments])
    return code, "".join(capsys.readouterr())


def failure(name, **fields):
    record = conversation(f"{name} f", 4, trace_id=name, scores={"ok": 0}, **fields)
    record["messages"][12]["content"] = "BAD"
    return record


def test_what_got_worse_is_saved_once_and_then_blocks_by_name(project, capsys):
    project.traces(conversation(f"t{n}") for n in range(4))
    harm = {"system_prompt": "BREAK t2 question 1."}
    project.run(source={"turns": "all"}, change=harm)
    code, said = add(capsys, "--worse")
    assert (code, "Added 1 case to cases.jsonl: t2." in said, "holds trace content" in said) == (
        0,
        True,
        True,
    )
    assert "Already there: t2." in add(capsys, "--trace", "t2", "--turn", "1")[1]
    assert "nothing was added" in add(capsys, "--fixed")[1]
    assert "Added 1 case" in add(capsys, "--filter", 'text:"t0 question 2"', "--mask")[1]
    assert "no turn 7" in add(capsys, "--trace", "t2", "--turn", "7")[1]

    leftover = {"baseline_cohort": {"limit": 1, "filter": "tag:none"}}
    blocked = project.fork(source={"path": "cases.jsonl", "fixed_set": True}, selection=leftover)
    assert blocked.code == 1
    assert "One case reliably got worse: t2 (1.00 to 0.00" in blocked.report["summary"]
    project.calls.unlink()
    assert project.run(change={"system_prompt": "Be kind."}).verdict_state == "ship"
    assert set(project.calls.read_text().splitlines()) == {"t2 question 1", "t0 question 2"}


def test_the_turn_that_failed_is_rescued_and_once_saved_must_go_on_passing(project, capsys):
    attached = conversation("s f", 4, trace_id="s", scores={"ok": 0}, score_turns={"ok": 1})
    project.traces([*(failure(f"f{n}") for n in range(8)), attached, *(trace(n) for n in range(20))])
    report = project.run(experiment_shape="failure_rescue", change={"system_prompt": "FIX"})
    turns = {row.trace_id: row.turn for row in report.traces if row.cohort == "failure"}
    assert (report.verdict_state, turns) == ("ship", {"s": 1, **{f"f{n}": 2 for n in range(8)}})

    assert "Added 8 cases" in add(capsys, "--fixed")[1]
    kept = {"experiment_shape": "regression_check", "source": {"path": "cases.jsonl", "fixed_set": True}}
    assert project.run(**kept).verdict_state == "ship"
    assert "case_fails_in_both_arms" in codes(project.run(change={"system_prompt": "Be kind."}))


def test_a_case_that_cannot_be_replayed_rules_out_ship(project):
    project.traces([*(trace(n) for n in range(12)), {"trace_id": "lost", "unreplayable": "it was cut"}])
    report = project.run(source={"fixed_set": True}, selection={"accept_unreplayable": True})
    assert report.verdict_state == "inconclusive"
    assert "(lost)" in finding(report, "case_not_replayable").message


def test_cases_come_from_the_source_where_there_is_no_run(project, capsys):
    project.traces([failure("f"), failure("g", score_turns={"ok": 2}), trace(0, tags=["vip"])])
    assert add(capsys)[0] == 2
    assert add(capsys, "--filter", "score-below:0.5")[0] == 0
    assert add(capsys, "--trace", "t0")[0] == 0
    assert [t.trace_id for t in read("cases.jsonl")] == ["f", "f-turn-1", "f-turn-2", "f-turn-3", "g", "t0"]
    assert "matches no trace" in add(capsys, "--filter", "tag:nothing")[1]


def test_a_trace_that_changed_since_the_run_is_not_saved(project, capsys):
    project.traces([trace(0)])
    project.run()
    project.traces([trace(1, trace_id="t0")])
    assert "has changed in the source" in add(capsys)[1]
    assert not (project.folder / "cases.jsonl").exists()


def test_traces_prints_what_a_filter_matches(project, capfd):
    project.traces([trace(0, tags=["failure"]), trace(1)])
    for where in ([], ["traces.jsonl"]):
        assert run(["traces", *where, "--filter", "tag:failure", "--jsonl"]) == 0
        assert [json.loads(line)["trace_id"] for line in capfd.readouterr().out.splitlines()] == ["t0"]


@pytest.mark.parametrize("path", [".", "*.jsonl"])
def test_a_source_that_takes_in_the_file_of_cases_can_still_be_read(project, capsys, path):
    project.traces([trace(0)])
    project.set(source={"path": path})
    assert add(capsys, "--trace", "t0")[0] == 0
    assert [each.trace_id for each in read("*.jsonl")] == ["t0-turn-0", "t0"]
