"""The line from a replay, wherever it runs, to the main process."""

from collections.abc import Sequence
from typing import Any, Protocol

from whatifd.base.faults import Fault
from whatifd.contract import ToolSpan
from whatifd.models.wire import Listener, WireReply, WireRequest


class Driver(Protocol):
    """What one replay asks of the main process, which has the budget, the store and the other replays."""

    async def simulate(self, name: str, args: Any, earlier: Sequence[ToolSpan]) -> str:
        """The result of a tool call that the recording lacks, after the turn's `earlier` calls."""

    async def call(self, request: WireRequest, times: int, listener: Listener | None) -> WireReply | Fault:
        """A model's reply. `times` counts this replay's equal requests, so that each gets its own."""

    async def count(self, request: WireRequest, reply: WireReply) -> None:
        """Charge for a call that was made outside any replay."""

    async def begin_trial(self, claims: list[str]) -> list[str]:
        """Wait until no other replay is on trial, and give the claims that are still to be proved."""

    async def settle_trial(self, claims: list[str], proved: bool) -> None: ...

    async def doubt(self, claims: list[str]) -> bool:
        """Note that a trial showed nothing either way. True once too many have."""
