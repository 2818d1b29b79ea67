"""A user's Python runner, loaded behind the guards."""

import inspect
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
from whatifd.replay.workers.plan import SWITCHES, Launch
from whatifd.replay.workers.serve import serve
from whatifd.replay.workers.startup import sitecustomize
from whatifd.replay.workers.tools import Channel


class _NoSuchRunnerError(ConfigError, LookupError):
    pass


class Agent:
    """Making one imports the runner, or raises `ConfigError`."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        sys.argv[:] = [launch.runner]
        launch.enter()
        if launch.tree:
            coverage.install(launch.tree, launch.folders[0])
        if launch.at_base:
            sitecustomize.BaseCode.from_environment().install()
        _hold_switches()
        _keep_bytecode_out_of_project()
        guard.install(launch.allowed)
        self._before = forking.Snapshot()
        self.function = self._load()

    def prepare_to_fork(self) -> Callable[[], None]:
        """What a forked child does to become a worker."""
        inherited = forking.Inheritance(self._before)
        forking.warm_up()

        def work() -> None:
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
        try:
            inspect.signature(function, follow_wrapped=False).bind(None, None, None)
        except (TypeError, ValueError):
            raise ConfigError(
                f"target.runner: {runner} must be a function of (trace_input, config, tool_cache)."
            ) from None
        return function


def _hold_switches() -> None:
    """Keep tracing off, also when the agent loads a .env file over its environment."""
    environ: Any = type(os.environ)
    assign = environ.__setitem__
    environ.__setitem__ = lambda self, name, value: assign(self, name, SWITCHES.get(name, value))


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
    serve(Agent(Launch(**json.loads(sys.argv[1]))).function, channel)
