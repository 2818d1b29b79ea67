"""One actor on each node, as a pool whose work moves elsewhere when one is lost."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from whatifd import __version__
from whatifd.base.hashing import digest
from whatifd.engines.ray.driver import Callback
from whatifd.engines.ray.host import Host, Question
from whatifd.engines.ray.job import Job
from whatifd.engines.ray.session import head_is_up
from whatifd.errors import ConfigError, RunStoppedError

_TRIES = 5
_FAILED_STARTS = 3
_LOOK_EVERY_S = 2
_SILENCE_S = 600
_MOMENT_S = 2
_CLOSE_S = 20
_Asked = list[tuple[str, asyncio.Task[Any]]]


@dataclass(eq=False)
class _Member:
    node: str
    cpus: float
    actor: Any
    supervising: "asyncio.Task[None]" = field(init=False)
    is_ready: bool = False
    running: int = 0
    given: int = 0


class Hosts:
    """Starts on first use, on at most `most` nodes. Nodes that join the cluster later are used too."""

    def __init__(self, ray: Any, make_job: Callable[[], Job], *, most: int) -> None:
        self._ray, self._make_job, self._most = ray, make_job, most
        self._actor_class = ray.remote(num_cpus=0, max_concurrency=10_000, enable_task_events=False)(Host)
        self._members: dict[str, _Member] = {}
        self._failed_starts: dict[str, int] = {}
        self._preparations: list[tuple[Any, ...]] = []
        self._numbers = count()
        self._error: Exception | None = None
        self._changed = asyncio.Event()
        self._watching: asyncio.Task[None] | None = None
        self._has_started = False
        self._head_lost: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def ready(self) -> list[_Member]:
        """The first call waits for every node, so that one which cannot run the job fails before any work."""
        self._watching = self._watching or asyncio.create_task(self._watch_nodes())
        while True:
            if self._error:
                raise self._error
            ready = [member for member in self._members.values() if member.is_ready]
            if ready and (self._has_started or len(ready) == len(self._members)):
                self._has_started = True
                return ready
            self._changed.clear()
            await self._changed.wait()

    async def prepare(self, method: str, *arguments: Any) -> Any:
        """Run on every node, and on each later one before it gets work. Gives one node's result."""
        calls = [self.call(method, *arguments, first=member) for member in await self.ready()]
        self._preparations.append((method, *arguments))
        results = await asyncio.gather(*calls, return_exceptions=True)
        if error := next((result for result in results if isinstance(result, BaseException)), None):
            raise error
        return results[0]

    async def call(
        self, method: str, *arguments: Any, callback: Callback | None = None, first: _Member | None = None
    ) -> Any:
        """Run on the least busy node. What `callback` answered a lost attempt is not asked again."""
        asked: _Asked = []
        try:
            for _ in range(_TRIES):
                member = first or min(await self.ready(), key=lambda m: (m.running / m.cpus, m.given))
                first = None
                try:
                    result = await self._call_on(member, (method, *arguments), callback, asked)
                except self._ray.exceptions.RayError:
                    self._drop(member)
                    continue
                if isinstance(result, Exception):
                    raise result
                return result
        finally:
            for _, task in asked:
                task.cancel()
        raise RunStoppedError(
            "cluster_failed",
            f"Ray lost the same piece of work {_TRIES} times, so it may be crashing the nodes' processes.",
            "Check the nodes' memory and your score_fn, then run whatifd fork --resume.",
        )

    async def close(self) -> list[dict[str, str]]:
        """End the actors, and give each one's logs."""
        members, self._members = list(self._members.values()), {}
        for task in filter(None, (self._watching, *(member.supervising for member in members))):
            task.cancel()
        return await asyncio.gather(*map(self._close_member, members))

    async def _call_on(
        self,
        member: _Member,
        call: tuple[Any, ...],
        callback: Callback | None,
        asked: _Asked,
    ) -> Any:
        actor, number, earlier = member.actor, next(self._numbers), list(asked)

        def answer(question: Question) -> None:
            key = digest(question.arguments)
            if known := next((entry for entry in earlier if entry[0] == key), None):
                earlier.remove(known)
            else:
                asked.append(known := (key, asyncio.create_task(_outcome(callback, question))))
            known[1].add_done_callback(
                lambda task: task.cancelled() or actor.answer.remote(question.number, task.result())
            )

        member.running, member.given = member.running + 1, member.given + 1
        try:
            event = await self._get(actor.call.remote(number, *call))
            while isinstance(event, Question):
                answer(event)
                event = await self._get_despite_stop(actor.wait.remote(number), asked)
            if getattr(getattr(event, "fault", None), "code", None) == "runner_died":
                await asyncio.sleep(_MOMENT_S)  # A node that is going down may end the runner first.
                await self._get(actor.version.remote())
            return event
        except asyncio.CancelledError:
            actor.cancel.remote(number)
            raise
        finally:
            member.running -= 1

    async def _watch_nodes(self) -> None:
        try:
            job = await asyncio.to_thread(self._make_job)
            self._files = self._ray.put(job.parcel.files)
            self._job = replace(job, parcel=replace(job.parcel, files={}))
            while self._has_head():
                self._add_members(await asyncio.to_thread(self._ray.nodes))
                await asyncio.sleep(_LOOK_EVERY_S)
        except self._ray.exceptions.RayError as error:
            self._fail(_no_nodes(f"The Ray cluster stopped answering ({type(error).__name__})."))
        except Exception as error:
            self._fail(error)

    def _add_members(self, nodes: list[dict[str, Any]]) -> None:
        cpus = {node["NodeID"]: node["Resources"].get("CPU", 0) for node in nodes if node["Alive"]}
        usable = [n for n in cpus if cpus[n] and self._failed_starts.get(n, 0) < _FAILED_STARTS]
        if not usable:
            raise _no_nodes("No node of the Ray cluster has a CPU and could start whatifd.")
        for node in sorted(usable, key=lambda node: -cpus[node]):
            if node not in self._members and len(self._members) < self._most:
                there = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
                actor = self._actor_class.options(scheduling_strategy=there).remote()
                member = self._members[node] = _Member(node, cpus[node], actor)
                member.supervising = asyncio.create_task(self._supervise(member))

    async def _supervise(self, member: _Member) -> None:
        """Set an actor up, and then see that it keeps answering."""
        actor = member.actor
        try:
            version = await asyncio.wait_for(self._get(actor.version.remote()), _SILENCE_S)
            error = _other_version(version) or await self._get(actor.open.remote(self._job, self._files))
            for call in self._preparations:
                if not error and isinstance(result := await self._call_on(member, call, None, []), Exception):
                    error = result
            if error and not self._has_started:
                return self._fail(error)
            while not error:
                member.is_ready = True
                self._changed.set()
                await asyncio.sleep(_LOOK_EVERY_S)
                await asyncio.wait_for(self._get(actor.version.remote()), _SILENCE_S)
        except (self._ray.exceptions.RayError, TimeoutError):
            pass
        if not member.is_ready:
            self._failed_starts[member.node] = self._failed_starts.get(member.node, 0) + 1
        return self._drop(member)

    def _drop(self, member: _Member) -> None:
        if self._members.get(member.node) is member:
            del self._members[member.node]
            member.supervising.cancel()
            self._kill(member)
            self._changed.set()

    def _kill(self, member: _Member) -> None:
        if self._has_head():
            self._ray.kill(member.actor)

    def _has_head(self) -> bool:
        if not (self._head_lost.done() or head_is_up(self._ray)):
            self._head_lost.set_result(None)
            self._fail(_no_nodes("The Ray cluster's head node stopped answering."))
        return not self._head_lost.done()

    async def _get(self, reference: Any) -> Any:
        """Ray's future is never cancelled, since it would log an error when the result came."""
        result = asyncio.wrap_future(reference.future())
        result.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([result, self._head_lost], return_when=asyncio.FIRST_COMPLETED)
        if not result.done():
            raise self._ray.exceptions.RayError
        return result.result()

    async def _get_despite_stop(self, reference: Any, asked: _Asked) -> Any:
        """When the run stops, a result whose model calls are all made gets a moment to arrive and be kept."""
        try:
            return await self._get(reference)
        except asyncio.CancelledError:
            if all(task.done() for _, task in asked) and (stopping := asyncio.current_task()):
                with suppress(self._ray.exceptions.RayError, TimeoutError):
                    event = await asyncio.wait_for(self._get(reference), _MOMENT_S)
                    if not isinstance(event, Question | Exception):
                        stopping.uncancel()
                        stopping.cancel()  # Takes effect at the next await, after the caller has stored it.
                        return event
            raise

    def _fail(self, error: Exception) -> None:
        self._error = self._error or error
        self._changed.set()

    async def _close_member(self, member: _Member) -> dict[str, str]:
        logs: dict[str, str] = {}
        with suppress(self._ray.exceptions.RayError, TimeoutError):
            logs = await asyncio.wait_for(self._get(member.actor.close.remote()), _CLOSE_S)
        self._kill(member)
        return logs


async def _outcome(callback: Callback | None, question: Question) -> Any:
    assert callback
    try:
        return await callback(*question.arguments)
    except Exception as error:
        return error


def _other_version(version: str) -> ConfigError | None:
    if version == __version__:
        return None
    return ConfigError(f"A Ray node has whatifd {version}, not {__version__}. Install the same on each.")


def _no_nodes(cause: str) -> RunStoppedError:
    fix = f"Check ray status, and that each node has whatifd {__version__}. Then run whatifd fork --resume."
    return RunStoppedError("cluster_failed", cause, fix)
