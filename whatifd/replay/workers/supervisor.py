"""A variant's first process. It runs no user code: it writes the log, keeps the fence, and at the
end leaves no process.

Its stdin closes when the main process is done with it or dies, however that happens.
"""

import ctypes
import json
import os
import select
import shutil
import signal
import socket
import sys
import traceback
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, NoReturn

from whatifd.replay.workers.descendants import kill_descendants, kill_session
from whatifd.replay.workers.fence import gradle, pausing, seccomp
from whatifd.replay.workers.fence.rules import Fence, is_wanted
from whatifd.replay.workers.fence.watch import Watch
from whatifd.replay.workers.plan import Launch, mask_secrets, python_command

_MAX_LOG_BYTES = 10 * 2**20
_CHUNK = 2**16
_PR_SET_CHILD_SUBREAPER = 36


class _Log:
    """Keeps the start of the output, with keys masked, and drops the rest."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._room, self._partial = file, _MAX_LOG_BYTES, b""

    def add(self, data: bytes) -> None:
        if self._room > 0:
            # Whole lines, so that no key is split between two writes.
            pending = self._partial + data
            cut = len(pending) if not data or len(pending) > 4 * _CHUNK else pending.rfind(b"\n") + 1
            self._partial, self._room = pending[cut:], self._room - cut
            ending = "" if self._room > 0 else "\n[The log is full. Further output is dropped.]\n"
            with suppress(OSError):
                self._file.write((mask_secrets(pending[:cut].decode(errors="replace")) + ending).encode())


def main() -> NoReturn:
    launch = Launch(**json.loads(sys.argv[1]))
    commands = socket.socket(fileno=int(sys.argv[2]))
    commands.set_inheritable(False)
    if sys.platform == "linux":  # Orphans come to this process, even those that left its session.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    is_fenced = is_wanted(launch)
    daemons = gradle.keep_daemons_private() if is_fenced else None
    output, their_output = os.pipe()
    ours, theirs = socket.socketpair()
    if not os.fork():
        os.close(output)
        with ours, theirs:
            if is_fenced and pausing.suits(launch.argv) and (listener := seccomp.pause_connects()):
                socket.send_fds(theirs, [b"."], [listener])
                os.close(listener)
        _become_template(launch, commands, their_output)
    theirs.close()
    with ours:
        listeners = socket.recv_fds(ours, 1, 1)[1]
    commands.close()
    os.close(their_output)
    os.dup2(2, 1)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        with Path(launch.log).open("wb", buffering=0) as file:
            _serve(output, _Log(file), Watch(Fence(launch), listeners, launch.argv) if is_fenced else None)
    except OSError as error:
        print(f"Cannot write {launch.log}: {error.strerror}.", file=sys.stderr)
    finally:
        if daemons:
            shutil.rmtree(daemons, ignore_errors=True)
        kill_session(os.getpid())
        os._exit(0)


def _serve(output: int, log: _Log, watch: Watch | None) -> None:
    watched = [0, output, *(watch.listeners if watch else ())]
    while 0 not in (ready := select.select(watched, [], [], watch.wait_s() if watch else None)[0]):
        if output in ready:
            log.add(data := os.read(output, _CHUNK))
            watched = watched if data else [0]  # At its end, every process is gone.
        if watch:
            watch.check(ready)
    kill_descendants(os.getpid())
    # The pipe ends once every process that held it is gone.
    while select.select([output], [], [], 1)[0] and (data := os.read(output, _CHUNK)):
        log.add(data)
    log.add(b"")


def _become_template(launch: Launch, commands: socket.socket, output: int) -> NoReturn:
    from whatifd.replay.workers.template import serve_commands

    events = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    try:
        if launch.python and not launch.argv:
            descriptors = [commands.fileno(), events]
            for descriptor in descriptors:
                os.set_inheritable(descriptor, True)
            arguments = json.dumps([asdict(launch), *descriptors, python_command("descendants")])
            os.execv(launch.python, [*python_command("template", launch.python), arguments])
        serve_commands(launch, commands, events, kill_descendants)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
