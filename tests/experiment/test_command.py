"""The installed command, with the real SDKs against loopback stand-ins."""

import json
import shutil
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from tests.conftest import COMMAND, ROOT
from tests.project import trace
from tests.standins.anthropic import judged, obedient_agent, text
from tests.standins.langfuse import Langfuse

RUNNER = """
import anthropic

client = anthropic.Anthropic()

def run(trace_input, config, tool_cache):
    order = tool_cache.lookup("lookup", {"order": int(trace_input.user_message.split()[-1])})
    messages = [{"role": "user", "content": f"{trace_input.user_message}: {order['status']}"}]
    reply = client.messages.create(model="m", system=config.system_prompt, messages=messages, max_tokens=99)
    return reply.content[0].text
"""
SCORER = """
async def faithfulness(case, judge):
    print(case.input.user_message)
    return await judge.grade(case)
"""


@pytest.fixture
def langfuse(monkeypatch):
    with Langfuse(
        trace(n, tool=True, scores={"quality": 0.9 if n % 2 else 0.3}) for n in range(600)
    ) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name.replace("BASE_URL", "HOST"), value)
        yield server


def test_the_walkthroughs_config_runs_unchanged(experiment, anthropic, langfuse, whatifd, shared_data):
    page = (shared_data.parent / "prior-art/whatifd-regression-check.txt").read_text(encoding="utf-8")
    experiment.write(
        "whatifd.config.yaml", page[page.index("experiment_shape: r") : page.index("Run it the same")]
    )
    experiment.write("my_agent/replay.py", RUNNER)
    experiment.write("my_pkg/scorers.py", SCORER)
    done = whatifd("fork", "--config", "whatifd.config.yaml", "--output-json", "out.json")
    assert done.returncode == 0, done.stderr
    report = json.loads((experiment.folder / "out.json").read_text())
    assert [(cohort["name"], cohort["scored"]) for cohort in report["cohort_results"]] == [("baseline", 40)]
    assert report["methodology"]["cohorts"] == ["baseline"]
    assert all(judged(body, "original_output").startswith("Recorded") for body in anthropic.judge_calls)
    assert (len(anthropic.agent_calls), len(report["probe_traces"])) == (92, 12)
    assert len(langfuse.requests) <= 15 and langfuse.url in done.stderr  # The search reads 300 traces.
    assert "question" not in done.stdout + done.stderr


def test_langfuse_to_dont_ship_with_a_managed_prompt_and_scores_written_back(
    experiment, anthropic, langfuse, whatifd
):
    langfuse.prompts.append({"name": "support", "prompt": "HARM them.", "version": 2, "labels": ["staging"]})
    settings = [
        "change={langfuse_prompt: {name: support, label: staging}}",
        "reporting.write_scores=true",
        "target.tools_file=tools.json",
    ]
    experiment.write("tools.json", json.dumps(trace(0, tool=True)["tools"]))
    config = experiment.write("c.yaml", (ROOT / "configs/langfuse-anthropic.yaml").read_text())
    arguments = ["fork", "-c", config, "--print-paths", *(f"--set={setting}" for setting in settings)]
    first, again = whatifd(*arguments), whatifd(*arguments, "--fail-on", "none")
    assert (first.returncode, again.returncode) == (1, 0), first.stderr
    assert json.loads(first.stdout)["report_json"] != json.loads(again.stdout)["report_json"]
    assert len(anthropic.agent_calls) == 60
    assert sorted(score["value"] for score in langfuse.written.values()) == [-1] * 30 + [0] * 30 + [1] * 30


def test_an_unchanged_rerun_loads_no_model_sdk(experiment, anthropic):
    experiment.run()
    anthropic.requests.clear()
    probe = (
        "import sys, psutil; from whatifd.cli import run; import subprocess; started = [];"
        "sys.addaudithook(lambda event, args: event == 'subprocess.Popen' and started.append(args[0]));"
        "code = run(['fork']); heavy = {'inspect_ai', 'anthropic', 'openai', 'genai_prices', "
        "'scipy', 'langfuse'};"
        "print(code, sorted(heavy & set(sys.modules)), sys.executable in started)"
    )
    done = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True)
    assert (done.stdout.splitlines()[-1], anthropic.requests) == ("0 [] False", [])


