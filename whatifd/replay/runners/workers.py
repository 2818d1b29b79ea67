"""What an engine gives to run a user's agent in."""

from typing import Any, Protocol

from whatifd.base.faults import Fault
from whatifd.errors import ConfigError
from whatifd.models.wire import Listener, WireReply, WireRequest
from whatifd.replay.case import Case, Replay
from whatifd.replay.variant import Variant


class Driver(Protocol):
    """What one replay asks of the main process, which has the budget, the store and the other replays."""

    async def simulate(self, name: str, args: Any) -> str:
        """The result of a tool call that the recording lacks."""

    async def call(self, request: WireRequest, times: int, listener: Listener | None) -> WireReply | Fault:
        """A model's reply. `times` counts this replay's equal requests, so that each gets its own."""

    async def count(self, request: WireRequest, reply: WireReply) -> None:
        """Charge for a call that was made outside any replay."""

    async def begin_trial(self, claims: list[str]) -> list[str]:
        """Wait until no other replay is on trial, and give the claims that are still to be proved."""

    async def settle_trial(self, claims: list[str], proved: bool) -> None: ...

    async def doubt(self, claims: list[str]) -> bool:
        """Note that a trial showed nothing either way. True once too many have."""


class RunnerAbsentError(ConfigError):
    """The base commit does not have the runner."""


class Workers(Protocol):
    """The processes of one variant.

    It takes any number of `replay` calls at once, and queues those over its concurrency.
    """

    async def start(self) -> None:
        """Load the agent, once. Raises `ConfigError` if it cannot be imported or started."""

    async def replay(self, case: Case, variant: Variant, driver: Driver) -> Replay:
        """Run one case. Its own problems are the result's `fault`; `RunStoppedError` ends the run."""

    async def close(self) -> None:
        """End every process that the runner started."""
