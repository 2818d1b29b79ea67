"""A user's Python runner, loaded behind the guards."""

import json
import os
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from whatifd.base.usercode import load_object
from whatifd.errors import ConfigError
from whatifd.replay.workers import coverage, forking, guard
from whatifd.replay.workers.addresses import TEMPLATE, VARIABLES, Door
from whatifd.replay.workers.plan import SWITCHES, Launch
from whatifd.replay.workers.serve import serve
from whatifd.replay.workers.shapes import takes
from whatifd.replay.workers.startup import sitecustomize
from whatifd.replay.workers.tools import Channel


class _NoSuchRunnerError(ConfigError, LookupError):
    pass


class Agent:
    """Making one imports the runner, or raises `ConfigError`."""

    def __init__(self, launch: Launch, number: int = TEMPLATE) -> None:
        self._launch = launch
        sys.argv[:] = [launch.runner]
        self._door = launch.enter(number)
        coverage.install(launch.tree, launch.folders[0])
        if launch.at_base:
            sitecustomize.BaseCode.from_environment().install()
        _hold_environment(self._door)
        _keep_bytecode_out_of_project()
        guard.install([*launch.allowed, *self._door.endpoints.values()])
        self._before = forking.Snapshot()
        self.function = self._load()

    def prepare_to_fork(self) -> Callable[[int], None]:
        """What a forked child does to become a worker."""
        inherited = forking.Inheritance(self._before)
        forking.warm_up()

        def work(number: int) -> None:
            self._door.open_as(number)
            self._door.mark_connections()
            channel = Channel()
            serve(self._load() if inherited.renew() else self.function, channel)

        return work

    def _load(self) -> Callable[..., Any]:
        runner = self._launch.runner
        try:
            function: Callable[..., Any] = load_object(
                runner, folders=[Path(folder) for folder in self._launch.folders], key="target.runner"
            )
        except ConfigError as error:
            cause, module = error.__context__, runner.split(":")[1]
            missing = isinstance(cause, ModuleNotFoundError) and f"{module}.".startswith(f"{cause.name}.")
            if missing or cause is None:
                raise _NoSuchRunnerError(str(error)) from None
            raise
        if not (takes(function, 1) or takes(function, 3)):
            raise ConfigError(
                f"target.runner: {runner} must be a function of the user's message, or of "
                "(trace_input, config, tool_cache)."
            )
        return function


def _hold_environment(door: Door) -> None:
    """Keep tracing off and the relay in use, also when the agent loads a .env file over its environment."""
    environ: Any = type(os.environ)
    assign = environ.__setitem__

    def held(self: Any, name: str, value: str) -> None:
        assign(self, name, door.url(value) if name in VARIABLES and value else SWITCHES.get(name, value))

    environ.__setitem__ = held


def _keep_bytecode_out_of_project() -> None:
    """Leave no `__pycache__` in the user's tree, where it could also hide an edit made in the same second."""
    write = SourceFileLoader.set_data

    def set_data(self: SourceFileLoader, path: str, data: Any, **options: Any) -> None:
        if sitecustomize.is_installed(path):
            write(self, path, data, **options)

    SourceFileLoader.set_data = set_data  # type: ignore[method-assign]


def main() -> None:
    """A worker that imports the runner for itself."""
    channel = Channel()
    serve(Agent(Launch(**json.loads(sys.argv[1])), int(sys.argv[2])).function, channel)
