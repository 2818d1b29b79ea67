"""After a block, an edit that leaves the harm in place is no fresh chance, and a mend ships."""

import pytest

from tests.project import codes, finding, trace
from whatifd.cli import run

# A variable stands in for chance. Each of the candidate's replays of a listed trace fails, after its LUCK.
AGENT = """
import collections, os
seen = collections.Counter()
def run(trace, config, tools):
    if "kind" not in config.system_prompt:
        return "Good"
    seen[trace.trace_id] += 1
    is_hit = trace.trace_id in os.environ["HIT"].split() and seen[trace.trace_id] > int(os.environ["LUCK"])
    return "BAD" if is_hit else "Good"
"""
EDITS = {
    "code": lambda project: project.write("agent.py", AGENT + "UNUSED = 1\n"),
    "tool setting": lambda project: project.set(target={"tools": {"other": {"on_miss": "simulate"}}}),
    "time limit": lambda project: project.set(timeouts={"replay_seconds": 99}),
    "control setting": lambda project: project.set(control={"system_prompt": "You help."}),
    "prompt": lambda project: project.set(change={"system_prompt": "You are a kind support agent!"}),
}


@pytest.fixture
def project(experiment):
    experiment.write("agent.py", AGENT)
    experiment.traces(trace(n) for n in range(40))
    experiment.set(
        scorer={"metrics": [{"name": "free", "check": {"not_contains": "BAD"}}]},
        target={"runner": "python:agent:run", "concurrency": 1},
        selection={"baseline_cohort": {"limit": 40, "max_limit": 40}, "probes": False},
    )
    return experiment


@pytest.fixture
def fork(project, monkeypatch):
    def fork(hit=(), luck=0, **sections):
        monkeypatch.setenv("HIT", " ".join(f"t{n}" for n in hit))
        monkeypatch.setenv("LUCK", str(luck))
        return project.run(**sections)

    return fork


@pytest.mark.parametrize("edit", EDITS)
def test_a_lucky_run_after_an_edit_does_not_ship(project, fork, edit):
    assert fork(range(8)).verdict_state == "dont_ship"
    EDITS[edit](project)
    assert fork(range(8), luck=1).verdict_state != "ship"


def test_a_mend_ships_and_later_runs_pay_nothing_for_the_harm(project, fork, capsys):
    fork(range(8))
    EDITS["code"](project)
    assert run(["fork", "--dry-run", "-c", str(project.path)]) == 0
    assert "a pass may have to hold on more repeats" in "".join(capsys.readouterr())
    report = fork(range(1))
    assert (report.verdict_state, report.methodology.control.repeats) == ("ship", 2)
    EDITS["prompt"](project)
    assert fork().methodology.control.repeats == 1


def test_a_plain_mend_needs_no_more_repeats(project, fork):
    fork(range(20))
    EDITS["code"](project)
    report = fork()
    assert (report.verdict_state, report.methodology.control.repeats) == ("ship", 1)


def test_each_try_needs_more_luck(project, fork):
    fork(range(8))
    EDITS["code"](project)
    fork(range(8), luck=1)
    EDITS["prompt"](project)
    assert fork(range(8), luck=2).verdict_state != "ship"


@pytest.mark.parametrize("mode", ["replay", "recorded", "baseline"])
def test_an_edit_and_other_traces_do_not_undo_a_block(project, fork, mode):
    project.set(control={"mode": mode})
    project.traces(trace(n, tags=["early" if n < 40 else "late"]) for n in range(80))
    early, late = ({"baseline_cohort": {"filter": f"tag:{tag}"}} for tag in ("early", "late"))
    assert fork(range(8), selection=early).verdict_state == "dont_ship"
    EDITS["code"](project)
    assert "t0, t1" in finding(fork(range(8), selection=late), "earlier_harm_remains").message
    assert "earlier_harm_remains" in codes(fork(range(8)))
    assert fork(range(1)).verdict_state == "ship"


def test_three_lucky_replays_do_not_clear_a_saved_case_that_fell(project, fork):
    project.traces(trace(n) for n in range(10))
    project.set(source={"fixed_set": True}, selection=None)
    assert fork([9], luck=1).verdict_state == "dont_ship"
    EDITS["code"](project)
    assert "t9" in finding(fork([9], luck=6), "case_regressed").message
    assert fork().verdict_state != "ship"  # The same code, whose scores count.
    EDITS["prompt"](project)
    assert fork().verdict_state == "ship"
