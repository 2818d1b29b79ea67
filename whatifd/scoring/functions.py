"""Runs a user's `score_fn` off the main thread, so that a hang or an exit costs one score."""

import asyncio
import inspect
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from whatifd.base.clock import time_limit
from whatifd.base.faults import Fault
from whatifd.base.usercode import causes, fault_from
from whatifd.config.scorer import MetricConfig, ScorerConfig
from whatifd.contract import ScoreCase
from whatifd.errors import ConfigError, RunStoppedError
from whatifd.models.call import Reply, Request
from whatifd.scoring.judge import Ask, Judge
from whatifd.scoring.values import UnscoredError, unscored


def adapt(found: Any, metric: MetricConfig, *, key: str) -> Callable[..., Any]:
    """The object that `score_fn` names, as a function of `(case)` or `(case, judge)`."""
    if not callable(found):
        raise ConfigError(f"{key}: {metric.score_fn} is not a function. Name one that takes a ScoreCase.")
    has_state = list(inspect.signature(found).parameters)[:2] == ["state", "target"]
    if has_state or _is_registered_with_inspect(found):
        from whatifd.scoring.inspect_scorers import as_score_fn

        is_made = has_state or inspect.iscoroutinefunction(found)
        return as_score_fn(found, metric.score_args, is_made=is_made, key=key)
    if metric.score_args:
        raise ConfigError(
            f"{key}: score_args is for Inspect scorers, and {metric.score_fn} is none. Remove it."
        )
    try:
        inspect.signature(found).bind(*range(1 + takes_judge(found)))
    except TypeError:
        raise ConfigError(f"{key}: {metric.score_fn} must take (case) or (case, judge).") from None
    return found  # type: ignore[no-any-return]


def _is_registered_with_inspect(found: Any) -> bool:
    if "inspect_ai" not in sys.modules:
        return False
    from inspect_ai.util import registry_info

    try:
        return bool(registry_info(found))
    except ValueError:
        return False


def takes_judge(function: Callable[..., Any]) -> bool:
    second = [*inspect.signature(function).parameters.values()][1:2]
    return any(
        p.name == "judge" or (p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD) for p in second
    )


class FunctionHost:
    """Gives each plain call a thread, and all coroutines one loop, as their shared clients need."""

    def __init__(self, config: ScorerConfig, timeout_s: float) -> None:
        self._config, self._timeout_s = config, timeout_s
        self._loop: asyncio.AbstractEventLoop | None = None

    async def call(
        self, function: Callable[..., Any], metric: MetricConfig, case: ScoreCase, ask: Ask
    ) -> Any:
        """The function's result. Raises `UnscoredError` where it has none."""
        main = asyncio.get_running_loop()
        done: Future[tuple[Any, BaseException | None]] = Future()
        stops: list[RunStoppedError] = []

        async def ask_on_main(request: Request) -> Reply | Fault:
            clock.pause()  # Queueing and back-off are not the function's time.
            reply = None
            try:
                reply = await ask(request)
                return reply
            except RunStoppedError as stop:
                stops.append(stop)  # The function may swallow it, and return a score that means nothing.
                raise
            finally:
                clock.resume(add_s=reply.seconds if isinstance(reply, Reply) else 0)

        async def relay(request: Request) -> Reply | Fault:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(ask_on_main(request), main))

        judge = Judge(self._config, metric, relay)
        arguments = [case, judge][: 1 + takes_judge(function)]

        async def as_coroutine() -> None:
            if done.set_running_or_notify_cancel():
                clock.resume()
                try:
                    done.set_result((await function(*arguments), None))
                except BaseException as error:
                    done.set_result((None, error))

        def as_thread() -> None:
            done.set_running_or_notify_cancel()
            clock.resume()
            try:
                result = function(*arguments)
                done.set_result((asyncio.run(result) if inspect.iscoroutine(result) else result, None))
            except BaseException as error:
                done.set_result((None, error))

        loop = task = None
        finished = asyncio.wrap_future(done)
        try:
            async with time_limit(self._timeout_s) as clock:
                clock.pause()  # Until the function starts.
                if inspect.iscoroutinefunction(function):
                    task = asyncio.run_coroutine_threadsafe(as_coroutine(), loop := self._shared_loop())
                else:
                    threading.Thread(target=as_thread, daemon=True).start()
                while not finished.done():
                    await asyncio.wait([finished], timeout=self._timeout_s)
                    if loop and not finished.done() and not await self._responds(loop) and done.cancel():
                        return await self.call(function, metric, case, ask)  # It never got to start.
        except TimeoutError:
            if loop:
                await self._responds(loop)  # Gives the loop up, if this function is blocking it.
            if not finished.done():
                raise UnscoredError(unscored("score_timeout", f"no score in {self._timeout_s:g} s")) from None
        finally:
            finished.cancel()
            if task:
                task.cancel()
        if stops:
            raise stops[0]
        if judge.failure:  # Whether or not the function caught it.
            raise UnscoredError(judge.failure)
        result, error = finished.result()
        if error:
            ours = next((cause for cause in causes(error) if isinstance(cause, UnscoredError)), None)
            raise ours or UnscoredError(fault_from(error, code="scorer_exception", kind="unknown"))
        return result

    def _shared_loop(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=_serve, args=(self._loop,), daemon=True).start()
        return self._loop

    async def _responds(self, loop: asyncio.AbstractEventLoop) -> bool:
        """Whether the loop still turns. One that blocking code holds is given up."""
        ping = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop))
        await asyncio.wait([ping], timeout=0.2)
        if ping.cancel() and self._loop is loop:
            self._loop = None
        return not ping.cancelled()

    def close(self) -> None:
        if self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    loop.close()
