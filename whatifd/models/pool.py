"""Model calls in processes of their own.

Importing Inspect and an SDK takes seconds, and each call milliseconds, of CPU. Elsewhere, both overlap
with the rest of the run, and nothing that those libraries log can reach the terminal.
"""

import asyncio
import os
import socket
import subprocess
import sys
from itertools import count
from pathlib import Path
from typing import Any

from whatifd.models.call import Reply, Request
from whatifd.models.local import LocalTransport
from whatifd.models.server import read_frame, write_frame
from whatifd.types.case import Fault
from whatifd.types.errors import RunStoppedError

# Any other provider may hold a model in memory, or be registered by the user's code in this process.
_HOSTED = ("anthropic", "openai", "openai-api", "google", "bedrock", "mistral", "grok", "groq", "openrouter")
_CALLS_WORTH_A_PROCESS = 1500
_MOST_PROCESSES = 4
_DIED = Fault(
    kind="unknown", code="service_unavailable", summary="the model client's process died", transient=True
)


class _Process:
    def __init__(self, model: str, log_folder: Path) -> None:
        ours, theirs = socket.socketpair()
        with theirs, (log_folder / "models.log").open("ab") as log:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "whatifd.models.server", str(theirs.fileno()), model],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is the parent's to handle.
            )
        self.ready = False
        self.pending: dict[int, asyncio.Future[Any]] = {}
        self._numbers = count()
        self._connection = asyncio.ensure_future(asyncio.open_connection(sock=ours))
        self.reading = asyncio.ensure_future(self._read(model))

    async def ask(self, method: str, *arguments: Any) -> Any:
        number = next(self._numbers)
        self.pending[number] = answer = asyncio.get_running_loop().create_future()
        try:
            write_frame((await asyncio.shield(self._connection))[1], (number, method, arguments))
            result = await answer
        finally:
            del self.pending[number]
        if isinstance(result, RunStoppedError):
            raise result
        return result

    async def _read(self, model: str) -> None:
        reader, writer = await self._connection
        write_frame(writer, (-1, "check", (model,)))
        try:
            while True:
                number, result = await read_frame(reader)
                self.ready = True
                if number in self.pending and not self.pending[number].done():
                    self.pending[number].set_result(result)
        except (asyncio.IncompleteReadError, ConnectionError):
            for answer in self.pending.values():
                if not answer.done():
                    answer.set_result(_DIED)
        finally:
            writer.close()

    def kill(self) -> None:
        self.reading.cancel()
        self._child.kill()
        self._child.wait()


class ProcessTransport:
    """Starts a process when a hosted model is first needed, unless this one has loaded Inspect already."""

    def __init__(self, log_folder: Path) -> None:
        self._log_folder = log_folder
        self._local = LocalTransport()
        self._is_warm = "inspect_ai" in sys.modules or os.name != "posix"
        self._processes: list[_Process] = []

    def warm(self, model: str, calls: int = 0) -> None:
        """Start loading now, in as many processes as that many calls can use."""
        wanted = min(1 + calls // _CALLS_WORTH_A_PROCESS, os.cpu_count() or 1, _MOST_PROCESSES)
        while not self._is_local(model) and len(self._processes) < wanted:
            self._processes.append(_Process(model, self._log_folder))

    async def check(self, model: str) -> None:
        if self._is_local(model):
            await self._local.check(model)
        elif await self._process(model).ask("check", model) is _DIED:
            raise RunStoppedError(
                "model_unavailable", f"The client for {model} did not start.", "See .whatifd/logs/models.log."
            )

    async def send(self, request: Request, timeout_s: float) -> Reply | Fault:
        if self._is_local(request.model):
            return await self._local.send(request, timeout_s)
        reply: Reply | Fault = await self._process(request.model).ask("send", request, timeout_s)
        return reply

    async def close(self) -> None:
        for process in self._processes:
            process.kill()
        await self._local.close()

    def _is_local(self, model: str) -> bool:
        return self._is_warm or model.partition("/")[0] not in _HOSTED

    def _process(self, model: str) -> _Process:
        for dead in [process for process in self._processes if process.reading.done()]:
            dead.kill()
            self._processes.remove(dead)
        self.warm(model)
        return min(self._processes, key=lambda process: (not process.ready, len(process.pending)))
