"""`--if-changed` skips a change that lies outside the watched code."""

import pytest

from tests.slips.project import INCONCLUSIVE, SHIP


@pytest.mark.parametrize("edit", ["packages", "runner", "limit"])
def test_only_a_run_with_nothing_to_test_is_skipped(project, edit):
    project.use_code("def run(*_): return 'Good'\ndef cheap(*_): return 'BAD'")
    project.write("requirements.txt", "left-pad==1\n")
    project.set(change=None, target={"watch": "agent.py"})
    project.commit()
    if edit == "packages":
        project.write("requirements.txt", "left-pad==2\n")
    sections = {
        "runner": {"target": {"runner": "python:agent:cheap"}},
        "limit": {"budget": {"max_model_calls": 9}},
    }
    run = project.fork("--if-changed", **sections.get(edit, {}))
    assert ("Skipped" in run.output) == (edit == "limit")
    assert run.code == {"runner": INCONCLUSIVE}.get(edit, SHIP)
