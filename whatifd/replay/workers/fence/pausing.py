"""The fence where Linux pauses each connection, so that a forbidden one is never made."""

import errno
import shutil
from pathlib import Path

import psutil

from whatifd.replay.workers.fence.peers import socket_name
from whatifd.replay.workers.fence.reasons import Moment
from whatifd.replay.workers.fence.rules import Fence
from whatifd.replay.workers.fence.seccomp import Connect
from whatifd.replay.workers.fence.sockets import OwnSockets, refusal_at


def suits(argv: list[str]) -> bool:
    """No program whose connections are paused can gain privileges."""
    programs = filter(None, map(shutil.which, " ".join(argv).split()))
    return not any(map(_gains_privileges, map(Path, programs)))


def _gains_privileges(program: Path) -> bool:
    return bool(program.stat().st_mode & 0o4000) or program.resolve().name in ("snap", "podman")


class Pauses:
    """Answers each paused connection.

    Attributes:
        has_missed: A connection went through unchecked, since this system hid where it led.
    """

    def __init__(self, fence: Fence) -> None:
        self._fence, self.has_missed = fence, False

    def error_for(self, connect: Connect) -> int:
        """0 for a connection that may be made. One that may not also stops the run."""
        try:
            if not (peer := connect.peer()) or self._fence.is_relay(peer):
                return 0
            process = psutil.Process(connect.pid)
            peer = socket_name(peer, process) if isinstance(peer, str) else peer
            if not self._fence.forbids(process, peer, OwnSockets()):
                return 0
            if error := refusal_at(peer):
                return error  # The program may be waiting for its own server to start.
            if OwnSockets().has(peer):  # That server has started just now.
                return 0
            program = Path(process.exe()).name
        except (FileNotFoundError, ProcessLookupError, psutil.NoSuchProcess):  # It has ended.
            return 0
        except (OSError, psutil.Error):
            self.has_missed = True
            return 0
        return errno.EACCES if self._fence.stop(program, peer, Moment.BEFORE) else 0
