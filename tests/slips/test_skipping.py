"""`--if-changed` skips a change that lies outside the watched code."""

import json

import pytest

from tests.slips.project import DONT_SHIP, INCONCLUSIVE, SHIP
from whatifd import git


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


@pytest.mark.parametrize(
    ("service", "word", "code"),
    [
        ("github", "BAD", DONT_SHIP),
        ("gitlab", "Fine", SHIP),
        ("gitlab", "Good", None),
        ("other", "BAD", DONT_SHIP),
    ],
)
def test_a_push_to_the_default_branch_is_compared_with_what_it_had(
    project, tmp_path_factory, service, word, code
):
    project.use_code("def run(*_): return 'Good'")
    project.set(change=None, control={"mode": "recorded"} if service == "other" else None)
    project.commit()
    before, event = git.head_commit(project.folder), tmp_path_factory.mktemp("ci") / "event.json"
    event.write_text(json.dumps({"before": before}), encoding="utf-8")
    project.write("agent.py", f"def run(*_): return '{word}'")
    project.commit()
    project.commit()
    env = {
        "github": {"GITHUB_EVENT_NAME": "push", "GITHUB_EVENT_PATH": str(event)},
        "gitlab": {"CI_COMMIT_BEFORE_SHA": before},
    }
    run = project.fork("--if-changed", env={"CI": "true", **env.get(service, {})})
    assert (None if "Skipped" in run.output else run.code) == code
