"""Where a run's replays, model calls and scorers are executed."""

from pathlib import Path
from typing import Protocol

from whatifd.config import Config
from whatifd.models.call import Transport
from whatifd.models.pool import ProcessTransport
from whatifd.replay.runner import Runner, Simulate, open_runner
from whatifd.scoring.metrics import LocalRaters, Raters
from whatifd.sources import source_urls
from whatifd.types.home import open_home


class Engine(Protocol):
    """Only executes. Retries, the budget, the store and the verdict stay with the pipeline."""

    @property
    def transport(self) -> Transport: ...

    @property
    def raters(self) -> Raters: ...

    def runner(self, arm: str, simulate: Simulate, checkout: Path | None) -> Runner:
        """The user's runner for one arm. The caller closes it."""

    async def close(self) -> None: ...


class EmbeddedEngine:
    """This machine."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._logs = open_home(config.folder, "logs")
        self.transport = ProcessTransport(self._logs)
        self.raters = LocalRaters(config)

    def runner(self, arm: str, simulate: Simulate, checkout: Path | None) -> Runner:
        return open_runner(
            self._config,
            arm=arm,
            simulate=simulate,
            allowed_urls=source_urls(self._config),
            log_folder=self._logs,
            checkout=checkout,
        )

    async def close(self) -> None:
        self.raters.close()
        await self.transport.close()


def open_engine(config: Config) -> Engine:
    if config.execution.engine == "ray":
        from whatifd.pipeline.cluster.engine import RayEngine

        return RayEngine(config)
    return EmbeddedEngine(config)
