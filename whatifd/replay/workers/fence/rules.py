"""Which connections a program that cannot be watched may make, and stopping the run at any other.

Such a program may have a fixed address for its model, and would then run the tools that the model asks for.
"""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import psutil

from whatifd.replay.workers.addresses import Door
from whatifd.replay.workers.descendants import kill_descendants
from whatifd.replay.workers.fence.allowed import Allowed
from whatifd.replay.workers.fence.exempt import is_exempt
from whatifd.replay.workers.fence.peers import Peer
from whatifd.replay.workers.fence.reasons import (
    CONTAINER_CLIENTS,
    CONTAINER_SOCKET,
    TOOL,
    Moment,
    early_file,
    reason,
)
from whatifd.replay.workers.fence.sockets import OwnSockets
from whatifd.replay.workers.plan import Launch
from whatifd.replay.workers.startup.sitecustomize import BARRED_VARIABLE, leave_reason

_DOCKER = "/var/run/docker.sock"


class Fence:
    """Lives in the supervisor. The file of barred tools says whether it is up."""

    def __init__(self, launch: Launch) -> None:
        door = Door()
        self._rules, self._relay = Path(launch.env[BARRED_VARIABLE]), door.address
        self._allowed = Allowed(launch.allowed, models=door.endpoints.values())
        self._allows_containers = any(map(CONTAINER_SOCKET.search, launch.allowed))

    def barred_tool(self) -> str | None:
        """One that the fence is up for, or `TOOL` before the agent's tools are known."""
        return json.loads(self._rules.read_bytes())["fenced_for"] if self._rules.exists() else TOOL

    def is_relay(self, peer: Peer) -> bool:
        return not isinstance(peer, str) and (str(peer.address), peer.port) == self._relay

    def forbids(self, process: psutil.Process, peer: Peer, own: OwnSockets) -> bool:
        if self.is_relay(peer) or not self.barred_tool() or is_exempt(process):
            return False
        return not (self._allowed.has(peer) or own.has(peer))

    def stop_container_clients(self, programs: Iterable[str]) -> None:
        """Where Unix sockets cannot be seen, the client's name must do."""
        names = (Path(program).name for program in programs)
        if not self._allows_containers and (name := next((n for n in names if n in CONTAINER_CLIENTS), None)):
            self.stop(name, _DOCKER, Moment.PLANNED)

    def stop(self, program: str, peer: Peer, moment: Moment) -> bool:
        """Stop the run over a forbidden connection. False if that must wait until the tools are known."""
        if not (tool := self.barred_tool()):
            return False
        if tool == TOOL:
            # The first replay could use this connection.
            moment = moment if moment is Moment.PLANNED else Moment.AT_START
            noted = reason(program, peer, self._allowed, tool=tool, moment=moment)
            (draft := self._rules.with_suffix(".noted")).write_text(json.dumps(noted), encoding="utf-8")
            draft.replace(early_file(self._rules))
            return False
        leave_reason("relay_bypassed", *reason(program, peer, self._allowed, tool=tool, moment=moment))
        kill_descendants(os.getpid())
        return True


def is_wanted(launch: Launch) -> bool:
    """A runner that makes lookups may call any model."""
    return bool(launch.argv) and not launch.lookups and "*" not in launch.allowed
