"""Defaults and counts of retries, whose lines run in every replay and whose values do not count there."""

import shutil
import sys

import pytest

from tests.agents.test_everyday_edits import unrun
from tests.project import trace
from tests.slips.project import SHIP, Project
from whatifd.experiment.edits.dormant import edited_defaults
from whatifd.experiment.edits.hunks import by_line, hunks_between
from whatifd.experiment.edits.tokens import only_adds_imports, real_hunks

PYTHON = """import os
import sys

STYLE = "plain"
RETRY_DELAY = 9
ADDRESS = os.environ.get("OPENAI_BASE_URL", "https://gateway.test/v1")


def answer(message):
    for _ in range(4):
        try:
            settings = ADDRESS, RETRY_DELAY, os.getenv("TONE", STYLE), os.getenv("UNSET_SIZE", "large")
            return "It is shipped." if settings else ""
        except OSError:
            pass


print(answer(sys.stdin.read()))
"""
NODE = """const RETRY_DELAY = 9;
const client = { maxRetries: 4, delay: RETRY_DELAY };
require("fs").readFileSync(0);
console.log("It is shipped.", Object.keys(client).length);
"""
REWORDED = ("It is shipped.", "Your parcel is shipped.")


@pytest.fixture
def gate(tmp_path, whatifd):
    def run(file, source, *edits):
        program = "node" if file.endswith(".js") else sys.executable
        if not shutil.which(program):
            pytest.skip("Node is not installed.")
        project = Project(tmp_path, whatifd)
        project.write(file, source)
        project.write(".env", "TONE=warm\n")
        project.traces(trace(number) for number in range(20))
        project.set(
            change=None,
            target={"runner": f"command:{program} {file}", "concurrency": 4},
            selection={"baseline_cohort": {"limit": 20}, "probes": False},
            scorer={"metrics": [{"name": "right", "check": {"contains": "shipped"}}]},
        )
        project.commit()
        for old, new in (REWORDED, *edits):
            assert old in source
            source = source.replace(old, new)
        project.write(file, source)
        return project.fork()

    return run


def test_they_cannot_ship_beside_an_edit_that_ran(gate):
    run = gate("app.py", PYTHON, ("test/v1", "test/v2"), ("range(4)", "range(1)"), ('"plain"', '"rude"'))
    assert unrun(run) == {
        "the default of OPENAI_BASE_URL in app.py",
        "the default of TONE in app.py",
        "fewer retries in app.py",
    }


def test_more_retries_a_shorter_pause_and_a_default_that_is_used_can(gate):
    run = gate("app.py", PYTHON, ("range(4)", "range(6)"), ("= 9", "= 2"), ('"large"', '"small"'))
    assert run.code == SHIP, run.output


def test_fewer_retries_in_node(gate):
    assert unrun(gate("app.js", NODE, ("maxRetries: 4", "maxRetries: 0"))) == {"fewer retries in app.js"}


@pytest.mark.parametrize(
    ("code", "is_edited"),
    [
        ('URL = "%s"\npost(ENV.fetch("BASE", URL), 30)', True),
        ('const url = "%s"\nbase := getEnv("BASE", url)', True),
        ('System.getenv().getOrDefault("BASE", "%s");', True),
        ('curl "${BASE:-https://gateway.test/%s}/chat"', True),
        ('curl "${BASE:-https://gateway.test}/%s"', False),
        ('post(ENV.fetch("BASE", URL), "%s")', False),
        ('URL = "a"  # See %s.\npost(ENV.fetch("BASE", URL))', False),
    ],
)
def test_defaults_in_other_languages(code, is_edited):
    old, new = code % "v1", code % "v2"
    assert ("BASE" in edited_defaults(old, new, [new])) == is_edited


def test_a_default_may_be_a_constant_of_another_file():
    reader = "os.getenv('BASE', settings.URL)"
    assert edited_defaults("URL = 'a'", "URL = 'b'", [reader]) == {"BASE": ('"a"', '"b"')}


@pytest.mark.parametrize(("added", "is_inert"), [('require "json"', True), ('require "./rude"', False)])
def test_loading_a_file_of_the_project_is_an_edit(added, is_inert):
    (hunk,) = hunks_between("agent.rb", "puts 1\n", f"{added}\nputs 1\n")
    assert all(map(only_adds_imports, by_line(hunk))) == is_inert


@pytest.mark.parametrize(
    ("code", "is_an_edit"), [("text = <<~MAIL\n  # %s\nMAIL\n", True), ("x = <<~A\n  a\nA\n# %s\n", False)]
)
def test_a_heredoc_has_no_comments(code, is_an_edit):
    old, new = code % "Sorry", code % "No"
    assert bool(real_hunks(list(hunks_between("agent.rb", old, new)), old, new)) == is_an_edit
