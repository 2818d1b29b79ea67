"""Every address here is a loopback server of the test's own."""

import socket

import pytest

from tests.replay.harness import outcomes, replay
from tests.standins.server import Reply, StandIn
from whatifd.errors import RunStoppedError

CLIENTS = {
    "urllib": "import urllib.request; get = urllib.request.urlopen",
    "httpx": "from httpx import get",
    "asyncio": """import asyncio, httpx; get = lambda url: asyncio.run(httpx.AsyncClient().get(url))""",
    "thread": "import urllib.request as u, concurrent.futures as f; "
    "get = lambda url: f.ThreadPoolExecutor().submit(u.urlopen, url).result()",
}
FETCH = """
def run(trace, config, tools):
    try:
        get(trace.user_message)
    except BaseException:
        return "swallowed"
    return "reached"
"""


class Service(StandIn):
    def handle(self, request):
        return Reply({})


@pytest.fixture
def servers(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with Service() as model, Service() as production:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        monkeypatch.setenv("ORDERS_BASE_URL", production.url)
        yield model, production


@pytest.mark.parametrize("client", CLIENTS)
def test_only_the_model_can_be_reached(agent, servers, client):
    model, production = servers
    folder = agent(CLIENTS[client] + FETCH)
    with pytest.raises(RunStoppedError, match=r"target\.allow_hosts") as stop:
        replay(folder, model.url, production.url, target={"concurrency": 1})
    assert production.url.removeprefix("http://") in stop.value.cause
    assert (len(model.requests), len(production.requests)) == (1, 0)


@pytest.mark.parametrize("entry", ["{url}/orders", "localhost:{port}", "127.0.0.1"])
def test_allowed_hosts(agent, servers, entry):
    url = servers[1].url
    target = {"allow_hosts": [entry.format(url=url, port=url.rpartition(":")[2])]}
    urls = url, url.replace("127.0.0.1", "localhost")
    assert outcomes(replay(agent(CLIENTS["urllib"] + FETCH), *urls, target=target)) == ["reached"] * 2


def test_the_import_is_guarded_and_may_reach_the_trace_source(agent, servers):
    url = servers[1].url
    folder = agent(f"{CLIENTS['urllib']}; get({url!r}){FETCH}")
    with pytest.raises(RunStoppedError):
        replay(folder, url)
    assert not servers[1].requests
    assert outcomes(replay(folder, url, allowed_urls=[url])) == ["reached"]


@pytest.mark.parametrize("client", ["urllib", "asyncio"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_is_no_way_around(agent, servers, monkeypatch, client, scheme):
    production = servers[1]
    # By name, since 127.0.0.1 is where the relay is, and so goes past any proxy.
    allowed, other = (server.url.replace("127.0.0.1", "localhost") for server in servers)
    folder = agent(CLIENTS[client] + FETCH)
    with Service() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("https_proxy", proxy.url)
        with pytest.raises(RunStoppedError, match=production.url.rpartition(":")[2]):
            replay(folder, allowed, other.replace("http", scheme), target={"concurrency": 1})
    assert [request.headers["host"] for request in proxy.requests] == [allowed.removeprefix("http://")]


def test_a_datagram_is_stopped(agent):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.setblocking(False)
        send = f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {server.getsockname()})"
        with pytest.raises(RunStoppedError):
            replay(agent(f"import socket; get = lambda url: {send}{FETCH}"))
        with pytest.raises(BlockingIOError):
            server.recv(1)


def test_a_traced_agent_sends_no_span(agent, servers, monkeypatch):
    langfuse = servers[1]
    for name, value in {"BASE_URL": langfuse.url, "PUBLIC_KEY": "pk-lf-1", "SECRET_KEY": "sk-lf-1"}.items():
        monkeypatch.setenv(f"LANGFUSE_{name}", value)
    folder = agent("""
        import os
        os.environ.update(LANGFUSE_TRACING_ENABLED="true", OTEL_SDK_DISABLED="false")
        from langfuse import Langfuse, observe
        client = Langfuse(tracing_enabled=True)
        @observe
        def answer(question): return "fine"
        def run(trace, config, tools):
            text = answer(trace.user_message)
            client.create_score(name="quality", value=1, trace_id="0" * 32)
            client.flush()
            return text
    """)
    assert outcomes(replay(folder, "a", "b", allowed_urls=[langfuse.url], seconds=20)) == ["fine"] * 2
    assert not langfuse.requests
