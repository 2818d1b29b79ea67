"""The Action's and the GitLab template's own shell steps, run against the stand-ins.

Steps that use another action are not run; their inputs are recorded.
"""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from tests.conftest import COMMAND, ROOT
from tests.standins.forges import GitHub, GitLab
from tests.standins.server import Reply
from whatifd.config import load_config

ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
TEMPLATE = yaml.safe_load((ROOT / "examples/ci/gitlab.yml").read_text(encoding="utf-8"))[".whatifd"]
AGENT = """
import os

def run(trace_input, config, tool_cache):
    assert not os.environ.get("GITHUB_TOKEN") and not os.environ.get("GITLAB_TOKEN")
    return config.system_prompt

def score(case):
    return case.replayed_output.text != "bad"
"""
CONFIG = """
experiment_shape: regression_check
source: {adapter: file, path: traces.jsonl}
target: {runner: "python:agent:run"}
change: {system_prompt: bad}
control: {mode: recorded}
scorer: {score_fn: "python:agent:score"}
"""


@pytest.fixture
def project(tmp_path):
    traces = (json.dumps({"trace_id": f"t{n}", "input": f"PRIVATE {n}", "output": "good"}) for n in range(20))
    files = {"traces.jsonl": "\n".join(traces), "agent.py": AGENT, "whatifd.config.yaml": CONFIG}
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path


def shell(script, folder, env):
    path = f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        cwd=folder,
        env={**os.environ, "PATH": path, "CI": "true", **env},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        check=False,
    )


@dataclass
class Job:
    code: int
    log: str
    outputs: dict
    used: dict


def run_action(folder, env, **inputs):
    files = {f"GITHUB_{name.upper()}": str(folder / name) for name in ("output", "path")}
    env, job = {"RUNNER_TEMP": str(folder), **env, **files}, Job(0, "", {}, {})
    context = {f"inputs.{name}": spec["default"] for name, spec in ACTION["inputs"].items()}
    context |= {"inputs.install": "false", "inputs.github-token": env.pop("GITHUB_TOKEN")}
    context |= {f"inputs.{name.replace('_', '-')}": value for name, value in inputs.items()}

    def filled(values):
        return {
            k: re.sub(r"\$\{\{ (\S+) \}\}", lambda m: context.get(m[1], ""), str(v))
            for k, v in values.items()
        }

    for step in ACTION["runs"]["steps"]:
        tests = re.findall(r"(\S+) ([!=])= '(\w*)'", step.get("if", ""))
        if job.code or any((context.get(name, "") == value) != (sign == "=") for name, sign, value in tests):
            continue
        if "uses" in step:
            action, given = step["uses"].partition("@")[0], filled(step["with"])
            if action in job.used:
                given["path"] += "\n" + job.used[action]["path"]
            job.used[action] = given
            continue
        (folder / "output").write_text("", encoding="utf-8")
        done = shell(step["run"], folder, env | filled(step["env"]))
        job.log += done.stdout
        job.code = 0 if step.get("continue-on-error") else done.returncode
        written = (folder / "output").read_text(encoding="utf-8")
        lines = re.findall(r"(?m)^(\w+)(=)(.*)$", written)
        for name, _, value in lines + re.findall(r"(?s)([\w-]+)<<(\w+)\n(.*?)\n\2\n", written):
            context[f"steps.{step['id']}.outputs.{name}"] = value
    job.outputs = filled({name: spec["value"] for name, spec in ACTION["outputs"].items()})
    return job


@pytest.fixture
def github():
    with GitHub() as server:
        yield server


def test_the_action_gates_comments_and_then_withdraws_its_verdict(project, github):
    job = run_action(project, github.job(project))
    assert (job.code, job.outputs["verdict"]) == (1, "dont_ship"), job.log
    assert "Don't Ship" in github.comments[0]["body"]
    uploaded = list(Path(job.used["actions/upload-artifact"]["path"]).iterdir())
    assert {str(path) for path in uploaded} == {v for k, v in job.outputs.items() if k.startswith("report-")}
    patterns = [os.path.relpath(line, project) for line in job.used["actions/cache/save"]["path"].split("\n")]
    cached = [path for pattern in patterns for path in project.glob(pattern)]
    cached = [file for path in cached for file in (path.iterdir() if path.is_dir() else [path])]
    assert sorted(path.parent.name for path in cached) == ["repeats", "runs"]
    assert not any(b"PRIVATE" in path.read_bytes() for path in (*cached, *uploaded))

    (project / "whatifd.config.yaml").write_text("source: [", encoding="utf-8")
    job = run_action(project, github.job(project), fail_on="none")
    assert (job.code, job.outputs["verdict"], job.outputs["report-json"]) == (2, "error", "")
    assert ["No verdict" in comment["body"] for comment in github.comments] == [True]


def test_the_action_explains_a_block_and_uploads_the_offer(project, github):
    agent = AGENT.replace(
        "return config.system_prompt", "return 'bad' if 'Be bad' in config.system_prompt else 'ok'"
    )
    config = CONFIG.replace("bad}", "Help. Be bad. Be kind.}").replace(
        "mode: recorded", "system_prompt: Help."
    )
    for name, text in (("agent.py", agent), ("whatifd.config.yaml", config)):
        (project / name).write_text(text, encoding="utf-8")
    job = run_action(project, github.job(project), explain="true")
    assert (job.code, job.outputs["verdict"]) == (1, "dont_ship"), job.log
    assert github.comments[0]["body"].split("\n\n")[2].startswith("**Culprit:** `change.system_prompt:1`")
    uploaded = Path(job.used["actions/upload-artifact"]["path"])
    assert (uploaded / "offer-1-prompt.md").read_text(encoding="utf-8") == "Help. Be kind."
    assert not any(b"PRIVATE" in path.read_bytes() for path in uploaded.iterdir())


