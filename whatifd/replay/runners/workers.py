"""What an engine gives to run a user's agent in."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from whatifd.contract import ReplayConfig
from whatifd.errors import ConfigError
from whatifd.replay.case import Case, Replay

Simulate = Callable[[Case, str, Any], Awaitable[str]]
"""Writes the result of a tool call that the recording lacks, given the tool's name and arguments."""


class RunnerAbsentError(ConfigError):
    """The base commit does not have the runner."""


class Workers(Protocol):
    """The processes of one variant.

    It takes any number of `replay` calls at once, and queues those over its concurrency.
    """

    async def start(self) -> None:
        """Load the agent, once. Raises `ConfigError` if it cannot be imported or started."""

    async def replay(self, case: Case, settings: ReplayConfig) -> Replay:
        """Run one case. Its own problems are the result's `fault`; `RunStoppedError` ends the run."""

    async def close(self) -> None:
        """End every process that the runner started."""
