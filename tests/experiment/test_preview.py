"""What a run with the user's own agent says before it spends anything."""

import re

import pytest

from tests.project import PROMPT, trace
from tests.slips.project import INCONCLUSIVE, SHIP, Project


@pytest.fixture
def project(experiment, cli):
    project = Project(experiment.folder, lambda *arguments, cwd, env: cli(*arguments, env=env))
    project.set(selection={"baseline_cohort": {"limit": 20, "max_limit": 40}})
    return project


def figures(output):
    """The calls and the dollars of each estimate."""
    found = re.findall(r"(?:Estimate|At most): about ([\d,]+) model calls, .*? \$([\d.]*\d)", output)
    return [float(number.replace(",", "")) for line in found for number in line]


def test_the_agents_calls_are_estimated_like_the_builtin_runners(project, anthropic):
    records = [trace(n, tool=True, model="claude-opus-4-5") for n in range(40)]
    for record in records:
        record["messages"][0]["content"] = PROMPT * 200
    project.traces(records)
    project.set(change={"system_prompt": "Be kind. " + PROMPT * 200})
    builtin = project.fork("--dry-run").output
    project.write("agent.py", "def run(trace, config, tools): ...")
    own = project.fork("--dry-run", target={"runner": "python:agent:run"}).output
    assert len(figures(own)) == 4 and figures(own) == pytest.approx(figures(builtin), rel=0.05)
    assert own.count("with your agent's own calls as recorded") == 2


@pytest.mark.parametrize("fields", [{"model": None}, {"model": "house-model"}, {"messages": "no prompt"}])
def test_where_they_cannot_be_each_estimate_says_so(project, anthropic, fields):
    def record(n):
        return trace(n, **({"messages": trace(n)["messages"][1:]} if "messages" in fields else fields))

    project.traces(map(record, range(40)))
    project.write("agent.py", "def run(trace, config, tools): ...")
    output = project.fork("--dry-run", target={"runner": "python:agent:run"}).output
    assert len(figures(output)) == 4 and output.count("besides your agent's own calls") == 2


def test_an_unedited_agent_is_warned_of_what_its_run_will_say(project):
    project.use_code()
    project.set(change=None)
    project.commit()
    assert "this run tests no change" in project.fork("--dry-run").output
    assert project.fork().code == SHIP  # It has not drifted from its recordings.

    project.write(".github/workflows/whatifd.yml", "name: whatifd")
    assert "so this run cannot Ship" in project.fork("--dry-run").output
    assert project.fork().code == INCONCLUSIVE

    project.write("agent.py", "def run(trace, config, tools):\n    return 'Good'\n")
    assert "Warning" not in project.fork("--dry-run").output
