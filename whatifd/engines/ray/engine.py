"""Hands replays, model calls and scorers to an embedded engine on each node of a Ray cluster."""

import asyncio
from contextlib import ExitStack, suppress
from pathlib import Path

from whatifd.base.faults import Fault
from whatifd.base.home import open_home, write_whole
from whatifd.config import Config
from whatifd.config.scorer import MetricConfig
from whatifd.contract import ScoreCase
from whatifd.engines.ray.driver import answering_for, apart
from whatifd.engines.ray.hosts import Hosts
from whatifd.engines.ray.job import Job, freeze
from whatifd.engines.ray.packing import pack, working_tree
from whatifd.engines.ray.session import open_session
from whatifd.errors import WhatifdError
from whatifd.models.call import Reply, Request
from whatifd.models.wire import Listener, WireReply, WireRequest
from whatifd.replay.case import Case, Replay
from whatifd.replay.code import Code
from whatifd.replay.driver import Driver
from whatifd.replay.runners.workers import Workers
from whatifd.replay.variant import Variant
from whatifd.scoring.judge import Ask
from whatifd.scoring.metrics import LocalRaters, uses_rubric
from whatifd.scoring.values import Grade


class RayEngine:
    """Each variant has actors of its own, so that a scorer that crashes takes no replay with it."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._logs = open_home(config.folder, "logs")
        self._session = ExitStack()
        self._ray = self._session.enter_context(open_session(config.execution.address))
        self._shared = self._hosts(None, Code(), most=config.target.concurrency + config.scorer.concurrency)
        self.transport = _Transport(self._shared)
        self.raters = _Raters(self._shared, config)

    def workers(self, name: str, code: Code) -> Workers:
        hosts = self._hosts(name, code, most=self._config.target.concurrency)
        return _Runner(hosts, self._logs)

    async def close(self) -> None:
        with self._session:
            await self.transport.close()
            await _close(self._shared, self._logs)

    def _hosts(self, variant: str | None, code: Code, *, most: int) -> Hosts:
        config = self._config

        def job() -> Job:
            return Job(
                variant=variant,
                config=freeze(config),
                parcel=pack(config, code.checkout),
                cwd=Path.cwd(),
                tree=working_tree(config),
                checkout=code.checkout,
                python=code.python,
            )

        return Hosts(self._ray, job, most=most)


class _Transport:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._warming: list[asyncio.Task[None]] = []

    def warm(self, model: str) -> None:
        self._warming.append(asyncio.create_task(self._warm(model)))

    async def check(self, model: str) -> None:
        await self._hosts.prepare("check", model)

    async def send(self, request: Request, timeout_s: float) -> Reply | Fault:
        reply: Reply | Fault = await self._hosts.call("send", request, timeout_s)
        return reply

    async def post(
        self, request: WireRequest, timeout_s: float, listener: Listener | None = None
    ) -> WireReply | Fault:
        reply: WireReply | Fault = await self._hosts.call("post", *apart(request), timeout_s)
        return reply

    async def close(self) -> None:
        for task in self._warming:
            task.cancel()

    async def _warm(self, model: str) -> None:
        with suppress(WhatifdError):  # Raised again where the model is needed.
            await self._hosts.prepare("warm", model)


class _Raters:
    """A rubric only writes a request and reads its reply, which is less work than sending it to a node."""

    def __init__(self, hosts: Hosts, config: Config) -> None:
        self._hosts, self._rubrics = hosts, LocalRaters(config)
        self._has_only_rubrics = all(map(uses_rubric, config.scorer.all_metrics))

    async def load(self) -> list[str]:
        return await (self._rubrics.load() if self._has_only_rubrics else self._hosts.prepare("load"))

    async def rate(self, metric: MetricConfig, case: ScoreCase, ask: Ask) -> Grade:
        if uses_rubric(metric):
            return await self._rubrics.rate(metric, case, ask)
        grade: Grade = await self._hosts.call("rate", metric.name, case, callback=ask)
        return grade


class _Runner:
    def __init__(self, hosts: Hosts, logs: Path) -> None:
        self._hosts, self._logs = hosts, logs

    async def start(self) -> None:
        await self._hosts.ready()

    async def replay(self, case: Case, variant: Variant, driver: Driver) -> Replay:
        replay: Replay = await self._hosts.call("replay", case, variant, callback=answering_for(driver))
        return replay

    async def close(self) -> None:
        await _close(self._hosts, self._logs)


async def _close(hosts: Hosts, log_folder: Path) -> None:
    logs = await hosts.close()
    for name in {name for log in logs for name, text in log.items() if text}:
        with suppress(WhatifdError):  # A log that cannot be written must not cost the verdict.
            write_whole(log_folder / name, "".join(log.get(name, "") for log in logs))
