"""What a run has spent, and whether it may make another call."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from whatifd.models.call import Request
from whatifd.models.prices import cost_usd
from whatifd.types.case import Usage
from whatifd.types.errors import RunStoppedError

TYPICAL_OUTPUT_TOKENS = 150


class Budget:
    """Calls in flight count at their worst, so only a last lone call can take a run past `max_usd`."""

    def __init__(
        self,
        *,
        max_usd: float | None = None,
        max_model_calls: int | None = None,
        requests_per_minute: float | None = None,
    ) -> None:
        self.spent = Usage()
        self._max_usd, self._max_calls = max_usd, max_model_calls
        self._gap_s = 60 / requests_per_minute if requests_per_minute else 0.0
        self._next_start = 0.0
        self._held_usd: list[float] = []
        self._replays = 0
        self._reached: str | None = None
        self._halted: RunStoppedError | None = None
        self._settled = asyncio.Event()

    def charge(self, usage: Usage) -> None:
        self.spent += usage

    def halt(self, stop: RunStoppedError) -> None:
        """Let no more calls start. Cancelling takes a moment, in which some would be sent and billed."""
        self._halted = stop

    async def pace(self) -> None:
        """Wait for the next start that `requests_per_minute` allows."""
        if self._halted:
            raise self._halted
        if self._gap_s:
            now = time.monotonic()
            start = max(now, self._next_start)
            self._next_start = start + self._gap_s
            await asyncio.sleep(start - now)

    @asynccontextmanager
    async def admit(self, request: Request | None, *, in_replay: bool = False) -> AsyncIterator[None]:
        """Hold room for one call. `None` is a replay by a runner that reports its use afterwards.

        A call made `in_replay` does not wait for replays to end, since they may all be waiting for it.
        """
        typical = worst = 0.0
        if self._max_usd is not None and request:
            typical = self._price(request, TYPICAL_OUTPUT_TOKENS)
            worst = self._price(request, request.settings["max_tokens"])
        while limit := self._reached or self._broken_by(worst if self._held_usd else typical):
            if len(self._held_usd) <= (self._replays if in_replay else 0):
                self._reached = limit  # A cheaper call that set off now would be cut short, and still billed.
                raise RunStoppedError(
                    "budget_exhausted",
                    f"The run reached budget.{limit} before it had a verdict.",
                    "Raise that limit and run whatifd fork --resume; finished results are kept.",
                )
            self._settled.clear()
            await self._settled.wait()
        self._held_usd.append(worst)
        self._replays += request is None
        try:
            await self.pace()
            yield
        finally:
            self._held_usd.remove(worst)
            self._replays -= request is None
            self._settled.set()

    def _broken_by(self, usd: float) -> str | None:
        if self._max_calls is not None and self.spent.model_calls + len(self._held_usd) >= self._max_calls:
            return f"max_model_calls ({self._max_calls})"
        if self._max_usd is None:
            return None
        if self.spent.cost_usd is None:
            raise unknown_price("a model that the runner reported")
        is_over = self.spent.cost_usd + sum(self._held_usd) + usd > self._max_usd
        return f"max_usd (${self._max_usd:g})" if is_over else None

    def _price(self, request: Request, output_tokens: int) -> float:
        usd = cost_usd(request.model, input_tokens=request.rough_tokens, output_tokens=output_tokens)
        if usd is None:
            raise unknown_price(request.model)
        return usd


def unknown_price(model: str) -> RunStoppedError:
    return RunStoppedError(
        "price_unknown",
        f"The price of {model} is unknown, so budget.max_usd cannot be kept.",
        "Upgrade genai-prices, or use budget.max_model_calls in its place.",
    )
