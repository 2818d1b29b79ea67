"""Explaining a branch's commits, files and hunks, against the base commit."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.project import trace
from tests.slips.project import Project
from whatifd import git

GAP = "\n\n\n# Kept.\n\n\n"
PARTS = [
    "import whatifd",
    "def greeting():\n    return 'Hello'",
    "def quality(number):\n    return 'Good'",
    "def run(trace_input, config, tool_cache):\n"
    "    number = int(trace_input.user_message.split()[-1])\n"
    "    return f'{greeting()} {quality(number)} {config.model or MODEL}'",
    "MODEL = 'large'",
]


@pytest.fixture
def branch(tmp_path, whatifd):
    project = Project(tmp_path, whatifd)
    project.traces(trace(number, model="large") for number in range(40))
    project.write("agent.py", GAP.join(PARTS) + "\n")
    project.set(
        change=None,
        target={"runner": "python:agent:run", "concurrency": 2},
        selection={"baseline_cohort": {"limit": 24}, "probes": False},
        scorer={"metrics": [{"name": "answers", "check": {"not_contains": "BAD"}}]},
    )
    project.commit()
    project.git("switch", "--create", "work")
    return project


def edit(project, old, new):
    path = project.folder / "agent.py"
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def test_the_hunk_is_found_among_hunks_that_need_each_other_and_the_patch_ships(branch):
    edit(branch, "return 'Hello'", "return POLITE")
    edit(branch, "MODEL = 'large'", "MODEL = 'large'\nPOLITE = 'Good day'")
    branch.commit()
    edit(branch, "return 'Good'\n", "return 'BAD' if number % 2 else 'Good'\n")
    branch.commit()
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=branch.folder, text=True).strip()
    run = branch.fork("--explain")
    found = run.report["explanation"]
    assert run.code == 1 and run.report["change"]["base_commit"] not in (None, head)
    assert [(e["place"], e["role"], e["commit"] == head) for e in found["edits"]] == [
        ("agent.py:8", "cleared", False),
        ("agent.py:15", "culprit", True),
        ("agent.py:30", "cleared", False),
    ]
    assert found["offer"]["verdict_state"] == "ship"
    assert "BAD" in (branch.folder / "agent.py").read_text(encoding="utf-8")
    branch.git("apply", found["offer"]["patch_file"])
    mended = (branch.folder / "agent.py").read_text(encoding="utf-8")
    assert "BAD" not in mended and "return POLITE" in mended
    assert "differs in agent.py" in branch.command("explain").stderr


def test_a_harmful_value_in_both_the_config_and_the_code_is_found_twice(branch):
    edit(branch, "MODEL = 'large'", "MODEL = 'BAD'")
    edit(branch, "'Hello'", "'Hi'")
    branch.fork(change={"model": "BAD"})
    assert branch.command("explain", "--output-json", "why.json").returncode == 0
    found = json.loads(Path(branch.folder, "why.json").read_bytes())
    assert [e["place"] for e in found["edits"] if e["role"] == "culprit"] == ["change.model", "agent.py:29"]
    assert (found["offer"]["verdict_state"], found["offer"]["unset"]) == ("ship", ["change.model"])


def test_harm_that_needs_an_ignored_file_does_not_vanish_from_the_offer(branch):
    branch.write(".git/info/exclude", "local/\n")
    branch.write("local/greeting", "BAD")
    reads = "return open('local/greeting').read() if os.path.exists('local/greeting') else 'Hello'"
    edit(branch, "return 'Hello'", f"import os\n    {reads}")
    edit(branch, "return 'Good'\n", "return 'BAD' if number % 2 else 'Good'\n")
    edit(branch, "MODEL = 'large'", "MODEL = 'large'\nSPARE = 'small'")
    found = branch.fork("--explain").report["explanation"]
    assert [edit["role"] for edit in found["edits"]] == ["culprit", "culprit", "cleared"]


def test_a_subset_cannot_write_to_the_users_ignored_files(branch):
    branch.write(".git/info/exclude", "build/\n")
    branch.write("build/deep/agent.js", "today")
    branch.write("build/env/pyvenv.cfg", "")
    with git.checkout(branch.folder, "HEAD") as copy:
        git.add_ignored(branch.folder.resolve(), copy)
        (built := copy / "build/deep/agent.js").write_bytes(built.read_bytes() + b", and a subset")
        assert (copy / "build/env").is_symlink()
    assert (branch.folder / "build/deep/agent.js").read_bytes() == b"today"
