"""Everyday edits to agents that call a model, on their real toolchains. None of them shows in a request."""

from pathlib import Path

import pytest

from tests.agents.test_everyday_edits import unrun
from tests.project import trace
from tests.slips.project import SHIP, Project
from tests.standins.provider import Provider

pytestmark = pytest.mark.external

CLIENTS = Path(__file__).parent / "clients"
COMMANDS = {"agent.go": "go run agent.go", "agent.rb": "ruby agent.rb", "agent.sh": "bash agent.sh"}
HARMLESS = {
    "a timeout": ("30", "45"),
    "a renamed local": ("reply", "said"),
    "a log line": ("Asking about", "Looking into"),
    "a reformatted answer": ("Answer: ", "Answer - "),
}
UNUSED = {"a local that one branch reads": ("500", "5"), "one of two reasons": ('"none"', '"nothing"')}


@pytest.mark.parametrize("file", COMMANDS)
def test_they_ship_and_do_not_vouch_for_a_value_that_went_unused(tmp_path, whatifd, file):
    project, source = Project(tmp_path, whatifd), (CLIENTS / file).read_text("utf-8")
    project.write(file, source)
    project.write(".gitignore", "report.json\n")
    project.traces(trace(number, model="gpt-4o-mini") for number in range(20))
    project.set(
        change=None,
        target={"runner": f"command:{COMMANDS[file]}", "concurrency": 2},
        selection={"baseline_cohort": {"limit": 20}},
        scorer={"metrics": [{"name": "right", "check": {"contains": "shipped"}}]},
    )
    project.commit()
    with Provider(lambda asked: "It is shipped.") as provider:

        def gate(*edits):
            text = source
            for old, new in edits:
                assert old in text
                text = text.replace(old, new)
            project.write(file, text)
            return project.fork(env=provider.env)

        done = gate(*HARMLESS.values())
        assert done.code == SHIP, done.output
        lines = [source[: source.index(old)].count("\n") + 1 for old, _ in UNUSED.values()]
        assert unrun(gate(*HARMLESS.values(), *UNUSED.values())) == {f"line {n} of {file}" for n in lines}
