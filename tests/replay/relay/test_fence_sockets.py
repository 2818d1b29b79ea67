"""Unix sockets of programs that cannot be watched. Every socket is the test's own, and so is each daemon."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

import pytest

from tests.project import codes, finding
from tests.replay.relay.conftest import PLAIN, UNWATCHED, needs_the_fence

pytestmark = needs_the_fence
# Like `docker run`, it passes on only the variables that it is told to.
CLIENT = """
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as daemon:
    daemon.connect(%r)
    daemon.sendall(json.dumps([input(), {name: os.environ[name] for name in sys.argv[1:]}]).encode() + b"\\n")
    print(daemon.makefile().read())
"""
OWN_SERVER = """
import os, socket
name = %s
with socket.socket(socket.AF_UNIX) as server:
    assert socket.socket(socket.AF_UNIX).connect_ex(name)
    server.bind(name)
    assert socket.socket(socket.AF_UNIX).connect_ex(name)
    server.listen()
    socket.socket(socket.AF_UNIX).connect(name if name[0] == "\\0" else os.path.abspath(name))
"""


@pytest.fixture
def sockets():
    """A folder whose path is short enough for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder).resolve()


@pytest.fixture
def daemon(agent, provider):
    """Call it with a socket's name. There it starts the agent, whose own settings lead to the model."""
    project = agent()

    class Handler(StreamRequestHandler):
        def handle(self):
            message, env = json.loads(self.rfile.readline())
            command, env = [sys.executable, "-S", "agent.py"], provider.env | env
            self.wfile.write(
                subprocess.check_output(command, input=message.encode(), env=env, cwd=project.folder)
            )

    with ExitStack() as stack:

        def listening(name):
            server = stack.enter_context(ThreadingUnixStreamServer(name, Handler, bind_and_activate=False))
            server.request_queue_size = 64
            server.server_bind()
            server.server_activate()
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(server.shutdown)
            project.write("start.py", CLIENT % name)
            project.set(target={"runner": f"command:{sys.executable} -S start.py"})
            return project

        yield listening


def test_a_container_needs_the_relays_address_and_then_its_daemon_allowed(daemon, provider, sockets):
    project = daemon(path := str(sockets / "docker.sock"))
    report = project.run()
    assert (project.tools_run(), provider.requests) == (0, [])
    fix = finding(report, "relay_bypassed").fix
    assert "--network host -e OPENAI_BASE_URL -e ANTHROPIC_BASE_URL" in fix
    assert f'allow_hosts: ["{path}"]' in fix
    mended = {"runner": f"command:{sys.executable} -S start.py OPENAI_BASE_URL", "allow_hosts": [path]}
    assert (project.run(target=mended).verdict_state, project.tools_run()) == ("ship", 0)


@pytest.mark.parametrize("kind", ["abstract", "linked"])
def test_any_other_daemon_is_stopped_until_it_is_allowed(daemon, sockets, kind):
    (sockets / "link").symlink_to(sockets)
    name = f"\0whatifd-test-{os.urandom(8).hex()}" if kind == "abstract" else str(sockets / "link/jobs")
    project = daemon(name)
    report = project.run()
    assert project.tools_run() == 0
    assert "docker" not in finding(report, "relay_bypassed").fix
    runner = f"command:{sys.executable} -S start.py OPENAI_BASE_URL"
    report = project.run(target={"runner": runner, "allow_hosts": [name.replace("\0", "@")]})
    assert (report.verdict_state, project.tools_run()) == ("ship", 0)


def test_a_daemon_in_another_network_namespace_is_stopped_too(agent, sockets):
    """As when its socket is mounted into a container, where no table lists it."""
    if subprocess.run(["sh", "-c", "unshare -rn true"], capture_output=True, check=False).returncode:
        pytest.skip("This system cannot make a network namespace.")
    path = str(sockets / "docker.sock")
    listen = (
        f"import socket; s = socket.socket(socket.AF_UNIX); s.bind({path!r}); s.listen(99); print(); input()"
    )
    command = ["unshare", "-rn", sys.executable, "-uc", listen]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        project = agent(f"import socket; socket.socket(socket.AF_UNIX).connect({path!r})\n{PLAIN}")
        assert "relay_bypassed" in codes(project.run(target=UNWATCHED))
        server.communicate(b"\n")


@pytest.mark.parametrize(
    "name",
    ["f'{os.urandom(8).hex()}.out'", "f'\\0whatifd-test-{os.urandom(8).hex()}'"],
    ids=["file", "abstract"],
)
def test_it_may_wait_for_and_use_a_socket_of_its_own(agent, sockets, name):
    source = f"import os; os.chdir({str(sockets)!r})" + OWN_SERVER % name + PLAIN
    assert agent(source).run(target=UNWATCHED).verdict_state == "ship"


def test_it_may_try_a_socket_that_a_daemon_left_behind(agent, sockets):
    with socket.socket(socket.AF_UNIX) as ended:
        ended.bind(path := str(sockets / "docker.sock"))
    source = f"import socket; assert socket.socket(socket.AF_UNIX).connect_ex({path!r})\n{PLAIN}"
    assert agent(source).run(target=UNWATCHED).verdict_state == "ship"


def test_it_may_use_a_socket_of_the_system(agent):
    """An abstract name of a session's D-Bus is the only such place where a test can listen."""
    name = f"\0/tmp/dbus-whatifd-test-{os.urandom(8).hex()}"
    with socket.socket(socket.AF_UNIX) as bus:
        bus.bind(name)
        bus.listen(100)
        source = f"import socket; socket.socket(socket.AF_UNIX).connect({name!r})\n{PLAIN}"
        assert agent(source).run(target=UNWATCHED).verdict_state == "ship"
