"""The fence where connections cannot be paused. It finds a forbidden one before a model has replied on it."""

from contextlib import suppress
from pathlib import Path

import psutil

from whatifd.replay.workers.fence.exempt import is_exempt
from whatifd.replay.workers.fence.reasons import Moment
from whatifd.replay.workers.fence.rules import Fence
from whatifd.replay.workers.fence.sockets import Ends, OwnSockets


class Polls:
    def __init__(self, fence: Fence) -> None:
        self._fence, self._own_command = fence, psutil.Process().cmdline()
        self._exempt: dict[psutil.Process, list[str]] = {}
        self._passed: dict[psutil.Process, set[Ends]] = {}

    def poll(self) -> None:
        """Check each TCP connection that a descendant of this process has made since the last poll."""
        if not self._fence.barred_tool():
            return
        processes = (own := OwnSockets()).processes
        self._exempt = {each: self._exempt[each] for each in processes if each in self._exempt}
        self._passed = {each: self._passed.get(each, set()) for each in processes}
        for process in processes:
            with suppress(OSError, psutil.Error):  # It has ended, or is another user's.
                if not self._is_exempt(process):
                    self._fence.stop_container_clients(process.cmdline()[:1])
                    self._check(process, own)

    def _is_exempt(self, process: psutil.Process) -> bool:
        """Known until it becomes another program. The workers are copies of this process."""
        command = process.cmdline()
        if command not in (self._own_command, self._exempt.get(process)):
            if not is_exempt(process):
                return False
            self._exempt[process] = command
        return True

    def _check(self, process: psutil.Process, own: OwnSockets) -> None:
        for ends in own.connections_of(process) - self._passed[process]:
            if self._fence.is_relay(peer := ends[1]):
                continue
            process.suspend()  # To decide may take a lookup of a name, and so longer than a reply.
            try:
                if not self._is_forbidden(process, ends, own):
                    self._passed[process].add(ends)
                elif self._is_certain(process, ends):
                    self._fence.stop(Path(process.exe()).name, peer, Moment.AFTER)
            finally:
                process.resume()

    def _is_forbidden(self, process: psutil.Process, ends: Ends, own: OwnSockets) -> bool:
        return not own.listens_at(ends[0]) and self._fence.forbids(process, ends[1], own)

    def _is_certain(self, process: psutil.Process, ends: Ends) -> bool:
        """A server of its own that had just started or ended would have looked like another's."""
        now = OwnSockets()
        if ends[1].is_local and not (
            ends in now.connections_of(process) and self._is_forbidden(process, ends, now)
        ):
            return False
        return bool(process.cmdline())  # One that is ending has none, and cannot be seen to be exempt.
