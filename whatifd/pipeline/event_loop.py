"""Running a coroutine from code that may or may not be inside an event loop."""

import asyncio
import contextvars
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

_T = TypeVar("_T")


def run_to_end(coroutine: Coroutine[Any, Any, _T]) -> _T:
    """`asyncio.run`, in a thread if this one already has a loop, as in a notebook."""
    if not _has_loop():
        return asyncio.run(coroutine)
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


def _has_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
