"""Having Linux pause each `connect` of some processes until another process lets it through.

See seccomp_unotify(2). It needs no privilege, and works whatever language a program is in.
"""

import ctypes
import fcntl
import os
import select
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from whatifd.replay.workers.fence.peers import ABSTRACT, Host, Peer, protocol_of

# For each machine: its audit code, and the numbers of its `seccomp` and `connect` calls.
_MACHINES = {"x86_64": (0xC000003E, 317, 42), "aarch64": (0xC00000B7, 277, 203)}
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1
# The second does nothing here, but a kernel that knows it (5.7) can also let a paused call go on.
_NEW_LISTENER, _TSYNC_ESRCH = 8, 16
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTICE, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_LONGEST_ADDRESS = 110


class Connect(NamedTuple):
    """A paused call of `connect`. `pid` is the id of its thread."""

    pid: int
    descriptor: int
    pointer: int
    length: int

    def peer(self) -> Peer | None:
        """`None` unless the socket is TCP or Unix. Raises `OSError` if the process cannot be read."""
        protocol = protocol_of(Path(f"/proc/{self.pid}/fd/{self.descriptor}"))
        if b"TCP" not in protocol and b"UNIX" not in protocol:
            return None
        with Path(f"/proc/{self.pid}/mem").open("rb", buffering=0) as memory:
            raw = os.pread(memory.fileno(), min(self.length, _LONGEST_ADDRESS), self.pointer)
        family, rest = int.from_bytes(raw[:2], sys.byteorder), raw[2:]
        if family == socket.AF_UNIX:
            is_abstract = rest.startswith(b"\0")
            name = os.fsdecode(rest)
            return name.replace("\0", ABSTRACT) if is_abstract else name.partition("\0")[0]
        port, rest = int.from_bytes(rest[:2]), rest.ljust(22, b"\0")
        if family == socket.AF_INET6:
            return Host.of(rest[6:22], port)
        return Host.of(rest[2:6], port) if family == socket.AF_INET else None


def pause_connects() -> int | None:
    """Of this process and all that it starts. Gives the descriptor to `answer`, if this system can."""
    if sys.platform != "linux" or os.uname().machine not in _MACHINES:
        return None
    machine, seccomp, connect = _MACHINES[os.uname().machine]
    steps = [
        (_LOAD, 0, 0, 4),  # The caller's machine.
        (_JUMP_IF_EQUAL, 0, 3, machine),
        (_LOAD, 0, 0, 0),  # The call's number.
        (_JUMP_IF_EQUAL, 0, 1, connect),
        (_RETURN, 0, 0, _NOTIFY),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    listener: int = libc.syscall(seccomp, _SET_MODE_FILTER, _NEW_LISTENER | _TSYNC_ESRCH, program)
    return listener if listener >= 0 else None


def answer(listener: int, error_for: Callable[[Connect], int]) -> None:
    """Fail the next paused call with the errno that `error_for` gives, or let it go on if that is 0."""
    (poll := select.poll()).register(listener)
    if not any(events & select.POLLIN for _, events in poll.poll(0)):
        return  # To `select`, a listener whose processes have all ended is ready too.
    with suppress(FileNotFoundError, InterruptedError):  # Its process has ended, or got a signal.
        notice = fcntl.ioctl(listener, _RECEIVE, bytes(_NOTICE.size))
        number, pid, _, _, _, _, descriptor, pointer, length, *_ = _NOTICE.unpack(notice)
        error = error_for(Connect(pid, descriptor & 0xFFFFFFFF, pointer, length))
        fcntl.ioctl(listener, _SEND, _RESPONSE.pack(number, 0, -error, 0 if error else _CONTINUE))
