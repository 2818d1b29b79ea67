"""The other end of a connection."""

import os
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import NamedTuple, Self

import psutil

ABSTRACT = "@"
"""Starts the name of a Unix socket that has no file."""


class Host(NamedTuple):
    address: IPv4Address | IPv6Address
    port: int

    @classmethod
    def of(cls, written: str | bytes, port: int) -> Self:
        address = ip_address(written)
        return cls(getattr(address, "ipv4_mapped", None) or address, port)

    @property
    def is_local(self) -> bool:
        return self.address.is_loopback or self.address.is_unspecified


Peer = Host | str
"""Over TCP, or the name of a Unix socket as `socket_name` gives it."""


def socket_name(written: str, process: psutil.Process) -> str:
    """The same for each way to write it."""
    if written.startswith(ABSTRACT):
        return written.rstrip(ABSTRACT)  # Some programs pad it.
    return os.path.realpath(Path(process.cwd(), written.replace("/proc/self/", f"/proc/{process.pid}/")))


def protocol_of(descriptor: Path) -> bytes:
    """Such as TCPv6, given a socket's file under /proc."""
    return os.getxattr(descriptor, "system.sockprotoname")
