"""Programs that cannot be watched, here Python under -S. Every address is a loopback server of the test's."""

import sys
from shutil import copy, which

import pytest

from tests.project import codes, finding, trace
from tests.replay.relay.conftest import PLAIN, UNWATCHED, before_the_loop, needs_the_fence

pytestmark = needs_the_fence
OWN_SERVER = """
import socket
with socket.socket() as server:
    server.bind(("127.0.0.1", 0))
    assert socket.socket().connect_ex(server.getsockname())
    server.listen()
    socket.create_connection(server.getsockname()).close()
"""


@pytest.mark.parametrize(
    "command",
    [
        f"{sys.executable} -S agent.py",
        f"{sys.executable} -X utf8 -Wignore::UserWarning -uE agent.py",
        f"sh -c 'env -u PYTHONPATH {sys.executable} agent.py || echo Sorry'",
    ],
    ids=["itself", "after options with values", "in a script that hides the error"],
)
def test_a_fixed_address_is_stopped_before_the_model_can_ask_for_a_tool(agent, provider, command):
    project = agent(
        PLAIN.replace("def run", f"import client\nclient.URL = {provider.url + '/v1'!r}\ndef run")
    )
    report = project.run(target={"runner": f"command:{command}"})
    assert (report.verdict_state, project.tools_run(), provider.requests) == ("inconclusive", 0, [])
    assert provider.url.removeprefix("http://") in finding(report, "relay_bypassed").message


def test_so_is_a_sub_agent_behind_a_router_that_keeps_to_the_relay(agent, provider):
    router = (
        "chat([{'role': 'user', 'content': message}], tools=[{**TOOLS[0], 'function': {'name': 'to_desk'}}])"
    )
    provider.model, usual = lambda asked: usual(asked) if asked.system else "Desk", provider.model
    project = agent(before_the_loop(f"{router}; import client; client.URL = {provider.url + '/v1'!r}"))
    assert ("relay_bypassed" in codes(project.run(target=UNWATCHED)), project.tools_run()) == (True, 0)
    assert len(provider.asked) == 1


def test_a_tool_that_its_own_code_calls_over_the_network_is_stopped(agent, service):
    source = PLAIN.replace("loop(message)", f"urllib.request.urlopen({service.url!r}).read()")
    assert "relay_bypassed" in codes(agent(source).run(target=UNWATCHED))
    assert service.requests == []


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_host_that_it_needs_first_can_be_allowed(agent, service, host):
    project = agent(before_the_loop(f"urllib.request.urlopen({service.url!r})"))
    port = service.url.rpartition(":")[2]
    assert (
        f'allow_hosts: ["127.0.0.1:{port}"]' in finding(project.run(target=UNWATCHED), "relay_bypassed").fix
    )
    assert "relay_bypassed" in codes(project.run(target={"allow_hosts": [f"{host}:1"]}))
    assert project.run(target={"allow_hosts": [f"{host}:{port}"]}).verdict_state == "ship"


def test_a_second_client_is_stopped_after_the_first_has_offered_the_tools(agent, provider):
    second = "loop(message); import client; client.URL = %s"
    project = agent(before_the_loop(second % repr(provider.url + "/v1")))
    report = project.run(target=UNWATCHED)
    assert (project.tools_run(), report.verdict_state) == (0, "inconclusive")
    assert "Nothing was sent" in finding(report, "relay_bypassed").message
    assert agent(before_the_loop(second % "URL")).run(target=UNWATCHED).verdict_state == "ship"
    assert project.tools_run() == 0


def test_so_is_a_tool_that_is_offered_and_that_its_own_code_calls_too(agent, service):
    source = PLAIN.replace("loop(message)", f"[loop(message), urllib.request.urlopen({service.url!r})][0]")
    report = agent(source).run(target=UNWATCHED)
    assert (service.requests, "relay_bypassed" in codes(report)) == ([], True)
    assert agent(source).run(target={"allow_hosts": [service.url], **UNWATCHED}).verdict_state == "ship"
    assert len(service.requests) == 40


def test_a_tool_that_no_trace_knows_raises_the_fence_once_it_is_offered(agent, provider):
    first = "chat([{'role': 'user', 'content': message}], tools=TOOLS)"
    provider.model, usual = lambda asked: usual(asked) if asked.system else "Hello", provider.model
    project = agent(before_the_loop(f"{first}; import client; client.URL = {provider.url + '/v1'!r}"))
    project.traces(trace(number, model="gpt-4o-mini") for number in range(20))
    report = project.run(target=UNWATCHED)
    assert (project.tools_run(), "relay_bypassed" in codes(report)) == (0, True)


