"""A time limit for work that happens in another process."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

_LONGEST_TICK_S = 0.25
_FEWEST_TICKS = 10


@dataclass
class Clock:
    """Time does not count while `paused` is set."""

    paused: bool = False


@asynccontextmanager
async def time_limit(seconds: float) -> AsyncIterator[Clock]:
    """Raise `TimeoutError` after `seconds`.

    It counts ticks of the event loop, so a stall in this process is not held against the other one.
    """
    loop, clock = asyncio.get_running_loop(), Clock()
    ticks = max(_FEWEST_TICKS, math.ceil(seconds / _LONGEST_TICK_S))
    timer: asyncio.Handle

    def tick(left: int) -> None:
        nonlocal timer
        if left:
            timer = loop.call_later(seconds / ticks, tick, left if clock.paused else left - 1)
        else:
            timeout.reschedule(loop.time())

    async with asyncio.timeout(None) as timeout:
        timer = loop.call_soon(tick, ticks)
        try:
            yield clock
        finally:
            timer.cancel()
