"""What a session needs of the place where its work is executed."""

from typing import Protocol

from whatifd.models.call import Transport
from whatifd.replay.code import Code
from whatifd.replay.runners.workers import Workers
from whatifd.scoring.metrics import Raters


class Engine(Protocol):
    """Only executes. Retries, the budget, the store and the verdict stay with the pipeline."""

    @property
    def transport(self) -> Transport: ...

    @property
    def raters(self) -> Raters: ...

    def workers(self, name: str, code: Code) -> Workers:
        """Not yet started. Their output goes to `<name>.log`, and the caller closes them."""

    async def close(self) -> None: ...
