"""A runner whose replays each have a process to themselves while they run."""

import asyncio
import os
import time
from dataclasses import replace
from pathlib import Path
from secrets import token_hex

from whatifd.base.clock import time_limit
from whatifd.base.faults import Fault
from whatifd.config import Config
from whatifd.contract import ReplayConfig
from whatifd.errors import ConfigError
from whatifd.models.routes import Routes
from whatifd.replay.case import Case, Replay
from whatifd.replay.driver import Driver
from whatifd.replay.relay.barred import BarredTools
from whatifd.replay.relay.handover import Habits, Handover
from whatifd.replay.relay.roles import Roles
from whatifd.replay.relay.server import Relay
from whatifd.replay.relay.supply import Supply
from whatifd.replay.runners.children import Child, ChildEndedError, Children
from whatifd.replay.runners.exchange import Exchange, child_fault, greet
from whatifd.replay.runners.frames import FrameError, Hello
from whatifd.replay.variant import Variant
from whatifd.replay.workers.coverage import ProgramMarks
from whatifd.replay.workers.plan import Launch

_HELLO_S = 10
_IMPORT_S = 600
_SHUTDOWN_S = 2


class ProcessRunner:
    """Children start as replays wait for them, and are used again unless they fail.

    Args:
        peers: The runners that share one limit on replays in flight. It joins them until it is closed.

    Attributes:
        hello: What the first child said of itself.
        obeyed_shutdown: After `close`, whether every idle `exec:` child ended when told to.
    """

    def __init__(self, launch: Launch, config: Config, peers: set["ProcessRunner"] | None = None) -> None:
        self.hello: Hello | None = None
        self.obeyed_shutdown = True
        self._marks = ProgramMarks.of(launch)
        if self._marks:
            launch = replace(launch, env=launch.env | self._marks.environment(os.environ | launch.env))
        self._barred = BarredTools(Path(launch.log).with_name(f".barred-{token_hex(8)}"))
        self._launch, self._config = replace(launch, env=launch.env | self._barred.environment), config
        self._habits = Habits(self._barred, may_look_up=launch.looks_up, lookups=launch.lookups)
        self._roles, self._routes = Roles(), Routes(config.models)
        self._slots = asyncio.Semaphore(config.target.concurrency)
        self._idle: asyncio.Queue[Child | Fault] = asyncio.Queue()
        self._waiting = 0
        self._starting: set[asyncio.Task[None]] = set()
        self._started: asyncio.Task[None] | None = None
        self._closed = False
        self._peers = set() if peers is None else peers

    async def start(self) -> None:
        if not self._started:
            self._relay = Relay(self._config.timeouts.replay_seconds, self._launch.endpoints)
            self._children = Children(self._launch, self._relay.url)
            self._relay.child_connected = self._children.connected
            self._started = asyncio.create_task(self._start())
            self._peers.add(self)
        await asyncio.shield(self._started)

    async def replay(self, case: Case, variant: Variant, driver: Driver) -> Replay:
        await self.start()
        if variant.edits.tools is not None and not self._habits.is_unmodified:
            raise ConfigError(
                "change.tools_file: a runner of your own brings its tools. Edit them in its code."
            )
        handover = Handover(case, self._config.target, self._habits, driver)
        async with self._slots:
            replay, supply = await self._attempt(case, variant, driver, handover)
            roles = supply and supply.corrected_roles(replay.output.text if replay.output else "")
            if roles and not handover.ran_a_tool(replay):
                replay, supply = await self._attempt(case, variant, driver, handover, roles)
        self._children.raise_if_stopped()
        await handover.after_replay(replay)
        while self._relay.strays:
            await driver.count(*self._relay.strays.pop())
        return replace(replay, fault=replay.fault or supply.gap) if supply else replay

    async def close(self) -> None:
        if self._closed or not self._started:
            return
        self._closed = True
        self._peers.discard(self)
        try:
            for task in (tasks := [self._started, *self._starting]):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            if self._launch.is_exec:
                await self._ask_to_end()
        finally:
            await self._children.close()
            await self._relay.close()
            self._barred.close()
            if self._marks:
                self._marks.close()

    async def _start(self) -> None:
        log = self._launch.log
        await self._relay.start()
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
        self._make_room()
        began, child = time.monotonic(), await self._children.start()
        try:
            self.hello = await greet(child, seconds=seconds)
        except BaseException:
            self._children.kill(child)
            raise
        child.start_seconds = time.monotonic() - began
        if (agent := self.hello.whatifd_agent) and not self._launch.is_exec:
            self._habits.is_unmodified, self._habits.may_look_up = agent.is_unmodified, agent.may_look_up
            self._habits.wrapped.update(agent.wrapped)
        return child

    async def _attempt(
        self,
        case: Case,
        variant: Variant,
        driver: Driver,
        handover: Handover,
        roles: dict[str, bool] | None = None,
    ) -> tuple[Replay, Supply | None]:
        supply = (
            Supply(case, variant, self._roles, self._routes, roles) if self._habits.is_unmodified else None
        )
        await handover.before_replay(has_something_to_supply=bool(supply and supply.is_needed))
        while True:
            self._children.raise_if_stopped()
            if isinstance(child := await self._take(), Fault):
                return Replay(fault=child), None
            exchange = Exchange(case, self._config.target, driver, handover, supply)
            if replay := await self._replay_on(child, exchange, variant.settings(case)):
                return replace(replay, code_ran=self._marks.code_ran()) if self._marks else replay, supply

    async def _replay_on(self, child: Child, exchange: Exchange, settings: ReplayConfig) -> Replay | None:
        """`None` where the child failed over an earlier replay, before it had read this one."""
        self._relay.handlers[child.number] = exchange.conversation.answer
        try:
            replay = await exchange.run(child, settings, timeout_s=self._config.timeouts.replay_seconds)
            blameless = not (exchange.finished or replay.tool_use) and child.requests > 1
            return None if blameless and child.has_unread_input else replay
        finally:
            del self._relay.handlers[child.number]
            exchange.conversation.cancel()
            # A plain function may keep its conversation in a global, which the next replay must not see.
            if exchange.finished and (self._launch.argv or not self._habits.is_unmodified):
                child.idle_since = time.monotonic()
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

    def _make_room(self) -> None:
        """Otherwise each variant would keep as many children as it ever needed at once."""
        excess = sum(len(peer._children) for peer in self._peers) + 1 - self._config.target.concurrency
        for peer in self._peers - {self}:
            excess -= peer._end_idle(most=excess)

    def _end_idle(self, *, most: int) -> int:
        """End those that have waited for longer than they took to start, and count them.

        One stays, and so does every `exec:` child, since it may count on being told to shut down.
        """
        ended, now = 0, time.monotonic()
        for _ in range(0 if self._launch.is_exec or self._waiting else self._idle.qsize()):
            child = self._idle.get_nowait()
            may_end = ended < most and len(self._children) > 1
            if may_end and isinstance(child, Child) and now - child.idle_since > child.start_seconds:
                self._children.kill(child)
                ended += 1
            else:
                self._idle.put_nowait(child)
        return ended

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
