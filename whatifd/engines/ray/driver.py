"""A replay's `Driver`, from a node."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from whatifd.base.faults import Fault
from whatifd.contract import ToolSpan
from whatifd.models.wire import Listener, WireReply, WireRequest
from whatifd.replay.driver import Driver

Callback = Callable[..., Awaitable[Any]]


class RemoteDriver:
    """Asks the real one. A stream reaches the agent once it is whole."""

    def __init__(self, ask: Callback) -> None:
        self._ask, self._numbers = ask, count()

    async def simulate(self, name: str, args: Any, earlier: Sequence[ToolSpan]) -> str:
        return str(await self._ask("simulate", name, args, earlier))

    async def call(self, request: WireRequest, times: int, listener: Listener | None) -> WireReply | Fault:
        (rest, headers), number = apart(request), next(self._numbers)
        await self._ask("headers", number, headers)
        reply: WireReply | Fault = await self._ask("call", number, rest, times)
        return reply

    async def count(self, request: WireRequest, reply: WireReply) -> None:
        await self._ask("count", apart(request)[0], reply)

    async def begin_trial(self, claims: list[str]) -> list[str]:
        return list(await self._ask("begin_trial", claims))

    async def settle_trial(self, claims: list[str], proved: bool) -> None:
        await self._ask("settle_trial", claims, proved)

    async def doubt(self, claims: list[str]) -> bool:
        return bool(await self._ask("doubt", claims))


def answering_for(driver: Driver) -> Callback:
    """What answers a `RemoteDriver`."""
    headers: dict[int, Mapping[str, str]] = {}

    async def answer(method: str, *arguments: Any) -> Any:
        if method == "headers":
            return headers.update({arguments[0]: arguments[1]})
        if method == "call":
            number, request, times = arguments
            return await driver.call(replace(request, headers=headers.pop(number)), times, None)
        return await getattr(driver, method)(*arguments)

    return answer


def apart(request: WireRequest) -> tuple[WireRequest, Mapping[str, str]]:
    """Ray puts a large value in its object store, which spills to disk. So the key travels by itself."""
    return replace(request, headers={}), request.headers
