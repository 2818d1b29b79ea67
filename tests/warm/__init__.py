"""Model processes for tests, forked from one that has already imported Inspect and the SDK.

Those imports take seconds. Only they are shared: each run still has its own processes, with its own
environment, sockets and log, running `whatifd.models.server`.
"""

import socket
import subprocess
import sys
import tempfile
from pathlib import Path


def start_fork_server():
    """Its address, and its process, which imports nothing until first asked and ends when stdin closes."""
    address = str(Path(tempfile.mkdtemp(prefix="warm-"), "socket"))
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        process = subprocess.Popen(
            [sys.executable, "-m", "tests.warm.fork_server", str(listener.fileno())],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    return address, process
