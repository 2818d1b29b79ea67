"""The control fails where production did not, so that harm looks like no change."""

import pytest

from tests.project import trace
from tests.slips.project import DONT_SHIP, INCONCLUSIVE, SHIP

AGENT = """
import os

def run(trace_input, config, tool_cache):
    number, is_new = int(trace_input.trace_id[1:]), "kind" in config.system_prompt
    {body}
    return "Good"
"""


def agent(*lines):
    return AGENT.format(body="\n    ".join(lines))


def test_harm_that_is_already_in_the_control(project):
    project.use_code(agent("if number % 5 < 3: return 'BAD'"))
    run = project.fork()
    assert (run.code, run.baseline["mean_delta"]) == (INCONCLUSIVE, 0)
    assert run.findings["control_below_recordings"]["fix"].endswith("control:\n  accept_gap: true")
    assert project.fork(control={"accept_gap": True}).code == SHIP


def test_harm_committed_on_main_beside_an_untracked_note(project):
    source = "def run(t, config, tools): return 'BAD' if int(t.trace_id[1:]) % 5 < {} else 'Good{}'"
    project.use_code(source.format(3, ""))
    project.set(change=None)
    project.commit()
    project.write("notes.txt", "To do.")
    assert project.fork().code == INCONCLUSIVE
    project.write("agent.py", source.format(0, "!"))
    assert project.fork().code == SHIP


def test_a_control_that_falls_by_chance_is_rechecked_and_ships(project):
    project.use_code(
        agent("if number % 5 < 2 and (number, is_new) not in seen: seen.add((number, is_new)); return 'BAD'")
        + "seen = set()"
    )
    run = project.fork(target={"concurrency": 1})
    assert (run.code, run.baseline["control_mean"]) == (SHIP, 0.6)
    assert any("16 more replays" in text for text in run.report["methodology"]["limitations"])


@pytest.mark.parametrize(("answer", "code"), [("BAD", INCONCLUSIVE), ("Good", SHIP)])
def test_a_base_that_lacks_an_ignored_data_file(project, answer, code):
    source = """
def run(trace_input, config, tool_cache):
    if int(trace_input.trace_id[1:]) % 5 < 2:
        return open("prices.dat").read() and {!r}
    return "Good"
"""
    project.use_code(source.format("Fine"))
    project.set(change=None)
    project.write(".gitignore", "prices.dat\nreport.json\n")
    project.write("prices.dat", "1")
    project.commit()
    project.write("agent.py", source.format(answer))
    run = project.fork()
    assert (run.code, len(run.report["failures"])) == (code, 16), run.output


@pytest.mark.parametrize(
    ("call", "answer", "code"),
    [("delete_account", "Good", INCONCLUSIVE), ("lookup", "BAD", INCONCLUSIVE), ("lookup", "Good", SHIP)],
    ids=["another tool", "harm behind the same miss", "harmless"],
)
def test_both_arms_miss_a_tool(project, call, answer, code):
    project.traces(trace(number, tool=True) for number in range(40))
    project.use_code(
        agent(
            "if number % 5 < 2:",
            f"    tool_cache.lookup({call!r} if is_new else 'lookup', {{'order': f'no. {{number}}'}})",
            f"    return {answer!r} if is_new else 'Good'",
        )
    )
    run = project.fork()
    assert (run.code, len(run.report["failures"])) == (code, 32)


@pytest.mark.parametrize(("crashes", "code"), [(16, INCONCLUSIVE), (1, SHIP)])
def test_both_arms_crash_before_the_harm_would_show(project, crashes, code):
    project.use_code(agent(f"if number < {crashes}: os.environ['UNSET_DATABASE']"))
    run = project.fork()
    assert (run.code, "gaps_could_hide_harm" in run.findings) == (code, code != SHIP)


def test_crashes_are_counted_as_worse(project):
    project.use_code(agent("assert not (is_new and number < 12)"))
    run = project.fork()
    assert (run.code, run.baseline["regressed"]["mean"], run.baseline["regressed_count"]) == (
        DONT_SHIP,
        0.3,
        12,
    )
