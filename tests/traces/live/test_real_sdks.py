"""A real MLflow server, and the real SDKs of Datadog and Braintrust on their stand-ins.

TRACERS_PYTHON names an interpreter that has them. With RECORD=1, the files in recorded/ are written anew.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest

from tests.standins.braintrust import Braintrust
from tests.standins.datadog import Datadog
from tests.standins.provider import Provider
from tests.traces.formats.scenario import ANSWER, RECORDED
from tests.traces.formats.test_phoenix import eventually
from tests.traces.helpers import configured, ids, read
from tests.traces.live.checks import assert_instrumented
from whatifd.errors import SourceError
from whatifd.replay.workers.plan import SWITCHES
from whatifd.traces.adapters import fetch_traces, iter_traces, open_sample
from whatifd.traces.search import open_search

pytestmark = pytest.mark.external
PYTHON = os.environ.get("TRACERS_PYTHON", sys.executable)
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "DO_NOT_TRACK": "1",
    "DD_INSTRUMENTATION_TELEMETRY_ENABLED": "false",
    "DD_REMOTE_CONFIGURATION_ENABLED": "false",
    "DD_CRASHTRACKING_ENABLED": "false",
    "DD_APM_TRACING_ENABLED": "false",
}
LIVE = {"adapter": "mlflow", "project": "shop"}
BUSY = {"adapter": "mlflow", "project": "busy"}


@pytest.fixture(scope="module", autouse=True)
def _only_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run these with nox -s mlflow."


def instrumented(name, env, folder):
    env = {"HOME": str(folder), "PYTHONPATH": str(Path(__file__).parents[3]), **QUIET, **env}
    command = [PYTHON, "-m", "tests.traces.live.instrumented", name]
    run = subprocess.run(command, env=env, cwd=folder, capture_output=True, encoding="utf-8", timeout=500)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1])


def exported(name, records, folder):
    """Without the tracebacks and paths, which describe the recording machine."""
    text = "".join(json.dumps(record) + "\n" for record in records)
    text = re.sub(r'  File \\".*?(?=LookupError: )', "", text)
    text = re.sub(r'(?<=")/[^"]*\.py', "agent.py", text)
    path = (RECORDED if os.environ.get("RECORD") else folder) / f"{name}.jsonl"
    path.write_text(text, encoding="utf-8")
    return read(path)


def assert_same(files, live):
    for found in live:
        found.url = None
    assert sorted(files, key=lambda found: found.timestamp) == live


@pytest.mark.parametrize(("name", "standin"), [("datadog", Datadog), ("braintrust", Braintrust)])
def test_what_the_makers_sdk_writes_and_reads_is_what_we_read(start, tmp_path, name, standin):
    records = instrumented(name, start(standin()).env, tmp_path)["traces"]
    assert_instrumented(live := list(iter_traces(configured({"adapter": name}))))
    assert_same(exported(name, records, tmp_path), live)


def test_a_replay_writes_no_trace_to_datadog(start, tmp_path):
    server = start(Datadog())
    instrumented("datadog_replayed", SWITCHES | server.env, tmp_path)
    assert server.spans == []
    instrumented("datadog_replayed", server.env, tmp_path)
    assert server.spans


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    command = [PYTHON, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", "1"]
    command += ["--backend-store-uri", "sqlite:///mlflow.db"]
    env = {"HOME": str(folder), "PATH": os.environ["PATH"], **QUIET}
    with subprocess.Popen(command, env=env, cwd=folder, start_new_session=True) as process:
        try:
            url = f"http://127.0.0.1:{port}"
            eventually(lambda: process.poll() is not None or httpx.get(f"{url}/health").raise_for_status())
            assert process.poll() is None, "MLflow did not start"
            yield url, instrumented("mlflow", {"MLFLOW_TRACKING_URI": url}, folder)
        finally:
            os.killpg(process.pid, signal.SIGTERM)


@pytest.fixture
def mlflow(server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server[0])
    return server[1]


def test_mlflows_traces_are_the_same_live_and_in_each_export(mlflow, tmp_path):
    assert_instrumented(live := list(iter_traces(configured(LIVE))))
    assert (live[0].scores, live[0].expected) == ({"quality": 0.9, "tone": 0, "checked": 1}, ANSWER)
    assert fetch_traces(configured(LIVE), ids(live)) == live
    assert_same(exported("mlflow", mlflow["traces"], tmp_path), live)
    for name in ("frame.csv", "frame.jsonl"):
        (tmp_path / name).write_text(mlflow[name], encoding="utf-8")
        assert_same(read(tmp_path / name), live)


@pytest.mark.parametrize("term", ["tag:team:billing", "name:support", "metadata.plan:pro", "score-above:0"])
def test_mlflow_applies_filters(mlflow, term):
    assert open_sample(configured(LIVE, term, score_name="quality")).matched == {"baseline": 2}
    with pytest.raises(SourceError, match="cohort is empty"):
        open_sample(configured(LIVE, f"{term}99", score_name="quality"))


@pytest.mark.parametrize("text", ["x' AND trace.name != 'y", "a AND b", "(x", "a;b --", "%", "退款"])
def test_mlflow_takes_filter_text_as_text(mlflow, text):
    for term in ("name:{}", "tag:{}", "tag:team:{}", "metadata.plan:{}"):
        with pytest.raises(SourceError, match="cohort is empty"):
            open_sample(configured(LIVE, term.format(f'"{text}"')))


@pytest.mark.parametrize("name", ["quality", "safe", "judge"])
def test_mlflow_finds_rare_failures_beyond_the_scan(mlflow, name):
    sample = open_sample(configured(BUSY | {"max_scan": 16}, "since:7d", "score-below:0.5", score_name=name))
    assert [found.messages[0]["content"] for found in sample.take("failure", 9)] == ["question 37"]


def test_mlflow_gives_a_random_share_of_the_traffic(mlflow):
    sample = open_sample(configured(BUSY | {"max_scan": 40}, "since:7d", score_name="quality"))
    assert "at random" in sample.notes[-1]
    times = [found.timestamp for found in sample.take("baseline", 40)]
    assert min(times) < datetime.now(UTC) - timedelta(days=2.5) < max(times)


def test_mlflow_pages_and_finds_rare_words_tools_and_tags(mlflow):
    assert len(set(ids(iter_traces(configured(BUSY))))) == 120
    with open_search(configured(BUSY | {"max_scan": 8}, "since:7d")) as search:
        for hits in (
            search.like(["ostrich"], 1),
            search.within("tool:refund", 5),
            search.within("tag:vip", 5),
        ):
            assert len(search.fetch(ids(hits))) == 1


def test_a_fork_on_mlflow_gives_both_verdicts(mlflow, whatifd, tmp_path):
    (tmp_path / "score.py").write_text(
        "def score(case):\n    return float('Sorry' not in case.replayed_output.text)\n", "utf-8"
    )
    with Provider(lambda asked: "Sorry" if "Refuse" in asked.system else "answer") as provider:
        assert whatifd("init", "--project", "busy", env=provider.env).returncode == 0
        for prompt, status in (("Be kind.", 0), ("Refuse.", 1)):
            config = {
                "experiment_shape": "regression_check",
                "source": BUSY,
                "target": {"runner": "builtin", "model": "openai/gpt-4o", "fork": "step"},
                "selection": {"score_name": "quality"},
                "change": {"system_prompt": prompt},
                "scorer": {"score_fn": "python:score:score"},
            }
            (tmp_path / "whatifd.config.yaml").write_text(json.dumps(config), "utf-8")
            run = whatifd("fork", env=provider.env)
            assert run.returncode == status, run.stdout + run.stderr


def test_a_replay_writes_no_trace_to_mlflow(mlflow, server, tmp_path):
    instrumented("mlflow_replayed", SWITCHES | {"MLFLOW_TRACKING_URI": server[0]}, tmp_path)
    assert len(list(iter_traces(configured(LIVE)))) == 2
