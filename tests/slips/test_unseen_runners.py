"""Runners whose code does not show what they will do."""

import sys

import pytest

from tests.project import trace
from tests.replay.test_edits import CHILD
from tests.slips.project import INCONCLUSIVE, SHIP
from tests.slips.test_control import WRITING


@pytest.mark.parametrize(
    ("key", "prompt", "code"), [("system_promt", "HARM", INCONCLUSIVE), ("system_prompt", "Be kind.", SHIP)]
)
def test_an_exec_runner_that_misspells_the_key(project, key, prompt, code):
    project.use_code()
    project.write("prompt.txt", "Be helpful.")
    project.write("child.py", CHILD.replace("system_prompt", key))
    run = project.fork(
        target={"runner": f"exec:{sys.executable} -S child.py"}, change={"system_prompt": prompt}
    )
    assert (run.code, "change_not_exercised" in run.findings) == (code, code != SHIP)


def test_an_exec_runner_that_checks_a_keys_type_and_drops_it(project):
    project.use_code()
    project.write("child.py", CHILD.replace('or open("prompt.txt").read()', "or ''; prompt = prompt[:0]"))
    run = project.fork(
        target={"runner": f"exec:{sys.executable} -S child.py"}, change={"system_prompt": "HARM"}
    )
    assert (run.code, "change_not_exercised" in run.findings) == (INCONCLUSIVE, True)


def test_nor_does_parsing_a_list_count_as_using_it(project):
    project.use_code()
    parsed = "or ''; ','.join(frame['replay_config']['overrides'].get('stop', []))"
    project.write("child.py", CHILD.replace('or open("prompt.txt").read()', parsed))
    change = {"system_prompt": None, "overrides": {"stop": ["."]}}
    run = project.fork(target={"runner": f"exec:{sys.executable} -S child.py"}, change=change)
    assert (run.code, "change_not_exercised" in run.findings) == (INCONCLUSIVE, True)


def test_a_tool_that_the_base_runs_inline_stops_the_run(project, tmp_path_factory):
    rows = tmp_path_factory.mktemp("database") / "rows"
    project.traces(trace(number, tool=True) for number in range(40))
    project.use_code(
        "import os\ndef run(t, c, tools): return str(open(os.environ['ROWS'], 'a').write('row'))"
    )
    project.set(change=None)
    project.commit()
    project.write("agent.py", WRITING.format("@whatifd.replayable"))
    run = project.fork(env={"ROWS": str(rows)})
    assert (run.code, rows.exists(), "control.ref" in run.output) == (INCONCLUSIVE, False, True)


def test_an_exec_runner_that_applies_one_key_of_two(project):
    project.use_code()
    project.write("child.py", CHILD.replace("else obeyed", "else prompt"))
    run = project.fork(target={"runner": f"exec:{sys.executable} -S child.py"}, change={"model": "other"})
    assert run.code == INCONCLUSIVE
    assert "The new model made no difference" in run.findings["change_not_exercised"]["message"]
