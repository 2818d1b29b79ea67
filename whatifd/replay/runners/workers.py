"""What an engine gives to run a user's agent in."""

from typing import Protocol

from whatifd.errors import ConfigError
from whatifd.replay.case import Case, Replay
from whatifd.replay.driver import Driver
from whatifd.replay.variant import Variant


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