def test_an_agent_without_tools_is_not_fenced_in(agent, service):
    asks = "chat([{'role': 'system', 'content': PROMPT}, {'role': 'user', 'content': message}])['content']"
    project = agent(
        before_the_loop(f"urllib.request.urlopen({service.url!r})").replace("loop(message)", asks)
    )
    project.traces(trace(number, model="gpt-4o-mini") for number in range(20))
    assert (project.run(target=UNWATCHED).verdict_state, len(service.requests)) == ("ship", 40)


def test_a_tool_that_may_run_needs_no_fence(agent, service):
    project = agent(before_the_loop(f"urllib.request.urlopen({service.url!r})"))
    assert "relay_bypassed" not in codes(project.run(target=UNWATCHED | {"tools": {"*": {"run": True}}}))
    assert service.requests


def test_it_may_wait_for_and_use_a_server_of_its_own(agent):
    assert agent(OWN_SERVER + PLAIN).run(target=UNWATCHED).verdict_state == "ship"


def test_a_server_of_its_own_on_the_same_port_does_not_vouch_for_the_model(agent, provider):
    own = f"import socket; own = socket.create_server(('127.0.0.2', {provider.url.rpartition(':')[2]}))"
    project = agent(before_the_loop(f"{own}; import client; client.URL = {provider.url + '/v1'!r}"))
    report = project.run(target=UNWATCHED | {"concurrency": 1})
    assert (project.tools_run(), "relay_bypassed" in codes(report)) == (0, True)


@pytest.mark.parametrize("first", ["", "node -e 'fetch(process.argv[1])' $0; "], ids=["python", "node"])
def test_watched_programs_are_not_fenced_in(agent, service, first):
    if first and not which("node"):
        pytest.skip("Node is not installed.")
    project = agent(before_the_loop(f"urllib.request.urlopen({service.url!r})"))
    runner = f'command:sh -c "{first}{sys.executable} agent.py" {service.url}'
    assert project.run(target={"runner": runner}).verdict_state == "ship"
    assert len(service.requests) == (80 if first else 40)


@pytest.mark.skipif(not which("node"), reason="Node is not installed.")
def test_node_with_an_empty_environment_is_not_watched(agent, service):
    runner = f"command:env -i {which('node')} -e 'fetch(process.argv[1])' {service.url}"
    assert ("relay_bypassed" in codes(agent().run(target={"runner": runner})), service.requests) == (True, [])


@pytest.mark.parametrize(
    ("command", "may_fetch"),
    [
        ("git-remote-http fetch", True),
        ("github-agent fetch", False),
        ("ruby3.3 bin/bundle install", True),
        ("ruby -x bin/bundle install", True),
        ("ruby bin/bundle exec agent.rb", False),
        ("php composer.phar install", True),
        ("php composer.phar run agent", False),
    ],
)
def test_only_a_build_may_fetch_packages(agent, service, command, may_fetch):
    """A copy of bash stands for each program."""
    project, (program, script, *_) = agent(), command.replace("-x", "").split()
    copy(which("bash"), project.folder / program)
    project.write(script, f"exec 3<>/dev/tcp/127.0.0.1/{service.url.rpartition(':')[2]}")
    report = project.run(target={"runner": f"command:sh -c './{command}; exec {sys.executable} -S agent.py'"})
    assert ("relay_bypassed" not in codes(report)) == may_fetch


@pytest.mark.parametrize("allowed", ["*.example.com", "db-*.example.com", "localhost"])
def test_a_wide_entry_allows_a_service_but_not_the_model(agent, provider, service, allowed):
    direct = f"urllib.request.urlopen({service.url!r}); import client; client.URL = {provider.url + '/v1'!r}"
    project = agent(before_the_loop(direct))
    stop = finding(project.run(target=UNWATCHED | {"allow_hosts": [allowed]}), "relay_bypassed")
    assert (len(service.requests), provider.requests, project.tools_run()) == (1, [], 0)
    assert ("its model's address" in stop.message, "allow_hosts" in stop.fix) == (True, False)


def test_nobody_is_told_to_allow_a_proxy(agent, service, monkeypatch):
    monkeypatch.setenv("https_proxy", service.url)
    project = agent(before_the_loop(f"urllib.request.urlopen({service.url!r})"))
    stop = finding(project.run(target=UNWATCHED), "relay_bypassed")
    assert ("your proxy" in stop.message, "allow_hosts" in stop.fix) == (True, False)
