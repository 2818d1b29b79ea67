"""A time limit for work that happens in another process or thread."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_LONGEST_TICK_S = 0.25
_FEWEST_TICKS = 10


class Clock:
    """The time that some work has used. It stands still until every `pause` has had its `resume`."""

    def __init__(self) -> None:
        self.used_s = 0.0
        self.pauses = 0

    def pause(self) -> None:
        self.pauses += 1

    def resume(self, *, add_s: float = 0.0) -> None:
        """`add_s` is the part of the pause that counts after all."""
        self.used_s += add_s
        self.pauses -= 1


@asynccontextmanager
async def time_limit(seconds: float) -> AsyncIterator[Clock]:
    """Raise `TimeoutError` once the clock has counted `seconds`.

    It counts ticks of the event loop, so a stall of the loop is not held against the work.
    """
    loop, clock = asyncio.get_running_loop(), Clock()
    tick_s = min(_LONGEST_TICK_S, seconds / _FEWEST_TICKS)
    timer: asyncio.Handle

    def tick() -> None:
        nonlocal timer
        if not clock.pauses:
            clock.used_s += tick_s
        if clock.used_s < seconds:
            timer = loop.call_later(tick_s, tick)
        else:
            timeout.reschedule(loop.time())

    async with asyncio.timeout(None) as timeout:
        timer = loop.call_later(tick_s, tick)
        try:
            yield clock
        finally:
            timer.cancel()
