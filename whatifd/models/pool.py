"""Model calls in processes of their own.

Importing Inspect and an SDK takes seconds, and each call milliseconds, of CPU. Elsewhere, both overlap
with the rest of the run, and nothing that those libraries log can reach the terminal.
"""

import asyncio
import os
import socket
from itertools import count
from pathlib import Path
from typing import Any

from whatifd.base.faults import Fault
from whatifd.errors import RunStoppedError
from whatifd.models.call import Reply, Request
from whatifd.models.http import HttpClient
from whatifd.models.launch import Clients, clients_for
from whatifd.models.loading import key_variable
from whatifd.models.local import LocalTransport
from whatifd.models.server import read_frame, write_frame

# Any other provider may hold a model in memory, or be registered by the user's code in this process.
_HOSTED = ("anthropic", "openai", "openai-api", "google", "bedrock", "mistral", "grok", "groq", "openrouter")
_NEED_ONLY_A_KEY = ("anthropic", "openai")  # Their SDKs are installed with whatifd.
_DIED = Fault(
    kind="unknown", code="service_unavailable", summary="the model client's process died", transient=True
)


def _is_local(model: str) -> bool:
    return os.name != "posix" or model.partition("/")[0] not in _HOSTED


class _Channel:
    """The line to one process."""

    def __init__(self, ours: socket.socket) -> None:
        self.pending: dict[int, asyncio.Future[Any]] = {}
        self._numbers = count()
        self._connection = asyncio.ensure_future(asyncio.open_connection(sock=ours))
        self.reading = asyncio.ensure_future(self._read())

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

    async def _read(self) -> None:
        reader, writer = await self._connection
        try:
            while True:
                number, result = await read_frame(reader)
                if number in self.pending and not self.pending[number].done():
                    self.pending[number].set_result(result)
        except (asyncio.IncompleteReadError, ConnectionError):
            for answer in self.pending.values():
                if not answer.done():
                    answer.set_result(_DIED)
        finally:
            writer.close()


class ProcessTransport:
    """Starts its processes when a hosted model is first needed."""

    def __init__(self, log_folder: Path) -> None:
        self._log_folder = log_folder
        self._local = LocalTransport()
        self._http = HttpClient()
        self.post = self._http.post
        self._started: list[Clients] = []
        self._channels: list[_Channel] = []

    def warm(self, model: str) -> None:
        self._channels = [channel for channel in self._channels if not channel.reading.done()]
        if self._channels or _is_local(model):
            return
        self._started.append(clients := clients_for(model, self._log_folder / "models.log"))
        self._channels = list(map(_Channel, clients.sockets))

    async def check(self, model: str) -> None:
        if _is_local(model):
            await self._local.check(model)
        elif model.partition("/")[0] in _NEED_ONLY_A_KEY and os.environ.get(key_variable(model)):
            self.warm(model)  # Replays need not wait for the imports.
        elif await self._channel(model).ask("check", model) is _DIED:
            raise RunStoppedError(
                "model_unavailable", f"The client for {model} did not start.", "See .whatifd/logs/models.log."
            )

    async def send(self, request: Request, timeout_s: float) -> Reply | Fault:
        if _is_local(request.inspect_name):
            return await self._local.send(request, timeout_s)
        reply: Reply | Fault = await self._channel(request.inspect_name).ask("send", request, timeout_s)
        return reply

    async def close(self) -> None:
        for channel in self._channels:
            channel.reading.cancel()
        while self._started:
            self._started.pop().end()
        await self._local.close()
        await self._http.close()

    def _channel(self, model: str) -> _Channel:
        self.warm(model)
        return min(self._channels, key=lambda channel: len(channel.pending))
