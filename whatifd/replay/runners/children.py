"""Starting, talking to and ending the processes of one variant."""

import asyncio
import fcntl
import itertools
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import termios
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from secrets import token_hex
from typing import Any

from whatifd.errors import ConfigError, RunStoppedError
from whatifd.replay.relay.bare import Address, child_connected
from whatifd.replay.runners.frames import MAX_FRAME_BYTES, Frame, FrameError, parse_frame
from whatifd.replay.runners.workers import RunnerAbsentError
from whatifd.replay.workers.addresses import TEMPLATE, environment_for
from whatifd.replay.workers.plan import COMMAND, KILL, START, Launch, encode_frame, python_command
from whatifd.replay.workers.startup.sitecustomize import STOP_VARIABLE

_OPEN_FILES = 10_240


class ChildEndedError(Exception):
    """A child is gone. The message says how it ended."""


class Child:
    """One process that speaks the protocol."""

    def __init__(self, number: int, unread: int) -> None:
        self.number = number
        self.requests = 0
        self.start_seconds, self.idle_since = 0.0, time.monotonic()
        self.ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._unread = unread
        self._lines = asyncio.StreamReader(limit=MAX_FRAME_BYTES)
        self._pipes: list[Any] = []

    async def connect(self, stdin: int, stdout: int) -> None:
        loop = asyncio.get_running_loop()
        writer, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(stdin, "wb", 0))
        self._pipes.append(writer)
        self._pipes.append(await _read_pipe(self._lines, os.fdopen(stdout, "rb", 0)))

    def send(self, kind: str, **fields: Any) -> None:
        if self._pipes:
            self._pipes[0].write(encode_frame(kind, **fields))

    async def receive(self) -> Frame:
        """The next frame. Raises `FrameError` or `ChildEndedError`."""
        while True:
            try:
                line = await self._lines.readline()
            except ValueError:
                raise FrameError(f"a line on stdout is over {MAX_FRAME_BYTES >> 20} MB") from None
            if not line:
                raise ChildEndedError(await asyncio.shield(self.ended))
            if not line.isspace():
                return parse_frame(line)

    @property
    def has_unread_input(self) -> bool:
        return self._unread >= 0 and any(fcntl.ioctl(self._unread, termios.FIONREAD, bytes(4)))

    def mark_ended(self, how: str) -> None:
        if not self.ended.done():
            self.ended.set_result(how)
        if self._pipes:  # A process that it started may hold its stdout open.
            asyncio.get_running_loop().call_later(0.1, self._pipes[-1].close)

    def close_input(self) -> None:
        self._pipes[0].close()

    def disconnect(self) -> None:
        if self._pipes and not self._pipes[0].is_closing():
            self._pipes[0].abort()
        for pipe in self._pipes:
            pipe.close()
        self._pipes = []
        if self._unread >= 0:
            os.close(self._unread)
            self._unread = -1


class Children:
    """The supervisor process, which outlives this one just long enough to end all that the runner started."""

    def __init__(self, launch: Launch, relay: str) -> None:
        log = Path(launch.log)
        log.parent.mkdir(parents=True, exist_ok=True)
        self._stop_file = log.with_name(f".stop-{token_hex(8)}")
        self._stop: RunStoppedError | None = None
        self._launch = launch
        self._living: dict[int, Child] = {}
        self._by_pid: dict[int, int] = {}
        self._numbers = itertools.count(TEMPLATE + 1)
        self._events = asyncio.StreamReader()
        self._listener: asyncio.Task[None] | None = None
        self._pipe: asyncio.ReadTransport | None = None
        self._commands, theirs = socket.socketpair()
        _allow_many_files()
        with theirs:
            self._supervisor = subprocess.Popen(
                [
                    *python_command("supervisor"),
                    json.dumps(asdict(launch) | {"endpoints": {}}),
                    str(theirs.fileno()),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={
                    **os.environ,
                    **environment_for(relay, launch.endpoints),
                    STOP_VARIABLE: str(self._stop_file),
                },
                start_new_session=True,
            )

    def __len__(self) -> int:
        return len(self._living)

    async def ready(self) -> None:
        """Wait until children can start. Raises `ConfigError` if the runner cannot be loaded."""
        self._pipe = await _read_pipe(self._events, self._supervisor.stdout)
        line = await self._events.readline()
        self.raise_if_stopped()
        event = json.loads(line) if line else {"error": "target.runner: its process ended while loading."}
        if "error" in event:
            prefix = "At the base commit, " if self._launch.at_base else ""
            kind = RunnerAbsentError if event.get("absent") and self._launch.at_base else ConfigError
            raise kind(f"{prefix}{event['error']} Its output is in {self._launch.log}.")
        self._listener = asyncio.create_task(self._listen())

    async def start(self) -> Child:
        """A new child, which has yet to say hello."""
        (its_stdin, stdin), (stdout, its_stdout) = os.pipe(), os.pipe()
        child = Child(next(self._numbers), its_stdin)
        self._living[child.number] = child
        self._command(START, child, [its_stdin, its_stdout])
        os.close(its_stdout)
        await child.connect(stdin, stdout)
        return child

    def kill(self, child: Child) -> None:
        """End a child, with the processes that it started."""
        self._command(KILL, child, [])
        self._living.pop(child.number, None)
        child.disconnect()

    def connected(self, peer: Address, relay: Address) -> int | None:
        """The number of the child that made this connection, if one did. It blocks."""
        return child_connected(peer, relay, supervisor=self._supervisor.pid, numbers=self._by_pid)

    def raise_if_stopped(self) -> None:
        """Raise the reason, if any process of this variant has called the run off."""
        if not self._stop and self._stop_file.exists():
            self._stop = RunStoppedError(*json.loads(self._stop_file.read_bytes()))
        if self._stop:
            raise self._stop

    async def close(self) -> None:
        assert self._supervisor.stdin
        self._supervisor.stdin.close()
        self._commands.close()
        for child in self._living.values():
            child.disconnect()
        await asyncio.to_thread(self._supervisor.wait)
        if self._listener:
            await self._listener
        (self._pipe or self._supervisor.stdout).close()  # type: ignore[union-attr]
        self._stop_file.unlink(missing_ok=True)

    def _command(self, verb: bytes, child: Child, descriptors: list[int]) -> None:
        try:
            socket.send_fds(self._commands, [COMMAND.pack(verb, child.number)], descriptors)
        except OSError:
            child.mark_ended("could not be started")

    async def _listen(self) -> None:
        async for line in self._events:
            event = json.loads(line)
            if "started" in event:
                self._by_pid[event["pid"]] = event["started"]
            elif child := self._living.get(event["ended"]):
                code = event["code"]
                child.mark_ended(f"exited with code {code}" if code >= 0 else f"was ended by {_name(-code)}")
        for child in self._living.values():
            child.mark_ended("was ended")


def _name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


async def _read_pipe(reader: asyncio.StreamReader, pipe: Any) -> asyncio.ReadTransport:
    loop = asyncio.get_running_loop()
    return (await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe))[0]


def _allow_many_files() -> None:
    """Each child takes three descriptors, and macOS allows 256 until asked."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = min(_OPEN_FILES, sys.maxsize if hard == resource.RLIM_INFINITY else hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
