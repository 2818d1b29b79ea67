"""What a run has spent, and whether it may make another call."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from whatifd.base.usage import Usage
from whatifd.errors import RunStoppedError
from whatifd.models.call import Request
from whatifd.models.prices import Prices
from whatifd.models.wire import WireRequest

TYPICAL_OUTPUT_TOKENS = 150


@dataclass(frozen=True, kw_only=True)
class _Hold:
    """The room kept for one call, or for one replay of a `variant`."""

    calls: float = 0
    usd: float = 0
    variant: str | None = None


class _ReplayCosts:
    """What one variant's replays have reported."""

    def __init__(self) -> None:
        self.mean = self.most = _Hold()
        self._count, self._total = 0, Usage()

    def add(self, usage: Usage) -> None:
        self._count, self._total = self._count + 1, self._total + usage
        self.mean = _Hold(
            calls=self._total.model_calls / self._count, usd=(self._total.cost_usd or 0) / self._count
        )
        self.most = _Hold(
            calls=max(self.most.calls, usage.model_calls), usd=max(self.most.usd, usage.cost_usd or 0)
        )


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
        self._held: list[_Hold] = []
        self._replay_costs: dict[str, _ReplayCosts] = {}
        self._extra_slots: defaultdict[str, float] = defaultdict(float)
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
    async def admit(
        self, request: Request | WireRequest, prices: Prices | None = None, *, in_replay: bool = False
    ) -> AsyncIterator[None]:
        """Hold room for one call.

        A call made `in_replay` does not wait for replays to end, since they may all be waiting for it.
        """
        typical = worst = _Hold(calls=1)
        if self._max_usd is not None:
            typical = _Hold(calls=1, usd=_price(request, prices or Prices(), TYPICAL_OUTPUT_TOKENS))
            worst = _Hold(calls=1, usd=_price(request, prices or Prices(), request.max_tokens))
        while not self._has_room(typical, worst, self._held_by_calls() if in_replay else self._held):
            await self._next_settled()
        async with self._holding(worst):
            yield

    @asynccontextmanager
    async def admit_replay(self, variant: str) -> AsyncIterator[None]:
        """Hold room for a replay by a user's runner, which tells its cost only afterwards.

        Under a limit the first replay goes alone, and a variant may run more at once as its replays end.
        Each is held at the most that a replay of its variant has cost.
        """
        while True:
            # Until a variant has reported, another's figures stand in.
            first = next(iter(self._replay_costs.values()), _ReplayCosts())
            costs = self._replay_costs.get(variant, first)
            worst = replace(costs.most, variant=variant)
            if self._may_start(variant) and self._has_room(costs.mean, worst, self._held):
                break
            await self._next_settled()
        async with self._holding(worst):
            yield

    def charge_replay(self, variant: str, usage: Usage | None, *, finished: bool) -> None:
        """Count what a replay reported. One that finished and reported nothing suggests that none will."""
        if usage:
            self.charge(usage)
            self._replay_costs.setdefault(variant, _ReplayCosts()).add(usage)
        # A crash says little about what a whole replay costs.
        self._extra_slots[variant] += 0.25 if not finished else 1 if self._replay_costs else 4

    def _held_by_calls(self) -> list[_Hold]:
        return [hold for hold in self._held if not hold.variant]

    def _may_start(self, variant: str) -> bool:
        if self._max_usd is None and self._max_calls is None:
            return True
        if not self._extra_slots:
            return not any(hold.variant for hold in self._held)
        return sum(hold.variant == variant for hold in self._held) <= self._extra_slots.get(variant, 0)

    def _has_room(self, typical: _Hold, worst: _Hold, held: list[_Hold]) -> bool:
        """Raises where there is none, and waiting would make none."""
        limit = self._reached or self._broken_by([*held, worst] if held else [typical])
        if limit and not held:
            self._reached = limit  # A cheaper call that set off now would be cut short, and still billed.
            raise RunStoppedError(
                "budget_exhausted",
                f"The run reached budget.{limit} before it had a verdict.",
                "Raise that limit and run whatifd fork --resume; finished results are kept.",
            )
        return not limit

    async def _next_settled(self) -> None:
        self._settled.clear()
        await self._settled.wait()

    @asynccontextmanager
    async def _holding(self, hold: _Hold) -> AsyncIterator[None]:
        self._held.append(hold)
        try:
            await self.pace()
            yield
        finally:
            self._held.remove(hold)
            self._settled.set()

    def _broken_by(self, holds: list[_Hold]) -> str | None:
        calls = self.spent.model_calls + sum(hold.calls for hold in holds)
        if self._max_calls is not None and calls > self._max_calls:
            return f"max_model_calls ({self._max_calls})"
        if self._max_usd is None:
            return None
        if self.spent.cost_usd is None:
            raise unknown_price("a model that the runner reported")
        is_over = round(self.spent.cost_usd + sum(hold.usd for hold in holds), 9) > self._max_usd
        return f"max_usd (${self._max_usd:g})" if is_over else None


def _price(request: Request | WireRequest, prices: Prices, output_tokens: int) -> float:
    usd = prices.cost_usd(
        request.model, Usage(input_tokens=request.rough_tokens, output_tokens=output_tokens)
    )
    if usd is None:
        raise unknown_price(request.model)
    return usd


def unknown_price(model: str) -> RunStoppedError:
    return RunStoppedError(
        "price_unknown",
        f"The price of {model} is unknown, so budget.max_usd cannot be kept.",
        "Give it under models, as NAME: {price: {input: 2.5, output: 10}} in dollars for a million tokens, "
        "or use budget.max_model_calls in its place.",
    )
