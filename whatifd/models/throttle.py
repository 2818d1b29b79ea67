"""A concurrency limit that shrinks under pressure, with a finite number of retries."""

import asyncio
import heapq
import time
from collections.abc import Awaitable, Callable
from itertools import count
from typing import TypeVar

from whatifd.base.faults import Fault
from whatifd.base.retries import ATTEMPTS, FIRST_WAIT_S, LONGEST_RETRY_AFTER_S, backoff_s
from whatifd.errors import RunStoppedError

T = TypeVar("T")

ATTEMPTS_WHILE_OTHERS_PASS = 20
PROBES = 5


class Throttle:
    """Runs work a limited number at a time, oldest first, and tries transient faults again.

    When one piece of work uses up its attempts and nothing has succeeded meanwhile, the service is
    taken to be down: nothing is retried until something succeeds, and `PROBES` more failures stop the run.
    """

    def __init__(self, limit: int, *, service: str) -> None:
        self._service = service
        self._most = limit
        self._limit = float(limit)
        self._running = 0
        self._waiting: list[tuple[int, asyncio.Future[None]]] = []
        self._tickets = count()
        self._paused_until = self._last_cut = self._last_success = 0.0
        self._failed_probes: int | None = None

    async def run(self, attempt: Callable[[], Awaitable[T]], fault_of: Callable[[T], Fault | None]) -> T:
        """The first result without a transient fault, or else the last."""
        ticket = next(self._tickets)
        results: list[T] = []
        first_started = None
        for number in range(ATTEMPTS_WHILE_OTHERS_PASS):
            await self._enter(ticket)
            try:
                while (pause := self._paused_until - time.monotonic()) > 0:
                    await asyncio.sleep(pause)
                if results and self._failed_probes is not None:
                    break
                started = time.monotonic()
                first_started = first_started or started
                results.append(await attempt())
                fault = fault_of(results[-1])
                if fault is None or not fault.transient:
                    self._succeeded()
                    break
                self._failed(fault, started, is_probe=number == 0)
                is_down = self._last_success < first_started
                # Under a rate limit that lets others through, this call's turn will come too.
                most = ATTEMPTS if is_down or fault.code != "rate_limited" else ATTEMPTS_WHILE_OTHERS_PASS
                if number + 1 >= most:
                    self._failed_probes = (self._failed_probes or 0) if is_down else self._failed_probes
                    break
            finally:
                self._leave()
            if not fault.retry_after_s and self._failed_probes is None:
                await asyncio.sleep(backoff_s(number + 1, first_s=FIRST_WAIT_S))
        return results[-1]

    def _succeeded(self) -> None:
        self._last_success, self._failed_probes = time.monotonic(), None
        self._limit = min(self._most, self._limit + 2 / self._limit)

    def _failed(self, fault: Fault, started: float, *, is_probe: bool) -> None:
        now, wait_s = time.monotonic(), fault.retry_after_s or 0
        if is_probe and self._failed_probes is not None:
            self._failed_probes += 1
        if wait_s > LONGEST_RETRY_AFTER_S or (self._failed_probes or 0) >= PROBES:
            state = (
                f"asks for a wait of {wait_s:.0f} s" if wait_s > LONGEST_RETRY_AFTER_S else "keeps failing"
            )
            raise RunStoppedError(
                fault.code,
                f"{self._service} {state}: {fault.summary}.",
                "Run whatifd fork --resume later. For a rate limit, set budget.requests_per_minute.",
            )
        self._paused_until = max(self._paused_until, now + wait_s)
        if started > self._last_cut:  # A burst that was already in flight is one signal, not many.
            self._last_cut = now
            self._limit = max(1.0, self._limit * (0.5 if fault.code == "rate_limited" else 0.8))

    async def _enter(self, ticket: int) -> None:
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (ticket, turn))
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._leave()
            raise

    def _leave(self) -> None:
        self._running -= 1
        # Deferred, so that a retry that is due at once goes ahead of newer work.
        asyncio.get_running_loop().call_soon(self._admit)

    def _admit(self) -> None:
        while self._waiting and self._running < int(self._limit):
            turn = heapq.heappop(self._waiting)[1]
            if not turn.done():
                self._running += 1
                turn.set_result(None)
