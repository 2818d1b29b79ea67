"""The process that loads a runner once, and starts and ends its children on command."""

import gc
import json
import os
import select
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from whatifd.errors import ConfigError
from whatifd.replay.workers.plan import COMMAND, START, Launch, python_command

_POLL_S = 0.05


def main() -> None:
    """The template of a runner that has its own interpreter."""
    launch, commands, events, kill_command = json.loads(sys.argv[1])
    for descriptor in (commands, events):
        os.set_inheritable(descriptor, False)

    def kill_descendants(pid: int) -> None:
        os.waitpid(os.posix_spawn(kill_command[0], [*kill_command, str(pid)], os.environ), 0)

    serve_commands(Launch(**launch), socket.socket(fileno=commands), events, kill_descendants)


def serve_commands(
    launch: Launch, commands: socket.socket, events: int, kill_descendants: Callable[[int], None]
) -> None:
    """Report `ready` or an `error` on `events`, then each child that starts or ends."""

    def report(**event: Any) -> None:
        os.write(events, json.dumps(event).encode() + b"\n")

    try:
        run_child = _prepare(launch)
    except ConfigError as error:
        traceback.print_exception(error.__cause__ or error)
        report(error=str(error), absent=isinstance(error, LookupError))
        return
    report(ready=True)
    numbers: dict[int, int] = {}
    while True:
        if select.select([commands], [], [], _POLL_S)[0]:
            message, descriptors, _, _ = socket.recv_fds(commands, COMMAND.size, 2)
            if not message:
                signal.pause()  # Where nothing adopts orphans, the supervisor finds them through this one.
            verb, number = COMMAND.unpack(message)
            if verb == START:
                pid = _fork(partial(run_child, number), descriptors, private=[commands.fileno(), events])
                numbers[pid] = number
                report(started=number, pid=pid)
            for pid in [pid for pid, known in numbers.items() if known == number and verb != START]:
                os.kill(pid, signal.SIGSTOP)  # Or it would go on to its next step once its child has ended.
                kill_descendants(pid)
                os.kill(pid, signal.SIGKILL)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                report(ended=numbers.pop(ended[0], None), code=os.waitstatus_to_exitcode(ended[1]))


def _prepare(launch: Launch) -> Callable[[int], object]:
    """What a new child does, given its number, once its stdin and stdout are in place."""
    if launch.is_exec:
        return partial(_execute, launch)
    if launch.argv:
        from whatifd.replay.workers.command import serve_command

        return partial(serve_command, launch)
    from whatifd.replay.workers.agent import Agent

    fresh = [*python_command("agent", launch.python), json.dumps(asdict(launch))]
    as_it_was = dict(os.environ), Path.cwd()
    gc.disable()  # Collecting during a large import frees little, and takes a third of its time.
    agent = Agent(launch)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if not launch.fork:
        return partial(_start_fresh, fresh, *as_it_was)
    after_fork = agent.prepare_to_fork()
    gc.freeze()  # Otherwise each child's collector would copy every page of the imports.
    gc.enable()
    return after_fork


def _execute(launch: Launch, number: int) -> NoReturn:
    launch.enter(number)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(launch.argv[0], launch.argv)


def _start_fresh(argv: list[str], env: dict[str, str], cwd: Path, number: int) -> NoReturn:
    os.chdir(cwd)
    os.execve(argv[0], [*argv, str(number)], env)


def _fork(run_child: Callable[[], object], descriptors: list[int], *, private: list[int]) -> int:
    if pid := os.fork():
        for descriptor in descriptors:
            os.close(descriptor)
        return pid
    try:
        os.dup2(descriptors[0], 0)
        os.dup2(descriptors[1], 1)
        for descriptor in (*descriptors, *private):
            os.close(descriptor)
        run_child()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
