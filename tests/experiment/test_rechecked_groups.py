"""What a run replays again, and what it reuses, where its arms differ in few ways."""

from tests.project import Experiment, codes, trace
from tests.replay.harness import commit

UNLUCKY_ONCE = """
import pathlib
def run(trace, config, tools):
    if trace.user_message.endswith(" 7") and "kind" in config.system_prompt:
        if not (mark := pathlib.Path("failed.log")).exists():
            mark.touch()
            return "BAD"
    return "Good"
"""
WITH_TOOL = """
import whatifd
{}
def lookup(order):
    return {{"status": "BAD"}}
def run(trace, config, tools):
    config.system_prompt
    return lookup(int(trace.user_message.split()[-1]))["status"]
"""


def experiment(folder, monkeypatch, records):
    monkeypatch.chdir(folder)
    shop = Experiment(folder)
    shop.traces(records)
    shop.set(
        target={"runner": "python:agent:run", "concurrency": 1},
        selection={"baseline_cohort": {"limit": 80}},
        scorer={"metrics": [{"name": "fine", "check": {"not_contains": "BAD"}}]},
    )
    return shop


def test_one_unlucky_replay_in_a_small_group_still_ships(tmp_path, monkeypatch):
    shop = experiment(tmp_path, monkeypatch, map(trace, range(80)))
    shop.write("agent.py", UNLUCKY_ONCE)
    report = shop.run()
    assert (tmp_path / "failed.log").exists()
    assert (report.verdict_state, "change_partly_applied" in codes(report)) == ("ship", True)


def test_a_control_that_ran_a_tool_is_not_reused_once_that_is_wrapped(tmp_path, monkeypatch):
    shop = experiment(tmp_path, monkeypatch, (trace(number, tool=True) for number in range(20)))
    shop.set(target={"watch": ["agent.py"]}, control={"mode": "ref"})
    commit(tmp_path, {"agent.py": WITH_TOOL.format("")})
    assert "tool_not_from_recording" in codes(shop.run())
    shop.write("agent.py", WITH_TOOL.format("@whatifd.replayable"))
    assert {row.control for row in shop.run().traces} == {1}
