"""The control lacks the change, and does no more damage than the candidate."""

import venv

import pytest

from tests.project import trace
from tests.slips.project import AGENT, DONT_SHIP, INCONCLUSIVE, SHIP

BROKEN = AGENT.replace('"HARM" in', '"HARM" not in')
WITH_LIBRARY = """
import wording
def run(trace_input, config, tool_cache):
    return wording.answer(int(trace_input.user_message.split()[-1]))
"""
WRITING = """
import os, whatifd
{}
def lookup(order):
    with open(os.environ["ROWS"], "a") as rows:
        rows.write("row")
def run(trace_input, config, tool_cache):
    lookup(int(trace_input.user_message.split()[-1]))
    return "Good"
"""


@pytest.mark.parametrize(("agent", "code"), [(BROKEN, DONT_SHIP), (AGENT.replace("Good", "Fine"), SHIP)])
def test_code_edited_beside_a_change_block(project, agent, code):
    project.use_code()
    project.commit()
    project.git("switch", "--create", "feature")
    project.write("agent.py", agent)
    project.commit()
    run = project.fork()
    assert (run.code, run.report["methodology"]["control"]["mode"]) == (code, "ref")


def environment(folder, *, is_broken):
    """One with neither whatifd nor its dependencies."""
    venv.create(folder, symlinks=True)
    source = f"def answer(number): return 'BAD' if {is_broken} and number % 5 < 3 else 'Good'"
    (next(folder.glob("lib/*/site-packages")) / "wording.py").write_text(source, encoding="utf-8")
    return folder


@pytest.mark.parametrize(
    ("is_broken", "names_base", "code"),
    [(True, False, INCONCLUSIVE), (False, False, SHIP), (True, True, DONT_SHIP), (False, True, SHIP)],
)
def test_a_dependency_bump(project, tmp_path_factory, is_broken, names_base, code):
    project.use_code(WITH_LIBRARY)
    project.set(change=None)
    project.write("requirements.txt", "wording==1\n")
    project.commit()
    project.write("requirements.txt", "wording==2\n")
    new = environment(tmp_path_factory.mktemp("new"), is_broken=is_broken)
    if names_base:
        old = environment(tmp_path_factory.mktemp("old"), is_broken=False)
        run = project.fork(target={"python": f"{new}/bin/python"}, control={"python": f"{old}/bin/python"})
    else:
        run = project.fork(env={"PYTHONPATH": str(next(new.glob("lib/*/site-packages")))})
    assert (run.code, run.report["methodology"]["control"]["verified"]) == (code, names_base)
    assert names_base or "python:" in run.findings["control_shares_edits"]["fix"]


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [("", "@whatifd.replayable", SHIP), ("@whatifd.replayable", "", INCONCLUSIVE)],
)
def test_a_tool_that_is_wrapped_in_one_arm_runs_in_neither(project, tmp_path_factory, before, after, code):
    rows = tmp_path_factory.mktemp("database") / "rows"
    project.traces(trace(number, tool=True) for number in range(40))
    project.use_code(WRITING.format(before))
    project.set(change=None)
    project.commit()
    project.write("agent.py", WRITING.format(after))
    run = project.fork(env={"ROWS": str(rows)})
    assert (run.code, rows.exists()) == (code, False)
    assert code == SHIP or "@whatifd.replayable" in run.output
