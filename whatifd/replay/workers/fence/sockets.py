"""Who holds a socket at an address: the agent's own processes, another program or nobody."""

import errno
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil

from whatifd.replay.workers.fence.peers import ABSTRACT, Host, Peer, protocol_of, socket_name

Ends = tuple[Host, Host]
"""A connection's own end, and its other end."""


class OwnSockets:
    """Those of this process's descendants, as they were when first asked for."""

    def has(self, peer: Peer) -> bool:
        """Whether one listens there, or is one end of a connection there."""
        if isinstance(peer, str):
            return peer in self._unix_names()
        return peer.is_local and any(_is_at(peer, each) for _, each in self._tcp)

    def listens_at(self, host: Host) -> bool:
        return _listens_at(host, (each for _, each in self._tcp))

    def connections_of(self, process: psutil.Process) -> set[Ends]:
        """Those over TCP that are open."""
        if not _may_use_tcp(process):
            return set()
        found = (
            each for pid, each in self._tcp if pid == process.pid and each.status == psutil.CONN_ESTABLISHED
        )
        return {(Host.of(*each.laddr), Host.of(*each.raddr)) for each in found if each.laddr and each.raddr}

    @cached_property
    def processes(self) -> list[psutil.Process]:
        return psutil.Process().children(recursive=True)

    @cached_property
    def _tcp(self) -> list[tuple[int | None, Any]]:
        if sys.platform == "linux":  # There, to ask of one process takes as long as to ask of all.
            pids = {process.pid for process in self.processes}
            return [(each.pid, each) for each in psutil.net_connections("tcp") if each.pid in pids]
        found: list[tuple[int | None, Any]] = []  # On macOS, only root may ask of all.
        for process in self.processes:
            with suppress(psutil.Error):
                found += [(process.pid, each) for each in process.net_connections("tcp")]
        return found

    def _unix_names(self) -> Iterator[str]:
        for process in self.processes:
            with suppress(psutil.Error):
                names = (str(each.laddr) for each in process.net_connections("unix") if each.laddr)
                yield from (socket_name(name, process) for name in names)


def refusal_at(peer: Peer) -> int:
    """The errno of a connection there, if nothing listens, or else 0. It reaches no listener. Linux only."""
    if isinstance(peer, Host):
        is_open = not peer.is_local or _listens_at(peer, psutil.net_connections("tcp"))
    elif peer.startswith(ABSTRACT):
        is_open = any(str(each.laddr).rstrip(ABSTRACT) == peer for each in psutil.net_connections("unix"))
    else:
        # No table lists a socket that is mounted into a container, but Linux says if its type is another.
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe, suppress(OSError):
            if (error := probe.connect_ex(peer)) in (errno.ENOENT, errno.ECONNREFUSED):
                return error
        return 0
    return 0 if is_open else errno.ECONNREFUSED


def _listens_at(host: Host, connections: Iterable[Any]) -> bool:
    return any(each.status == psutil.CONN_LISTEN and _is_at(host, each) for each in connections)


def _is_at(host: Host, connection: Any) -> bool:
    """Whether the own end of one of psutil's connections is at that address."""
    if not connection.laddr or connection.laddr.port != host.port:
        return False
    bound = Host.of(*connection.laddr).address
    if bound.is_unspecified:
        return bound.version >= host.address.version  # An IPv6 socket takes IPv4 too.
    return bound == host.address or (host.address.is_unspecified and bound.is_loopback)


def _may_use_tcp(process: psutil.Process) -> bool:
    """Far cheaper than to list connections, and false for a shell that only waits for the agent."""
    if sys.platform != "linux":
        return True
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(OSError):  # It is no socket.
            if b"TCP" in protocol_of(descriptor):
                return True
    return False
