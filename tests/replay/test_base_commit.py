"""The control arm must run the base commit's code, however the project is installed."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.replay.harness import commit, outcomes, replay, write
from whatifd import git
from whatifd.errors import RunStoppedError
from whatifd.replay.runners.workers import RunnerAbsentError

PROJECT = {
    ".gitignore": ".venv\nnotes.db\n",
    "pyproject.toml": "",
    "src/shop/__init__.py": "",
    "src/shop/late.py": "CODE = 'old'",
    "src/shop/prompt.txt": "old",
    "data.txt": "old",
    "src/shop/agent.py": """
        from pathlib import Path
        def run(trace, config, tools):
            from shop.late import CODE
            return f"{CODE} {Path(__file__).with_name('prompt.txt').read_text()} {open('data.txt').read()}"
    """,
    "child.py": """
        import json, sys, shop.agent
        print(json.dumps({"v": 1, "type": "hello", "protocol": "whatifd-exec/1"}), flush=True)
        for frame in map(json.loads, sys.stdin):
            if frame["type"] == "replay_request":
                output = {"text": shop.agent.run(None, None, None)}
                print(json.dumps({**frame, "type": "replay_response", "output": output}), flush=True)
    """,
}
EDITS = {"src/shop/late.py": "CODE = 'new'", "src/shop/prompt.txt": "new", "data.txt": "new"}
# What setuptools installs for pip install -e, in outline.
FINDER = """
    import importlib.util, sys
    class Finder:
        def find_spec(name, path=None, target=None):
            return importlib.util.spec_from_file_location(name, {init!r}) if name == "shop" else None
    sys.meta_path.append(Finder)
"""
BOTH_ARMS = """
import pathlib, sys
from tests.replay.harness import outcomes, replay
from whatifd import git
here = pathlib.Path.cwd()
with git.checkout(here, "HEAD") as copy:
    replays = [replay(here, runner=sys.argv[1], checkout=place)[0] for place in (copy, None)]
print(outcomes(replays))
print(replays[1].code_ran, file=sys.stderr)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commit(tmp_path, PROJECT)
    write(tmp_path, EDITS)
    return tmp_path


def both_arms(project, install, runner):
    """Runs in an environment inside the project, which also sees this one's packages."""
    venv.create(project / ".venv", symlinks=True)
    packages = next((project / ".venv").glob("lib/*/site-packages"))
    write(packages, {"outer.pth": f"{ROOT}\n{Path(pytest.__file__).parents[1]}\n"})
    if install == "path":
        write(packages, {"shop.pth": str(project / "src")})
    elif install == "finder":
        finder = FINDER.format(init=str(project / "src/shop/__init__.py"))
        write(packages, {"shop.pth": "import shop_finder", "shop_finder.py": finder})
    else:
        shutil.copytree(project / "src/shop", packages / "shop")
        write(packages, {"shop/late.py": "CODE = 'stale'"} if install == "stale" else {})
    command = [project / ".venv/bin/python", "-c", BOTH_ARMS, runner]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("runner", ["python:shop.agent:run", "exec:.venv/bin/python child.py"])
@pytest.mark.parametrize("install", ["path", "finder", "copy"])
def test_the_control_runs_the_base_commit(project, install, runner):
    done = both_arms(project, install, runner)
    assert done.stdout.strip() == "['old old old', 'new new new']", done.stderr
    for used in ("src/shop/agent.py::run", "src/shop/prompt.txt") if runner.startswith("python") else ():
        assert repr(used) in done.stderr


def test_an_installed_copy_that_lacks_the_change_stops_the_run(project):
    assert "installed copy of shop is not" in both_arms(project, "stale", "python:shop.agent:run").stderr


def test_an_installed_package_that_the_base_lacks_is_not_run_as_the_control(project):
    (project / "src").rename(project / "kept")
    commit(project, {".gitignore": ".venv\nkept\n"})
    (project / "kept").rename(project / "src")
    assert "RunnerAbsentError" in both_arms(project, "copy", "python:shop.agent:run").stderr


def test_an_editable_installs_token_stays_on_the_import_path(project, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, "__editable__.shop.finder.__path_hook__"])
    assert control(project, "sys.path[-1]") == "__editable__.shop.finder.__path_hook__"


def test_an_install_of_another_clone_stops_the_run(project, tmp_path_factory, monkeypatch):
    other = shutil.copytree(project / "src", tmp_path_factory.mktemp("clone") / "src")
    monkeypatch.syspath_prepend(other)
    with pytest.raises(RunStoppedError, match="outside this repository"):
        control(project, "__import__('shop')")


def control(project, expression, **options):
    source = f"import os, runpy, subprocess, sys\ndef run(t, c, tools): return str({expression})"
    write(project, {"agent.py": source})
    with git.checkout(project, "HEAD") as copy:
        shutil.copy(project / "agent.py", copy)
        return outcomes(replay(project, checkout=copy, **options))[0]


@pytest.mark.parametrize(
    "expression", ["open('{}/data.txt').read()", "runpy.run_path('{}/src/shop/late.py')"]
)
def test_reaching_into_the_working_tree_stops_the_run(project, expression):
    with pytest.raises(RunStoppedError, match="from the working tree"):
        control(project, expression.format(project))


@pytest.mark.parametrize("workers", ["fork", "fresh"])
def test_paths_in_the_environment_and_on_the_import_path_are_turned(project, monkeypatch, workers):
    monkeypatch.setenv("WHATIFD_WORKERS", workers)
    monkeypatch.setenv("PROMPT_FILE", str(project / "data.txt"))
    write(project, {"notes.db": "ignored"})
    parts = [
        "open(os.environ['PROMPT_FILE']).read()",
        f"sys.path.insert(0, '{project}/src') or __import__('shop.late').late.CODE",
        f"open('{project}/notes.db').read()",
    ]
    assert control(project, f"[{', '.join(parts)}]") == "['old', 'old', 'ignored']"


@pytest.mark.parametrize("runner", ["python:fresh:run", "python:src.shop.late:run", "exec:{python} fresh.py"])
def test_a_base_without_the_runner(project, monkeypatch, runner):
    write(project, dict.fromkeys(["fresh.py", "src/shop/late.py"], "def run(t, c, tools): return 'new'"))
    monkeypatch.syspath_prepend(project)
    with git.checkout(project, "HEAD") as copy, pytest.raises(RunnerAbsentError):
        replay(project, runner=runner.format(python=sys.executable), checkout=copy)
