"""The fence where connections cannot be paused. Every address is a loopback server of the test's."""

import ctypes
import errno
import os
import socket
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from shutil import copy, which

import pytest

from tests.project import codes, finding
from tests.replay.relay.conftest import PLAIN, UNWATCHED, before_the_loop, needs_the_fence

pytestmark = needs_the_fence
# The numbers of the `seccomp` and `pread64` calls.
CALLS = {"x86_64": (317, 17), "aarch64": (277, 67)}
LOAD, JUMP_IF_EQUAL, RETURN, ALLOW, FAIL = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000
HOLD = "import time; time.sleep(0.5)"
OWN_SERVER = f"""
import socket
with socket.create_server(("127.0.0.1", 0)) as server:
    with socket.create_connection(server.getsockname()), server.accept()[0]:
        {HOLD}
        server.close()
        {HOLD}
"""


def add_filter(steps, *, flags):
    """To this thread and all that it starts."""
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc = ctypes.CDLL(None)
    libc.prctl(38, 1, 0, 0, 0)  # No new privileges.
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    result = libc.syscall(CALLS[os.uname().machine][0], 1, flags, program)
    assert result >= 0
    return result


def without_seccomp(project, **sections):
    """As in a container whose runtime has a listener already, so that Linux refuses a second."""

    def run():
        with os.fdopen(add_filter([(RETURN, 0, 0, ALLOW)], flags=8)):
            return project.run(**sections)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()


def with_hidden_memory(project, **sections):
    """Each `pread` beyond 4 GB fails, and only a process's memory is read there."""
    steps = [
        (LOAD, 0, 0, 0),
        (JUMP_IF_EQUAL, 0, 3, CALLS[os.uname().machine][1]),
        (LOAD, 0, 0, 44),  # The upper half of the offset.
        (JUMP_IF_EQUAL, 1, 0, 0),
        (RETURN, 0, 0, FAIL | errno.EPERM),
        (RETURN, 0, 0, ALLOW),
    ]
    with ThreadPoolExecutor(1, initializer=lambda: add_filter(steps, flags=0)) as thread:
        return thread.submit(project.run, **sections).result()


def through_podman(project, *, target):
    """A copy of bash stands for it."""
    podman = copy(which("bash"), project.folder / "podman")
    return project.run(target={"runner": f"command:{podman} -c '{target['runner'].partition(':')[2]}'"})


@pytest.fixture
def slow_model(provider):
    """It takes half a second to ask for a tool."""
    usual = provider.model
    provider.model = lambda asked: usual(asked) if asked.results else time.sleep(0.5) or usual(asked)
    return provider


def holding(service):
    port = service.url.rpartition(":")[2]
    return f"import socket; held = socket.create_connection(('127.0.0.1', {port})); {HOLD}"


@pytest.mark.parametrize("run", [without_seccomp, with_hidden_memory, through_podman])
def test_a_fixed_address_is_stopped_before_the_model_has_replied(agent, slow_model, run):
    project = agent(before_the_loop(f"import client; client.URL = {slow_model.url + '/v1'!r}"))
    report = run(project, target=UNWATCHED)
    assert (project.tools_run(), report.verdict_state) == (0, "inconclusive")
    message = finding(report, "relay_bypassed").message
    assert ("may have been sent" in message, "Nothing was sent" in message) == (True, False)
    assert (run(agent(), target=UNWATCHED).verdict_state, project.tools_run()) == ("ship", 0)


def test_so_is_a_second_client_in_a_process_that_began_as_a_watched_one(agent, slow_model):
    project = agent(before_the_loop(f"loop(message); import client; client.URL = {slow_model.url + '/v1'!r}"))
    project.write("first.py", f"import os, sys; {HOLD}; os.execl(*[sys.executable] * 2, '-S', 'agent.py')")
    report = without_seccomp(
        project, target={"runner": f"command:{sys.executable} first.py", "concurrency": 2}
    )
    assert (project.tools_run(), "relay_bypassed" in codes(report)) == (0, True)


def test_another_host_is_stopped_until_it_is_allowed(agent, service):
    project = agent(before_the_loop(holding(service)))
    stop = finding(without_seccomp(project, target=UNWATCHED), "relay_bypassed")
    assert "the tool may really have run" in stop.message
    assert without_seccomp(project, target={"allow_hosts": [service.url]}).verdict_state == "ship"


@pytest.mark.parametrize("is_in_a_script", [False, True])
def test_a_container_is_known_by_its_client(agent, is_in_a_script):
    """A copy of bash stands for it, which is slow to start the agent until it is allowed."""
    project = agent()
    docker, wait = copy(which("bash"), project.folder / "docker"), "test -e allowed.out || sleep 30"
    command = f"{docker} -c '{wait}; touch started.out; {sys.executable} -S agent.py; true'"
    project.write("start.sh", command)
    target = {"runner": f"command:{'sh start.sh' if is_in_a_script else command}"}
    stop = finding(without_seccomp(project, target=target), "relay_bypassed")
    assert ("--network host" in stop.fix, (project.folder / "started.out").exists()) == (True, False)
    project.write("allowed.out", "")
    allowed = target | {"allow_hosts": ["/var/run/docker.sock"]}
    assert without_seccomp(project, target=allowed).verdict_state == "ship"


def test_a_watched_program_may_reach_it(agent, service):
    target = {"runner": f"command:{sys.executable} agent.py"}
    assert without_seccomp(agent(before_the_loop(holding(service))), target=target).verdict_state == "ship"


def test_both_ends_of_a_connection_to_its_own_server_pass(agent):
    assert without_seccomp(agent(OWN_SERVER + PLAIN), target=UNWATCHED).verdict_state == "ship"


def test_so_does_a_connection_that_comes_in_from_outside(agent, service):
    """The service calls the agent back, and keeps that connection open."""
    callers = []
    answer = service.handle
    service.handle = lambda request: (
        callers.append(socket.create_connection(("127.0.0.1", int(request.path[1:])))) or answer(request)
    )
    source = (
        "import socket, urllib.request; server = socket.create_server(('127.0.0.1', 0))\n"
        f"urllib.request.urlopen(f'{service.url}/{{server.getsockname()[1]}}')\n"
        f"caller = server.accept(); {HOLD}\n"
    )
    report = without_seccomp(agent(source + PLAIN), target=UNWATCHED | {"allow_hosts": [service.url]})
    for caller in callers:
        caller.close()
    assert (report.verdict_state, len(callers)) == ("ship", 40)