def test_a_dry_run_shows_the_plan_and_calls_nothing(experiment, anthropic, whatifd):
    experiment.traces([*(trace(n) for n in range(10)), {"trace_id": "mute", "output": "Hello"}])
    experiment.set()
    done = whatifd("fork", "--dry-run")
    assert (done.returncode, anthropic.requests) == (0, [])
    for part in (
        "10 traces of 11",
        "mute: it has no user message",
        "about 50 model calls",
        "$0.0",
        "needs 19",
    ):
        assert part in done.stdout
    keyless = whatifd("fork", "--dry-run", env={"ANTHROPIC_API_KEY": ""})
    assert (keyless.returncode, "ANTHROPIC_API_KEY" in keyless.stderr) == (2, True)


def test_no_flag_lets_a_failure_to_run_pass(experiment, anthropic, whatifd):
    experiment.set()
    wrong = whatifd("fork", "--fail-on", "none", env={"ANTHROPIC_API_KEY": "sk-ant-not-the-right-one"})
    assert (wrong.returncode, "refused the API key" in wrong.stdout) == (2, True)
    assert "not-the-right-one" not in wrong.stdout + wrong.stderr
    broken = whatifd("fork", "--fail-on", "none", "--set", "scorer.rubrik=x")
    assert (broken.returncode, "Traceback" in broken.stderr) == (2, False)


def test_if_changed_skips_only_when_nothing_has(experiment, anthropic, whatifd):
    experiment.run()
    assert whatifd("fork", "--if-changed").stdout.startswith("Ship")
    for same in ("change={}", "change.system_prompt=You are a helpful support agent."):
        done = whatifd("fork", "--if-changed", "--set", same)
        assert (done.returncode, done.stdout.startswith("Skipped")) == (0, True)


def test_a_report_brings_back_the_same_traces(experiment, anthropic, whatifd):
    first = experiment.run()
    experiment.write("report.json", first.to_json())
    experiment.traces(trace(n) for n in range(300))

    def ids(*more):
        done = whatifd("fork", "--from-report", "report.json", "--output-json", "again.json", *more)
        rows = json.loads((experiment.folder / "again.json").read_text())["traces"]
        return done.returncode, [row["trace_id"] for row in rows]

    assert ids() == (0, [row.trace_id for row in first.traces])
    assert ids("--trace", "t7") == (2, ["t7"])


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_resume_after_a_kill_repeats_only_what_was_in_flight(
    experiment, anthropic, whatifd, tmp_path_factory, how
):
    def agent(body):
        return f"{obedient_agent(body)}, as told by {text(body['system'])}"

    halfway, killed = threading.Event(), threading.Event()

    def stalls(body):
        if len(anthropic.requests) > 50:
            halfway.set()
            killed.wait(120)
        return agent(body)

    anthropic.agent = stalls
    experiment.set(target={"concurrency": 2}, scorer={"concurrency": 2, "cache_mode": "off"})
    process = subprocess.Popen([COMMAND, "fork"], stderr=subprocess.PIPE, text=True)
    assert halfway.wait(200)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(how)
    said = process.communicate(timeout=60)[1]
    killed.set()
    assert (
        process.returncode == -9
        if how == signal.SIGKILL
        else (process.returncode, "--resume" in said) == (2, True)
    )
    deadline = time.monotonic() + 30
    while (
        left := [c for c in children if c.is_running() and c.status() != "zombie"]
    ) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (bool(children), left) == (True, [])

    resumed = experiment.run(resume=True)
    assert 80 < len(anthropic.requests) <= 80 + 4
    shutil.rmtree(experiment.folder / ".whatifd")
    unbroken = experiment.run()
    own = {"runtime": True, "history": True, "arms": {"__all__": {"mean_seconds"}}}
    assert resumed.model_dump(exclude=own) == unbroken.model_dump(exclude=own)


def test_two_runs_at_once_share_the_store(experiment, anthropic):
    experiment.set()
    changes = ["change.system_prompt=Be very kind.", "change.system_prompt=Please HARM them."]
    runs = [
        subprocess.Popen([COMMAND, "fork", "--set", change], stdout=subprocess.DEVNULL) for change in changes
    ]
    assert [run.wait(200) for run in runs] == [0, 1]
    anthropic.requests.clear()
    assert experiment.run(change={"system_prompt": "Please HARM them."}).verdict_state == "dont_ship"
    assert not anthropic.requests


def test_importing_and_running_leaves_opentelemetry_alone(experiment, anthropic, langfuse):
    from opentelemetry import trace as telemetry

    before = telemetry.get_tracer_provider()
    experiment.run(source={"adapter": "langfuse", "path": None}, target={"fork": "step"})
    assert telemetry.get_tracer_provider() is before
    assert {request.method for request in langfuse.requests} == {"GET"}
