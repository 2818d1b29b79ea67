"""Calling a `delta_fn` on each trace, in the caller's process."""

import contextvars
import inspect
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from whatifd.base.faults import Fault
from whatifd.base.retries import ATTEMPTS, FIRST_WAIT_S, LONGEST_RETRY_AFTER_S, backoff_s
from whatifd.base.usercode import fault_from
from whatifd.errors import WhatifdError
from whatifd.traces.trace import Trace


def call_on_each(
    delta_fn: Callable[[Trace], object], traces: Sequence[Trace], concurrency: int
) -> list[object]:
    """What each call returned, or the `Fault` that it raised. Outages are retried at lower concurrency."""
    results = _call_once(delta_fn, traces, concurrency)
    for failures in range(1, ATTEMPTS):
        waits = {
            i: wait for i, result in enumerate(results) if (wait := _wait_s(result, failures)) is not None
        }
        if not waits:
            break
        time.sleep(max(waits.values()))
        again = _call_once(delta_fn, [traces[i] for i in waits], max(1, concurrency >> failures))
        for index, result in zip(waits, again, strict=True):
            results[index] = result
    return results


def _wait_s(result: object, failures: int) -> float | None:
    """`None` for a result that gets no other attempt."""
    if (
        isinstance(result, Fault)
        and result.transient
        and (result.retry_after_s or 0) <= LONGEST_RETRY_AFTER_S
    ):
        return result.retry_after_s or backoff_s(failures, first_s=FIRST_WAIT_S)
    return None


def _call_once(
    delta_fn: Callable[[Trace], object], traces: Sequence[Trace], concurrency: int
) -> list[object]:
    def call(trace: Trace) -> object:
        try:
            return delta_fn(trace)
        except _failures() as error:
            return _fault(error)

    if concurrency == 1 or inspect.iscoroutinefunction(delta_fn):
        results = [call(trace) for trace in traces]
    else:
        context = contextvars.copy_context()
        with ThreadPoolExecutor(concurrency) as pool:
            results = list(pool.map(lambda trace: context.copy().run(call, trace), traces))
    # A lambda around an async function is only known by what it returns.
    kinds = {kind for kind, result in {type(r): r for r in results}.items() if inspect.isawaitable(result)}
    pending = {i: r for i, r in enumerate(results) if type(r) in kinds and inspect.isawaitable(r)}
    try:
        if pending:
            from whatifd.base.event_loop import run_to_end

            run_to_end(_await_each(pending, results, concurrency))
    except SystemExit:
        raise WhatifdError(
            "A task that delta_fn started called sys.exit. Raise an exception there."
        ) from None
    finally:
        for coroutine in filter(inspect.iscoroutine, pending.values()):
            coroutine.close()
    return results


async def _await_each(pending: dict[int, Awaitable[object]], results: list[object], concurrency: int) -> None:
    import asyncio

    queue, run = iter(pending.items()), asyncio.current_task()

    async def work() -> None:
        for index, awaitable in queue:
            try:
                results[index] = await awaitable
            except _failures() as error:
                if run and (run.cancelling() or run.done()):
                    raise
                results[index] = _fault(error)

    await asyncio.gather(*(work() for _ in range(min(concurrency, len(pending)))))


def _failures() -> tuple[type[BaseException], ...]:
    """What fails one call and not the run. A function that is not async seldom needs this slow import."""
    from asyncio import CancelledError

    return Exception, SystemExit, CancelledError


def _fault(error: BaseException) -> Fault:
    return fault_from(error, code="delta_fn_exception")
