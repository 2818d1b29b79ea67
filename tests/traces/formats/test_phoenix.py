"""The Phoenix adapter. The `external` tests start the server that PHOENIX_PYTHON's environment holds."""

import json
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tests.standins.server import Reply, StandIn
from tests.traces.formats.checks import assert_scenario
from tests.traces.formats.scenario import recorded
from whatifd.errors import SourceError
from whatifd.traces.live.phoenix import fetch_phoenix_traces, phoenix_url

PYTHON = os.environ.get("PHOENIX_PYTHON", sys.executable)
START = datetime(2020, 1, 1, tzinfo=UTC)
# Phoenix opens its gRPC port on every interface, and has no setting to keep it shut.
SERVE = """
from phoenix.server.grpc_server import GrpcServer
async def stay_shut(self): pass
GrpcServer.__aenter__ = stay_shut
from phoenix.server.main import main
main()
"""


def fetch(project, until=None, max_scan=100):
    return list(fetch_phoenix_traces(project=project, since=START, until=until, max_scan=max_scan))


def test_the_address_must_be_given(monkeypatch):
    with pytest.raises(SourceError, match="PHOENIX_ENDPOINT"):
        phoenix_url()
    monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", "http://127.0.0.1:6006/v1/traces")
    assert phoenix_url() == "http://127.0.0.1:6006"


class Refusing(StandIn):
    def __init__(self, reply):
        super().__init__()
        self.reply = reply

    def handle(self, request):
        return self.reply


@pytest.mark.parametrize("reply", [Reply(b"secret", 401), Reply(b"secret", 500), Reply(b"<p>secret"), None])
def test_a_failing_server_gives_a_clear_error(reply, monkeypatch):
    pytest.importorskip("phoenix.client")
    monkeypatch.setattr(time, "sleep", lambda _: None)
    with Refusing(reply) as server, pytest.raises(SourceError, match="Phoenix") as raised:
        monkeypatch.setenv("PHOENIX_ENDPOINT", server.url)
        monkeypatch.setenv("PHOENIX_API_KEY", "secret")
        fetch("shop")
    assert "secret" not in str(raised.value)
    assert server.requests[0].headers["authorization"] == "Bearer secret"


def eventually(attempt):
    deadline = time.monotonic() + 240
    while True:
        try:
            return attempt()
        except Exception:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    import httpx

    folder = tmp_path_factory.mktemp("phoenix")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = {
        "HOME": str(folder),
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_WORKING_DIR": str(folder),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
        "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    }
    with subprocess.Popen([PYTHON, "-c", SERVE, "serve"], env=env, cwd=folder) as process:
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as http:
                eventually(lambda: process.poll() is not None or http.get("/healthz").raise_for_status())
                assert process.poll() is None, "Phoenix did not start"
                yield http
        finally:
            process.terminate()


@pytest.fixture
def phoenix(server, monkeypatch):
    monkeypatch.setenv("PHOENIX_ENDPOINT", str(server.base_url))
    return server


def arrived(http, project, count):
    assert len(http.get(f"/v1/projects/{project}/spans?limit=1000").json()["data"]) == count


@pytest.mark.external
@pytest.mark.parametrize("library", ["openinference", "pydantic_ai"])
def test_whole_traces_come_with_their_annotations(phoenix, whatifd, tmp_path, library):
    from google.protobuf.json_format import ParseDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    from phoenix.client import Client

    project, batches = f"shop {library}", recorded(library)
    for batch in batches:
        request = ParseDict(batch, ExportTraceServiceRequest())
        request.resource_spans[0].resource.attributes.add(
            key="openinference.project.name"
        ).value.string_value = project
        headers = {"content-type": "application/x-protobuf"}
        phoenix.post("/v1/traces", content=request.SerializeToString(), headers=headers).raise_for_status()
    eventually(lambda: arrived(phoenix, project, len(batches)))
    span, client = request.resource_spans[0].scope_spans[0].spans[0], Client(http_client=phoenix)
    client.spans.add_span_annotation(span_id=span.span_id.hex(), annotation_name="tone", score=0, sync=True)
    client.traces.add_trace_annotation(
        trace_id=span.trace_id.hex(), annotation_name="quality", score=0.9, sync=True
    )

    (trace,) = fetch(project, until=datetime(2100, 1, 1, tzinfo=UTC))
    assert_scenario(trace)
    assert (trace.trace_id, trace.scores) == (span.trace_id.hex(), {"tone": 0, "quality": 0.9})

    config = {"source": {"adapter": "phoenix", "project": project}, "target": {"runner": "builtin"}}
    config["selection"] = {"baseline_cohort": {"limit": 5, "filter": "since:2020-01-01"}}
    (tmp_path / "config.yaml").write_text(
        json.dumps({"experiment_shape": "regression_check", **config}), "utf-8"
    )
    run = whatifd("traces", "--config", "config.yaml", "--jsonl")
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout)["messages"] == trace.messages


@pytest.mark.external
def test_a_limited_scan_is_spread_over_the_window(phoenix):
    from phoenix.client import Client

    days = [0] * 5 + [5] * 150 + [9] * 150
    spans = [
        {
            "name": "chat",
            "context": {"trace_id": f"{index + 1:032x}", "span_id": f"{index + 1:016x}"},
            "span_kind": "CHAIN",
            "status_code": "OK",
            "attributes": {"input.value": "Hi", "output.value": "Hello"},
            **dict.fromkeys(("start_time", "end_time"), (START + timedelta(day, index)).isoformat()),
        }
        for index, day in enumerate(days)
    ]
    Client(http_client=phoenix).spans.log_spans(project_identifier="busy", spans=spans)
    eventually(lambda: arrived(phoenix, "busy", len(days)))
    until = START + timedelta(10)
    assert len(fetch("busy", until, max_scan=1000)) == len(days)
    assert Counter(trace.timestamp.day for trace in fetch("busy", until, max_scan=105)) == {
        1: 5,
        6: 50,
        10: 50,
    }


@pytest.mark.external
def test_an_unknown_project_is_named(phoenix):
    with pytest.raises(SourceError, match="no project 'nope'"):
        fetch("nope")


@pytest.mark.parametrize(("status", "requests"), [(503, 6), (429, 6), (401, 1)])
def test_an_outage_is_tried_again_and_a_refusal_is_not(status, requests, monkeypatch):
    pytest.importorskip("phoenix.client")
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    with Refusing(Reply({}, status, {"retry-after": "3"} if status == 429 else {})) as server:
        monkeypatch.setenv("PHOENIX_ENDPOINT", server.url)
        with pytest.raises(SourceError, match="Phoenix"):
            fetch("shop")
    assert len(server.requests) == requests
    assert (set(waits) == {3}) is (status == 429)
