"""A `Driver` for replays outside a session."""

from collections.abc import Sequence
from typing import Any, NoReturn

from whatifd.base.faults import Fault
from whatifd.contract import ToolSpan
from whatifd.models.http import HttpClient, outage
from whatifd.models.wire import Listener, WireReply, WireRequest

_CALL_S = 60


class LoneDriver:
    """It has no store, budget or retries, and no other replay to wait for. Close its `client`."""

    def __init__(self) -> None:
        self.client = HttpClient()

    async def simulate(self, name: str, args: Any, earlier: Sequence[ToolSpan]) -> NoReturn:
        raise AssertionError("Only tools with a fixed result are configured.")

    async def call(self, request: WireRequest, times: int, listener: Listener | None) -> WireReply | Fault:
        reply = await self.client.post(request, _CALL_S, listener)
        try:
            if isinstance(reply, WireReply) and reply.status == 200:
                reply.body(request.api)
        except ValueError:
            return outage("a reply that was cut short")
        return reply

    async def count(self, request: WireRequest, reply: WireReply) -> None: ...

    async def begin_trial(self, claims: list[str]) -> list[str]:
        return claims

    async def settle_trial(self, claims: list[str], proved: bool) -> None: ...

    async def doubt(self, claims: list[str]) -> bool:
        return False
