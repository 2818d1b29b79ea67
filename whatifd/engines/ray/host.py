"""The actor: an embedded engine on one node, in a private copy of the project."""

import asyncio
import os
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from whatifd import __version__
from whatifd.base.home import open_home
from whatifd.base.usercode import describe
from whatifd.engines.local import EmbeddedEngine
from whatifd.engines.ray.driver import Callback, RemoteDriver
from whatifd.engines.ray.job import Copy, Job
from whatifd.engines.ray.packing import Files
from whatifd.engines.ray.reaper import Reaper
from whatifd.errors import RunStoppedError, WhatifdError
from whatifd.replay.code import Code
from whatifd.replay.runners.workers import Workers
from whatifd.replay.workers.plan import mask_secrets

_MAX_LOG_BYTES = 10 * 2**20


@dataclass(frozen=True)
class Question:
    """Something that only the driver may do, such as a call to a model."""

    number: int
    arguments: tuple[Any, ...]


class Host:
    """A call gives its result or a `Question`. Exceptions are results too, since Ray logs those raised."""

    def __init__(self) -> None:
        self._folder = os.path.realpath(tempfile.mkdtemp(prefix="whatifd-node-"))
        self._reaper = Reaper(self._folder)
        self._calls: dict[int, tuple[asyncio.Task[None], asyncio.Queue[Any]]] = {}
        self._questions: list[asyncio.Future[Any]] = []
        self._engine: EmbeddedEngine | None = None
        self._runner: Workers | None = None

    async def version(self) -> str:
        return __version__

    async def open(self, job: Job, files: Files) -> Exception | None:
        try:
            copy = Copy(self._folder, job)
            self._config = copy.enter(files)
            self._logs = open_home(self._config.folder, "logs")
            _print_to(self._logs / "nodes.log")
            self._engine = EmbeddedEngine(self._config)
            if job.variant:
                checkout = job.checkout and copy.place(job.checkout)
                self._runner = self._engine.workers(job.variant, Code(checkout=checkout, python=job.python))
                await self._runner.start()
        except Exception as error:
            return self._sendable(error)
        return None

    async def call(self, number: int, method: str, *arguments: Any) -> Any:
        events: asyncio.Queue[Any] = asyncio.Queue()

        async def ask(*question: Any) -> Any:
            self._questions.append(answer := asyncio.get_running_loop().create_future())
            events.put_nowait(Question(len(self._questions) - 1, question))
            return await answer

        async def run() -> None:
            try:
                events.put_nowait(self._as_on_driver(await self._do(method, arguments, ask)))
            except Exception as error:
                events.put_nowait(self._sendable(error))

        self._calls[number] = asyncio.create_task(run()), events
        return await self.wait(number)

    async def wait(self, number: int) -> Any:
        """The call's next question, or its result."""
        event = await self._calls[number][1].get() if number in self._calls else None
        if not isinstance(event, Question):
            self._calls.pop(number, None)
        return event

    async def answer(self, number: int, value: Any) -> None:
        if not (question := self._questions[number]).done():
            (question.set_exception if isinstance(value, Exception) else question.set_result)(value)

    async def cancel(self, number: int) -> None:
        if call := self._calls.pop(number, None):
            call[0].cancel()
            call[1].put_nowait(None)

    async def close(self) -> dict[str, str]:
        """End every process, delete the copy, and give the logs by name."""
        for number in list(self._calls):
            await self.cancel(number)
        logs = {}
        if self._runner:
            await self._runner.close()
        if self._engine:
            await self._engine.close()
            logs = {log.name: self._text_of(log) for log in self._logs.glob("*.log")}
        self._reaper.sweep()
        return logs

    async def _do(self, method: str, arguments: tuple[Any, ...], ask: Callback) -> Any:
        assert self._engine
        if self._runner:
            case, variant = arguments
            return await self._runner.replay(case, variant, RemoteDriver(ask))
        if method == "post":
            request, headers, timeout_s = arguments
            return await self._engine.transport.post(replace(request, headers=headers), timeout_s)
        if method == "load":
            return await self._engine.raters.load()
        if method == "rate":
            metric = next(m for m in self._config.scorer.all_metrics if m.name == arguments[0])
            return await self._engine.raters.rate(metric, arguments[1], ask)
        if method == "warm":
            return self._engine.transport.warm(*arguments)
        return await getattr(self._engine.transport, method)(*arguments)

    def _as_on_driver(self, result: Any) -> Any:
        if fault := getattr(result, "fault", None):
            return replace(result, fault=replace(fault, detail=fault.detail.replace(self._folder, "")))
        return result

    def _sendable(self, error: Exception) -> WhatifdError:
        """With the driver's paths in its message, where the logs will be."""
        if isinstance(error, WhatifdError):
            return type(error)(*(text.replace(self._folder, "") for text in error.args))
        return RunStoppedError(
            "cluster_failed",
            f"A node of the Ray cluster failed with {describe(error)}.",
            "Check the node's disk and memory, then run whatifd fork --resume.",
        )

    def _text_of(self, log: Path) -> str:
        with log.open("rb") as file:
            return mask_secrets(file.read(_MAX_LOG_BYTES).decode(errors="replace")).replace(self._folder, "")


def _print_to(log: Path) -> None:
    """Ray would keep this process's output in its own logs, and show it in the driver's terminal."""
    sys.stdout = sys.stderr = log.open("a", buffering=1, encoding="utf-8", errors="replace")
    for descriptor in (1, 2):
        os.dup2(sys.stdout.fileno(), descriptor)
