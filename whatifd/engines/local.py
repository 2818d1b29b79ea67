"""Executes replays, model calls and scorers on this machine."""

from typing import TYPE_CHECKING

from whatifd.base.home import open_home
from whatifd.config import Config
from whatifd.models.pool import ProcessTransport
from whatifd.replay.code import Code
from whatifd.replay.runners.workers import Workers
from whatifd.scoring.metrics import LocalRaters
from whatifd.traces.adapters import source_urls

if TYPE_CHECKING:
    from whatifd.replay.runners.process import ProcessRunner


class EmbeddedEngine:
    """This machine."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._logs = open_home(config.folder, "logs")
        self.transport = ProcessTransport(self._logs)
        self.raters = LocalRaters(config)
        self._runners: set[ProcessRunner] = set()

    def workers(self, name: str, code: Code) -> Workers:
        from whatifd.replay.runners.launch import plan_launch
        from whatifd.replay.runners.process import ProcessRunner

        config = self._config
        launch = plan_launch(config, code, allowed_urls=source_urls(config), log=self._logs / f"{name}.log")
        return ProcessRunner(launch, config, self._runners)

    async def close(self) -> None:
        self.raters.close()
        await self.transport.close()