def test_a_fork_that_needs_no_secret_gets_its_verdict_without_a_comment(project, github):
    github.script = [Reply({}, 403)]
    env = github.job(project, head="visitor/agent")
    job = run_action(project, env, args="--set 'change.system_prompt=a $(b)'", cache_trace_content="true")
    assert (job.code, job.outputs["verdict"]) == (0, "ship"), job.log
    assert "::warning title=whatifd::The comment was not posted" in job.log
    assert "✅ Ship" in (project / "summary.md").read_text(encoding="utf-8")
    assert ".sqlite" in job.used["actions/cache/save"]["path"]


@pytest.mark.parametrize(
    ("head", "inputs", "code", "verdict"),
    [
        ("visitor/agent", {"fail_on": "none"}, 2, "inconclusive"),
        ("visitor/agent", {"without_secrets": "skip"}, 0, "skipped"),
        ("acme/agent", {"without_secrets": "skip"}, 2, "error"),
    ],
)
def test_a_fork_without_its_secrets_passes_only_if_asked(project, github, head, inputs, code, verdict):
    env = github.job(project, head=head) | {"ANTHROPIC_API_KEY": ""}
    job = run_action(project, env, config="absent.yaml", **inputs)
    assert (job.code, job.outputs["verdict"]) == (code, verdict)
    summary = (project / "summary.md").read_text(encoding="utf-8")
    assert ("gets no secrets" in job.log, "gets no secrets" in summary) == (verdict != "error",) * 2


@pytest.mark.parametrize(("change", "code"), [("{}", 0), ("{system_prompt: kind}", 2)])
def test_a_fork_with_nothing_to_test_needs_no_secret(project, github, change, code):
    env = github.job(project, head="visitor/agent") | {"ANTHROPIC_API_KEY": ""}
    args = f"--set 'change={change}' --set target={{}} --set control={{}}"
    job = run_action(project, env, if_changed="true", args=args)
    assert (job.code, job.outputs["verdict"]) == (code, "inconclusive" if code else "skipped"), job.log


@pytest.mark.parametrize(
    ("target", "python"),
    [
        ("{runner: 'python:agent:run'}", "from-ci"),
        ("{runner: 'python:agent:run', python: own}", "own"),
        ("{runner: builtin}", None),
    ],
)
def test_ci_names_the_agents_python_unless_the_config_does(project, monkeypatch, target, python):
    monkeypatch.setenv("WHATIFD_AGENT_PYTHON", "from-ci")
    config = load_config(project / "whatifd.config.yaml", settings=[f"target={target}", "control={}"])
    assert config.target.python == python


def test_the_action_runs_impact(project, github):
    (project / "old.yaml").write_text("model: a", encoding="utf-8")
    (project / "new.yaml").write_text("model: b", encoding="utf-8")
    args = "--candidate new.yaml --baseline old.yaml"
    job = run_action(project, github.job(project), command="impact", args=args, fail_on="medium")
    assert (job.code, job.outputs["verdict"]) == (1, "medium"), job.log
    assert "Impact on" in github.comments[0]["body"]


def test_a_wrong_input_fails_before_anything_runs(project, github):
    job = run_action(project, github.job(project), comment_mode="edit")
    assert job.code == 2 and "Use one of: update, new, off" in job.log
    assert job.used == {}


def test_the_gitlab_template_gates_and_comments(project):
    with GitLab() as gitlab:
        done = shell(TEMPLATE["script"][0], project, TEMPLATE["variables"] | gitlab.job(project))
    assert done.returncode == 1, done.stdout
    assert "Don't Ship" in gitlab.comments[0]["body"]
    assert (project / TEMPLATE["artifacts"]["reports"]["junit"]).exists()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on the PATH")
def test_actionlint_accepts_the_workflow_and_the_steps_of_the_action(tmp_path):
    (tmp_path / ".git").mkdir()
    workflows = tmp_path / ".github" / "workflows"
    workflows.mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    example = (ROOT / "examples/ci/github.yml").read_text(encoding="utf-8")
    (workflows / "example.yml").write_text(example.replace("OWNER/whatifd@main", "./"), encoding="utf-8")
    # actionlint reads only workflows, so the steps are wrapped in one.
    steps = [*ACTION["runs"]["steps"], {"run": TEMPLATE["script"][0]}]
    wrapper = {
        "on": {"workflow_call": {"inputs": {name: {"type": "string"} for name in ACTION["inputs"]}}},
        "jobs": {"steps": {"runs-on": "ubuntu-latest", "steps": steps}},
    }
    (workflows / "steps.yml").write_text(yaml.safe_dump(wrapper), encoding="utf-8")
    done = shell("actionlint", tmp_path, {})
    assert done.returncode == 0, done.stdout


def test_the_docs_name_every_input_and_output():
    page = (ROOT / "docs/ci.md").read_text(encoding="utf-8")
    assert [name for name in (*ACTION["inputs"], *ACTION["outputs"]) if f"`{name}`" not in page] == []
