"""A runner whose replays each have a process to themselves while they run."""

import asyncio
import os

from whatifd.base.clock import time_limit
from whatifd.base.faults import Fault
from whatifd.config import Config
from whatifd.contract import ReplayConfig
from whatifd.errors import ConfigError
from whatifd.replay.case import Case, Replay
from whatifd.replay.runners.children import Child, ChildEndedError, Children
from whatifd.replay.runners.exchange import Exchange, child_fault, greet
from whatifd.replay.runners.frames import FrameError, Hello
from whatifd.replay.runners.workers import Simulate
from whatifd.replay.workers.plan import Launch

_HELLO_S = 10
_IMPORT_S = 600
_SHUTDOWN_S = 2


class ProcessRunner:
    """Children start as replays wait for them, and are used again unless they fail.

    Attributes:
        hello: What the first child said of itself.
        obeyed_shutdown: After `close`, whether every idle `exec:` child ended when told to.
    """

    def __init__(self, launch: Launch, config: Config, simulate: Simulate) -> None:
        self.hello: Hello | None = None
        self.obeyed_shutdown = True
        self._launch, self._config, self._simulate = launch, config, simulate
        self._slots = asyncio.Semaphore(config.target.concurrency)
        self._idle: asyncio.Queue[Child | Fault] = asyncio.Queue()
        self._waiting = 0
        self._starting: set[asyncio.Task[None]] = set()
        self._started: asyncio.Task[None] | None = None
        self._closed = False

    async def start(self) -> None:
        if not self._started:
            self._children = Children(self._launch)
            self._started = asyncio.create_task(self._start())
        await asyncio.shield(self._started)

    async def replay(self, case: Case, settings: ReplayConfig) -> Replay:
        await self.start()
        async with self._slots:
            while True:
                self._children.raise_if_stopped()
                child = await self._take()
                if isinstance(child, Fault):
                    self._children.raise_if_stopped()
                    return Replay(fault=child)
                if replay := await self._replay_on(child, case, settings):
                    return replay

    async def close(self) -> None:
        if self._closed or not self._started:
            return
        self._closed = True
        try:
            for task in (tasks := [self._started, *self._starting]):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            if self._launch.argv:
                await self._ask_to_end()
        finally:
            await self._children.close()

    async def _start(self) -> None:
        log = self._launch.log
        try:
            async with time_limit(_IMPORT_S):
                await self._children.ready()
            self._idle.put_nowait(await self._new_child(_HELLO_S if self._launch.argv else _IMPORT_S))
        except TimeoutError:
            raise ConfigError(
                f"target.runner: it was still loading after {_IMPORT_S} s. Make sure that importing it does "
                f"not start the agent. Its output is in {log}."
            ) from None
        except (FrameError, ChildEndedError) as error:
            self._children.raise_if_stopped()
            where = " at the base commit" if self._launch.at_base else ""
            cause = child_fault(error).summary
            raise ConfigError(
                f"target.runner did not start{where}: {cause}. Its output is in {log}."
            ) from None

    async def _new_child(self, seconds: float) -> Child:
        child = await self._children.start()
        try:
            self.hello = await greet(child, seconds=seconds)
        except BaseException:
            self._children.kill(child)
            raise
        return child

    async def _replay_on(self, child: Child, case: Case, settings: ReplayConfig) -> Replay | None:
        """`None` where the child failed over an earlier replay, before it had read this one."""
        exchange = Exchange(child, case, self._config.target, self._simulate)
        try:
            replay = await exchange.run(settings, timeout_s=self._config.timeouts.replay_seconds)
            self._children.raise_if_stopped()
            blameless = not (exchange.finished or replay.tool_use) and child.requests > 1
            return None if blameless and child.has_unread_input else replay
        finally:
            if exchange.finished:
                self._idle.put_nowait(child)
            else:
                self._children.kill(child)

    async def _take(self) -> Child | Fault:
        self._waiting += 1
        try:
            self._grow()
            return await self._idle.get()
        finally:
            self._waiting -= 1

    def _grow(self) -> None:
        """Start a few children at a time, so that quick replays make do with those already there."""
        wanted = min(self._waiting - self._idle.qsize(), 2 * (os.cpu_count() or 1))
        while len(self._starting) < wanted and not self._closed:
            self._starting.add(asyncio.create_task(self._add_child()))

    async def _add_child(self) -> None:
        try:
            # Children that start together share the processors, so these get longer than the first.
            self._idle.put_nowait(await self._new_child(6 * _HELLO_S if self._launch.argv else _IMPORT_S))
        except (FrameError, ChildEndedError) as error:
            self._idle.put_nowait(child_fault(error))
        except OSError as error:
            self._idle.put_nowait(Fault(kind="unknown", code="runner_not_started", summary=str(error)))
        self._starting = self._starting - {asyncio.current_task()}
        self._grow()

    async def _ask_to_end(self) -> None:
        idle = [self._idle.get_nowait() for _ in range(self._idle.qsize())]
        children = [child for child in idle if isinstance(child, Child)]
        for child in children:
            child.send("shutdown")
            child.close_input()
        if children:
            _, running = await asyncio.wait([child.ended for child in children], timeout=_SHUTDOWN_S)
            self.obeyed_shutdown = not running
