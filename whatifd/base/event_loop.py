"""Running a coroutine from code that may or may not be inside an event loop."""

import asyncio
import contextvars
import signal
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

_T = TypeVar("_T")
_BUSY_S = 0.3


def run_to_end(coroutine: Coroutine[Any, Any, _T]) -> _T:
    """`asyncio.run`, in a thread if this one already has a loop, as in a notebook."""
    if not _has_loop():
        return _run_here(coroutine)
    started: Future[asyncio.Future[_T]] = Future()

    async def main() -> _T:
        task = asyncio.ensure_future(coroutine)
        started.set_result(task)
        return await task

    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(contextvars.copy_context().run, lambda: asyncio.run(main()))
        try:
            return result.result()
        except KeyboardInterrupt:
            if not (task := started.result()).done():
                task.get_loop().call_soon_threadsafe(task.cancel)
            raise


def _run_here(coroutine: Coroutine[Any, Any, _T]) -> _T:
    """Ctrl-C cancels the coroutine at its next `await`, or is raised in it if none comes soon."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return asyncio.run(coroutine)
    interrupts = 0
    again = threading.Timer(_BUSY_S, _interrupt_main_thread)

    def on_interrupt(*_: object) -> None:
        nonlocal interrupts
        interrupts += 1
        if interrupts > 1:
            again.cancel()
            raise KeyboardInterrupt
        again.start()
        loop.call_soon_threadsafe(cancel)

    def cancel() -> None:
        again.cancel()
        if interrupts == 1:  # Else the task is already cleaning up.
            task.cancel()

    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        task = loop.create_task(coroutine)
        signal.signal(signal.SIGINT, on_interrupt)
        try:
            result = loop.run_until_complete(task)
        except asyncio.CancelledError:
            if not interrupts:
                raise
        finally:
            again.cancel()
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupts:
        raise KeyboardInterrupt
    return result


def _interrupt_main_thread() -> None:
    if hasattr(signal, "pthread_kill"):  # This also wakes it from a sleep or a read.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        signal.raise_signal(signal.SIGINT)


def _has_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
