"""What runs one arm of a user's agent."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Protocol

from whatifd.config import Config
from whatifd.contract import ReplayConfig
from whatifd.types.case import Case, Replay
from whatifd.types.errors import ConfigError

Simulate = Callable[[Case, str, Any], Awaitable[str]]
"""Writes the result of a tool call that the recording lacks, given the tool's name and arguments."""


class RunnerAbsentError(ConfigError):
    """The base commit does not have the runner."""


class Runner(Protocol):
    """One arm. It takes any number of `replay` calls at once, and queues those over its concurrency."""

    async def start(self) -> None:
        """Load the agent, once. Raises `ConfigError` if it cannot be imported or started."""

    async def replay(self, case: Case, settings: ReplayConfig) -> Replay:
        """Run one case. Its own problems are the result's `fault`; `RunStoppedError` ends the run."""

    async def close(self) -> None:
        """End every process that the runner started."""


def open_runner(
    config: Config,
    *,
    arm: str,
    simulate: Simulate,
    allowed_urls: list[str],
    log_folder: Path,
    checkout: Path | None = None,
) -> Runner:
    """The config's `python:` or `exec:` runner, not yet started. Its output goes to `<arm>.log`.

    With `checkout`, a copy of the whole repository at another commit, it runs that commit's code.
    """
    from whatifd.replay.launch import plan_launch
    from whatifd.replay.pool import ProcessRunner

    log = log_folder / f"{arm}.log"
    launch = plan_launch(config, arm=arm, allowed_urls=allowed_urls, log=log, checkout=checkout)
    return ProcessRunner(launch, config, simulate)
