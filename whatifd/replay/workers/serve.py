"""A Python worker's loop: one replay at a time, on the main thread."""

import inspect
import time
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import cache
from typing import TYPE_CHECKING, Any

from whatifd.base.faults import Fault
from whatifd.base.usercode import causes, fault_from
from whatifd.contract import CacheMissError, ReplayOutput, ToolSpan, TraceInput
from whatifd.replay.workers.coverage import code_ran
from whatifd.replay.workers.plan import PROTOCOL
from whatifd.replay.workers.reads import WatchedConfig
from whatifd.replay.workers.tools import Channel, Lookups
from whatifd.replay.workers.values import plain

if TYPE_CHECKING:
    import asyncio


def serve(function: Callable[..., Any], channel: Channel) -> None:
    """Answer requests until the main process has no more."""
    channel.send("hello", protocol=PROTOCOL)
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
            result = function(TraceInput(**request["trace_input"]), config, lookups)
            result = _loop().run_until_complete(result) if isinstance(result, Awaitable) else result
            fault = _wrong_with(result)
            fields = {} if fault else {"output": _output(result)}
        except BaseException as error:
            traceback.print_exc()
            if any(isinstance(cause, CacheMissError) for cause in causes(error)):
                fields = {"code": "tool_cache_miss"}
            else:
                fault = fault_from(error, code="runner_exception")
    observed = {
        "seconds": time.perf_counter() - began - lookups.waited_s,
        "keys_read": WatchedConfig.keys_read(),
        "code_ran": code_ran(),
        "fault": fault and asdict(fault),
    }
    return "replay_response" if "output" in fields else "replay_error", {**fields, "observed": observed}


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
