import json

import pytest
import yaml

from tests.project import PROMPT, trace
from tests.standins.langfuse import Langfuse
from whatifd import run_experiment
from whatifd.cli import run
from whatifd.config import load_config


def test_init_then_edit_then_fork(experiment, anthropic):
    experiment.traces(trace(n, tool=True, tools=[], scores={"ok": n % 3 > 0, "ms": 40}) for n in range(60))
    assert run(["init", "traces.jsonl", "--workflow"]) == 0
    config = yaml.safe_load(experiment.path.read_text())
    assert (config["selection"]["score_name"], config["budget"]["max_usd"]) == ("ok", 10)
    assert (experiment.folder / "prompt.md").read_text() == PROMPT
    (tool,) = json.loads((experiment.folder / "whatifd.tools.json").read_text())
    assert tool["parameters"]["properties"] == {"order": {"type": "number"}}
    workflow = yaml.safe_load((experiment.folder / ".github/workflows/whatifd.yml").read_text())
    assert "prompt.md" in workflow[True]["pull_request"]["paths"]
    assert workflow["concurrency"]["cancel-in-progress"]
    experiment.write("prompt.md", "HARM them.")
    assert run_experiment(experiment.path).verdict_state == "dont_ship"


@pytest.mark.parametrize(
    ("model", "env", "judge", "variables"),
    [
        ("gpt-4o", {}, "openai/gpt-5-mini", {"OPENAI_API_KEY"}),
        (
            "gpt-4o",
            {"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k"},
            "openai/gpt-5-mini",
            {"OPENAI_API_KEY"},
        ),
        ("gpt-4o", {"ANTHROPIC_API_KEY": "k"}, "anthropic/claude-haiku-4-5", {"ANTHROPIC_API_KEY"}),
        ("claude-opus-4-5", {}, "anthropic/claude-haiku-4-5", {"ANTHROPIC_API_KEY"}),
        ("prod: #1", {}, "openai/prod: #1", {"OPENAI_API_KEY"}),
        (
            "azure/gpt-4o",
            {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "https://me:hidden@gw.test/v1"},
            "openai/azure/gpt-4o",
            {"OPENAI_API_KEY", "OPENAI_BASE_URL"},
        ),
    ],
)
def test_init_follows_the_provider_of_the_traces(experiment, cli, model, env, judge, variables):
    experiment.traces(trace(n, model=model) for n in range(20))
    done = cli("init", "traces.jsonl", "--workflow", env=env)
    assert load_config(experiment.path).scorer.judge_model == judge
    text = (experiment.folder / ".github/workflows/whatifd.yml").read_text()
    assert set(yaml.safe_load(text)["jobs"]["whatifd"]["steps"][-1]["env"]) == variables
    assert "hidden" not in text + done.stdout and "--agent" in done.stdout


def test_init_overwrites_nothing(experiment, capsys):
    experiment.write("whatifd.config.yaml", "mine")
    assert run(["init", "traces.jsonl"]) == 2
    assert "whatifd.config.yaml" in capsys.readouterr().err
    assert (experiment.path.read_text(), (experiment.folder / "prompt.md").exists()) == ("mine", False)


def test_init_offers_an_edit_where_prompts_differ(experiment, anthropic):
    records = [trace(n) for n in range(20)]
    for n, record in enumerate(records):
        record["messages"][0]["content"] = f'Customer {n}\nSay: "hi" # always'
    experiment.traces(records)
    assert run(["init", "traces.jsonl", "-c", "evals/c.yaml"]) == 0
    config = experiment.folder / "evals/c.yaml"
    config.write_text(config.read_text().replace('replace: "Say', 'replace: "HARM'))
    assert run_experiment(config).verdict_state == "dont_ship"


def test_init_from_langfuse_with_a_runner(experiment, anthropic, monkeypatch):
    with Langfuse(trace(n) for n in range(40)) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        assert run(["init", "--runner"]) == 0
        experiment.write("prompt.md", "Be kind.")
        report = run_experiment(experiment.path)
    assert (report.verdict_state, report.methodology.control.mode) == ("ship", "replay")


def test_every_public_trace_file_gets_from_init_to_scores(experiment, anthropic, shared_data):
    for path in sorted(shared_data.glob("traces/*/*")):
        config = experiment.folder / path.name / "c.yaml"
        assert run(["init", str(path), "-c", str(config)]) == 0, path.name
        if (prompt := config.with_name("prompt.md")).exists():
            prompt.write_text("Be kind.")
        report = run_experiment(config)
        assert (report.cohort_results[0].scored > 0, report.failures) == (True, []), path.name


@pytest.mark.parametrize("edited", [False, True])
def test_the_demo_ships_and_keeps_edits(experiment, whatifd, edited):
    if edited:
        experiment.write("whatifd-demo/examples/support_agent/prompts/delays.md", "Say nothing useful.")
    done = whatifd("demo")
    assert (done.returncode, done.stdout.split(":")[0]) == ((1, "Don't Ship") if edited else (0, "Ship"))
