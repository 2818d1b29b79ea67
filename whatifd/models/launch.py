"""Starting the model clients' processes. It imports little, so that a command can do this first."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

_MOST_PROCESSES = 4
_spares: list["Clients"] = []


class Clients:
    """A process that imports Inspect while it waits to be told its model, and then forks the others.

    Attributes:
        sockets: The line to each of them.
    """

    def __init__(self) -> None:
        processes = min(os.cpu_count() or 1, _MOST_PROCESSES) if sys.platform == "linux" else 1
        pairs = [socket.socketpair() for _ in range(processes)]
        self.sockets = [ours for ours, _ in pairs]
        self.environment = dict(os.environ)
        with ExitStack() as handed_over:
            descriptors = [handed_over.enter_context(theirs).fileno() for _, theirs in pairs]
            self._leader = subprocess.Popen(
                [sys.executable, "-P", "-m", "whatifd.models.server", *map(str, descriptors)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=descriptors,
                start_new_session=True,  # Ctrl-C is the parent's to handle.
            )
        assert self._leader.stdin
        self._orders = self._leader.stdin

    def assign(self, model: str, log: Path) -> None:
        with suppress(BrokenPipeError):  # Its death shows on the sockets.
            self._orders.write(json.dumps([model, str(log.absolute())]).encode() + b"\n")

    def end(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._leader.pid, signal.SIGKILL)
        self._leader.wait()
        self._orders.close()


def start_spare() -> None:
    """Begin the slow imports on another core, before it is known whether the run needs them."""
    if os.name == "posix" and (os.cpu_count() or 1) > 1:
        with suppress(OSError):  # It is tried again where it is needed.
            _spares.append(Clients())


def end_spare() -> None:
    while _spares:
        (spare := _spares.pop()).end()
        for each in spare.sockets:
            each.close()


def clients_for(model: str, log: Path) -> Clients:
    """The spare, unless a key or an address may have been set since it started."""
    if _spares and _spares[0].environment != dict(os.environ):
        end_spare()
    clients = _spares.pop() if _spares else Clients()
    clients.assign(model, log)
    return clients
