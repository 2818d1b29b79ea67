"""Processes for tests, forked from ones that have already made the slow imports.

A model process's take seconds, and the command's take most of a short run. Only they are shared: each run
still has its own processes, with its own environment, streams, sockets and log.
"""

import socket
import subprocess
import sys
import tempfile
from pathlib import Path


def start_fork_server(module="fork_server", *arguments):
    """Its address, and its process, which imports nothing until first asked and ends when stdin closes."""
    address = str(Path(tempfile.mkdtemp(prefix="warm-"), "socket"))
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        process = subprocess.Popen(
            [sys.executable, "-m", f"tests.warm.{module}", str(listener.fileno()), *arguments],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    return address, process
