"""Forks the installed command for each request from `client.py`, with whatifd already imported."""

import gc
import os
import runpy
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from tests.warm import redirect
from tests.warm.serving import serve

_MODULES = (
    "whatifd.api",
    "whatifd.cli.diff",
    "whatifd.cli.fork",
    "whatifd.cli.impact",
    "whatifd.cli.init",
    "whatifd.cli.traces",
    "whatifd.replay.runners.process",
    "whatifd.report.html",
    "whatifd.report.markdown",
    "whatifd.report.terminal",
)


def warm_up(arguments):
    for name in _MODULES:
        import_module(name)


def run_command(arguments, descriptors, connection):
    """Tell the client the command's exit status, or kill the command if the client ends first."""
    if command := os.fork():
        threading.Thread(target=_kill_at_end, args=(connection, command), daemon=True).start()
        connection.sendall(str(os.waitstatus_to_exitcode(os.waitpid(command, 0)[1])).encode())
        return
    connection.close()
    for stream, descriptor in enumerate(descriptors):
        os.dup2(descriptor, stream)
        os.close(descriptor)
    sys.argv = arguments
    sys.path[0] = str(Path(arguments[0]).parent)
    gc.enable()
    runpy.run_path(arguments[0], run_name="__main__")


def _kill_at_end(connection, command):
    with suppress(OSError):
        connection.recv(1)
        os.kill(command, signal.SIGKILL)


if __name__ == "__main__":
    subprocess.Popen = redirect.redirected_popen(sys.argv[2])
    serve(warm_up, run_command)
