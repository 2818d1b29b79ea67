"""`init` in a project that has its config already."""

import pytest
import yaml

from tests.project import merged, trace
from tests.slips.project import Project
from whatifd.config import load_config

WORKFLOW = ".github/workflows/whatifd.yml"


def test_a_workflow_follows_the_config_and_a_second_run_keeps_it(experiment, cli):
    experiment.write("prompts/new.md", "Be kind.")
    experiment.set(
        change={"system_prompt": None, "system_prompt_file": "prompts/new.md", "model": "gateway-model"},
        models={"gateway-model": {"base_url": "http://127.0.0.1:1/v1", "key_env": "GATEWAY_KEY"}},
        scorer={"judge_provider": "openai", "judge_model_id": "gpt-5-mini"},
    )
    config = experiment.path.read_bytes()
    assert cli("init", "--workflow").returncode == 0
    workflow = yaml.safe_load((experiment.folder / WORKFLOW).read_text())
    assert workflow[True]["pull_request"]["paths"] == [
        "whatifd.config.yaml",
        "prompts/new.md",
        "traces.jsonl",
    ]
    keys = set(workflow["jobs"]["whatifd"]["steps"][-1]["env"])
    assert keys == {"OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GATEWAY_KEY"}

    mine = experiment.write(WORKFLOW, "mine")
    done = cli("init", "traces.jsonl", "--workflow", "--runner")
    assert (done.returncode, mine.read_text(), experiment.path.read_bytes()) == (0, "mine", config)
    assert "Wrote whatifd_runner.py" in done.stdout and f"{WORKFLOW} exists" in done.stdout


def test_the_printed_lines_turn_a_first_config_into_one_for_the_agent(experiment, cli):
    project = Project(experiment.folder, cli)
    project.path.unlink()
    project.traces(trace(n, tool=True, tools=[]) for n in range(20))
    assert cli("init", "traces.jsonl").returncode == 0
    project.commit()
    before = project.path.read_text()
    done = cli("init", "traces.jsonl", "--agent", "command:node 'my agent.js' #1", "--workflow")
    assert (done.returncode, project.path.read_text()) == (0, before)
    assert "take out target.fork, target.tools_file, change." in done.stdout
    config = merged(yaml.safe_load(before), yaml.safe_load(done.stdout.split("\n\n")[1]))
    config = merged(config, {"change": None, "target": {"fork": None, "tools_file": None}})
    assert load_config(config).target.runner == "command:node 'my agent.js' #1"
    assert "if-changed: true" in (project.folder / WORKFLOW).read_text()


@pytest.mark.parametrize("in_git", [True, False])
def test_an_agent_that_is_not_committed_yet_gets_no_prompt_that_would_overwrite_its_own(
    experiment, cli, in_git
):
    project = Project(experiment.folder, cli)
    if in_git:
        project.git("init")
    done = cli("init", "traces.jsonl", "--agent", "command:node agent.js")
    assert ("take out change" in done.stdout) == in_git

    project.path.unlink()
    done = cli("init", "traces.jsonl", "--agent", "command:node agent.js")
    assert load_config(project.path).change.is_empty == in_git
    assert ("Commit your agent" in done.stdout) == in_git
