"""Runs a user's `score_fn` off the main thread, so that a hang or an exit costs one score."""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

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
    if _is_inspect_scorer(found):
        from whatifd.scoring.inspect_scorers import as_score_fn

        return as_score_fn(found, metric.score_args, key=key)
    if metric.score_args:
        raise ConfigError(
            f"{key}: score_args is for Inspect scorers, and {metric.score_fn} is none. Remove it."
        )
    try:
        inspect.signature(found).bind(*range(1 + takes_judge(found)))
    except TypeError:
        raise ConfigError(f"{key}: {metric.score_fn} must take (case) or (case, judge).") from None
    return found  # type: ignore[no-any-return]


def _is_inspect_scorer(found: Any) -> bool:
    made = list(inspect.signature(found).parameters)[:2] == ["state", "target"]
    return made or hasattr(found, "__registry_info__")


def takes_judge(function: Callable[..., Any]) -> bool:
    second = [*inspect.signature(function).parameters.values()][1:2]
    return any(
        p.name == "judge" or (p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD) for p in second
    )


class _Clock:
    """The time that one score has used. It stands still while the judge's calls queue or back off."""

    def __init__(self) -> None:
        self._used = 0.0
        self._since = 0.0
        self._holds = 1

    def hold(self) -> None:
        self._used, self._holds = self.seconds, self._holds + 1

    def release(self, add_s: float = 0.0) -> None:
        self._used, self._since, self._holds = self.seconds + add_s, time.monotonic(), self._holds - 1

    @property
    def seconds(self) -> float:
        return self._used + (0 if self._holds else time.monotonic() - self._since)


class FunctionHost:
    """Gives each plain call a thread, and all coroutines one loop, as their shared clients need."""

    def __init__(self, config: ScorerConfig, timeout_s: float) -> None:
        self._config, self._timeout_s = config, timeout_s
        self._loop: asyncio.AbstractEventLoop | None = None

    async def call(
        self, function: Callable[..., Any], metric: MetricConfig, case: ScoreCase, ask: Ask
    ) -> Any:
        """The function's result. Raises `UnscoredError` where it has none."""
        main, clock = asyncio.get_running_loop(), _Clock()
        done: Future[tuple[Any, BaseException | None]] = Future()
        stops: list[RunStoppedError] = []

        async def ask_on_main(request: Request) -> Reply | Fault:
            clock.hold()
            reply = None
            try:
                reply = await ask(request)
                return reply
            except RunStoppedError as stop:
                stops.append(stop)  # The function may swallow it, and return a score that means nothing.
                raise
            finally:
                clock.release(reply.seconds if isinstance(reply, Reply) else 0)

        async def relay(request: Request) -> Reply | Fault:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(ask_on_main(request), main))

        judge = Judge(self._config, metric, relay)
        arguments = [case, judge][: 1 + takes_judge(function)]

        async def as_coroutine() -> None:
            if done.set_running_or_notify_cancel():
                clock.release()
                try:
                    done.set_result((await function(*arguments), None))
                except BaseException as error:
                    done.set_result((None, error))

        def as_thread() -> None:
            done.set_running_or_notify_cancel()
            clock.release()
            try:
                result = function(*arguments)
                done.set_result((asyncio.run(result) if inspect.iscoroutine(result) else result, None))
            except BaseException as error:
                done.set_result((None, error))

        loop = task = None
        if inspect.iscoroutinefunction(function):
            task = asyncio.run_coroutine_threadsafe(as_coroutine(), loop := self._shared_loop())
        else:
            threading.Thread(target=as_thread, daemon=True).start()
        finished = asyncio.wrap_future(done)
        try:
            while not finished.done():
                await asyncio.wait([finished], timeout=max(0.01, self._timeout_s - clock.seconds))
                if loop and not finished.done() and not await self._responds(loop) and done.cancel():
                    return await self.call(function, metric, case, ask)  # It never got to start.
                if clock.seconds >= self._timeout_s and not finished.done():
                    raise UnscoredError(unscored("score_timeout", f"no score in {self._timeout_s:g} s"))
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
