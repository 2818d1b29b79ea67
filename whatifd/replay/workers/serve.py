"""A Python worker's loop: one replay at a time, on the main thread."""

import inspect
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import asdict, is_dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from whatifd.base.faults import Fault
from whatifd.base.usercode import causes, fault_from
from whatifd.contract import CacheMissError, ReplayOutput, ToolSpan, TraceInput
from whatifd.replay.workers import guard
from whatifd.replay.workers.addresses import Door
from whatifd.replay.workers.coverage import code_ran
from whatifd.replay.workers.plan import PROTOCOL
from whatifd.replay.workers.reads import WatchedConfig
from whatifd.replay.workers.shapes import is_plain, may_look_up
from whatifd.replay.workers.tools import Channel, Lookups, wrapped_tools
from whatifd.replay.workers.values import plain
from whatifd.traces.messages import as_text

if TYPE_CHECKING:
    import asyncio


def serve(function: Callable[..., Any], channel: Channel) -> None:
    """Answer requests until the main process has no more."""
    guard.reached.clear()
    unmodified = is_plain(function)
    agent = {
        "is_unmodified": unmodified,
        "may_look_up": not unmodified and may_look_up(function),
        "wrapped": sorted(wrapped_tools),
    }
    channel.send("hello", protocol=PROTOCOL, whatifd_agent=agent)
    function = partial(_answer, function) if unmodified else function
    while frame := channel.receive():
        if frame["type"] == "replay_request":
            kind, fields = _replay(function, frame, channel)
            channel.send(kind, request_id=frame["request_id"], **fields)


def _replay(function: Callable[..., Any], request: dict[str, Any], channel: Channel) -> tuple[str, Any]:
    config = WatchedConfig.watch(**request["replay_config"])
    began = time.perf_counter()
    fields: dict[str, Any] = {}
    fault = None
    with Lookups(channel, request["request_id"]) as lookups:
        try:
            result = _awaited(function(TraceInput(**request["trace_input"]), config, lookups))
            fault = _wrong_with(result)
            fields = {} if fault else {"output": _output(result)}
        except BaseException as error:
            traceback.print_exc()
            if any(isinstance(cause, CacheMissError) for cause in causes(error)):
                fields = {"code": "tool_cache_miss"}
            else:
                fault = fault_from(error, code="runner_exception")
    observed = {
        "seconds": time.perf_counter() - began,
        "keys_read": WatchedConfig.keys_read(),
        "code_ran": code_ran(),
        "connected_directly": bool(guard.reached - {Door().address}),
        "fault": fault and asdict(fault),
    }
    return "replay_response" if "output" in fields else "replay_error", {**fields, "observed": observed}


def _answer(function: Callable[..., Any], trace_input: TraceInput, *unused: object) -> Any:
    """A plain function may stream its answer, or give a structured one."""
    result = _awaited(function(trace_input.user_message))
    if isinstance(result, AsyncIterator):
        result = iter(_awaited(_listed(result)))
    if isinstance(result, Iterator):
        return "".join(result)
    is_structured = isinstance(result, dict | list) or is_dataclass(result) or hasattr(result, "model_dump")
    if isinstance(result, ReplayOutput) or not is_structured:
        return result
    return as_text(plain(result, otherwise=str))


async def _listed(pieces: AsyncIterator[str]) -> list[str]:
    return [piece async for piece in pieces]


def _awaited(result: Any) -> Any:
    return _loop().run_until_complete(result) if isinstance(result, Awaitable) else result


@cache
def _loop() -> "asyncio.AbstractEventLoop":
    """One loop for all replays, since an async client belongs to the loop that first used it."""
    import asyncio

    return asyncio.new_event_loop()


def _wrong_with(result: Any) -> Fault | None:
    if isinstance(result, str):
        return None
    if not isinstance(result, ReplayOutput):
        kind = "a generator" if inspect.isgenerator(result) else type(result).__name__
        summary = f"it returned {kind}, not a ReplayOutput or a string"
    elif not isinstance(result.text, str):
        summary = f"ReplayOutput.text is {type(result.text).__name__}, not a string"
    elif not all(isinstance(span, ToolSpan | dict) for span in result.tool_spans or ()):
        summary = "ReplayOutput.tool_spans holds something other than a ToolSpan"
    else:
        return None
    return Fault(kind="error", code="runner_bad_output", summary=summary)


def _output(result: str | ReplayOutput) -> dict[str, Any]:
    output = ReplayOutput(result) if isinstance(result, str) else result
    return {name: plain(getattr(output, name), otherwise=str) for name in ("text", "tool_spans", "metadata")}
