"""One replay, as a conversation with one child."""

import re
import sys
import time
from dataclasses import replace
from secrets import token_hex
from typing import Any

from whatifd import __version__
from whatifd.base.clock import Clock, time_limit
from whatifd.base.faults import Fault
from whatifd.base.usercode import fault_from
from whatifd.config.target import TargetConfig
from whatifd.contract import ReplayConfig, ReplayOutput, ToolSpan
from whatifd.errors import RunStoppedError
from whatifd.replay.case import Case, Replay
from whatifd.replay.recorded import Parameters, RecordedTools
from whatifd.replay.runners.children import Child, ChildEndedError
from whatifd.replay.runners.frames import (
    FrameError,
    Hello,
    Output,
    ReplayError,
    ReplayResponse,
    ToolLookup,
    ToolRan,
)
from whatifd.replay.runners.workers import Simulate
from whatifd.replay.workers.plan import PROTOCOL, mask_secrets
from whatifd.traces.messages import as_text, parse_structure

_MAX_LOOKUPS = 10_000
_NAME = re.compile(r"[\w.:/-]{1,100}")


async def greet(child: Child, *, seconds: float) -> Hello:
    """Take a child's hello and answer it. Raises `FrameError` or `ChildEndedError`."""
    try:
        async with time_limit(seconds):
            hello = await child.receive()
    except TimeoutError:
        raise FrameError(f"it sent no hello within {seconds:g} s (flush stdout after each line)") from None
    if not isinstance(hello, Hello) or hello.protocol != PROTOCOL:
        raise FrameError(f'its first frame is not a hello with "protocol": "{PROTOCOL}"')
    child.send(
        "hello_ack", whatifd_version=__version__, session_id=token_hex(8), tool_cache_policy="use-original"
    )
    return hello


def child_fault(error: Exception) -> Fault:
    """The fault of a child that ended or broke the protocol."""
    if isinstance(error, ChildEndedError):
        return Fault(kind="error", code="runner_died", summary=f"its process {error}")
    return Fault(kind="error", code="runner_protocol_error", summary=str(error))


class Exchange:
    """Sends a request, serves its tool lookups and reads its answer. `finished` says that one came."""

    def __init__(self, child: Child, case: Case, target: TargetConfig, simulate: Simulate) -> None:
        self.finished = False
        self._child, self._case, self._target, self._simulate = child, case, target, simulate
        self._tools = RecordedTools(
            case.recorded_calls, target.tools, case.trace.tools, loose=case.matches_loosely
        )
        self._spans: list[ToolSpan] = []
        self._live: dict[str | int, int] = {}
        self._gap: Fault | None = None
        self._simulating_s = 0.0

    async def run(self, settings: ReplayConfig, *, timeout_s: float) -> Replay:
        began = time.perf_counter()
        try:
            async with time_limit(timeout_s) as clock:
                answer = await self._converse(settings, clock)
        except TimeoutError:
            fault = Fault(kind="error", code="runner_timeout", summary=f"no answer within {timeout_s:g} s")
            replay = Replay(fault=fault)
        except (FrameError, ChildEndedError) as error:
            replay = Replay(fault=child_fault(error))
        else:
            self.finished = True
            replay = self._result(answer)
        return replace(
            replay,
            # What a runner does after a miss follows from the miss.
            fault=self._gap or replay.fault,
            seconds=replay.seconds or time.perf_counter() - began - self._simulating_s,
            tool_use=self._tools.tool_use,
        )

    async def _converse(self, settings: ReplayConfig, clock: Clock) -> ReplayResponse | ReplayError:
        child = self._child
        previous, request_id = f"r{child.requests}", f"r{child.requests + 1}"
        child.requests += 1
        child.send(
            "replay_request",
            request_id=request_id,
            trace_input=vars(self._case.input),
            replay_config=vars(settings),
        )
        while True:
            frame = await child.receive()
            if isinstance(frame, Hello):
                raise FrameError("it sent a second hello")
            if frame.request_id == previous:
                continue
            if frame.request_id != request_id:
                raise FrameError("a frame's request_id is not that of the request")
            if isinstance(frame, ToolLookup):
                result = await self._look_up(frame, clock)
                child.send("tool_result", request_id=request_id, lookup_id=frame.lookup_id, **result)
            elif not isinstance(frame, ToolRan):
                return frame
            elif (index := self._live.pop(frame.lookup_id, None)) is not None:
                ran = replace(self._spans[index], output=as_text(frame.output), error=frame.error)
                self._spans[index] = ran

    async def _look_up(self, lookup: ToolLookup, clock: Clock) -> dict[str, Any]:
        if len(self._spans) >= _MAX_LOOKUPS:
            raise FrameError(f"it made over {_MAX_LOOKUPS:,} tool calls in one replay")
        name, args = lookup.tool_name, parse_structure({} if lookup.args is None else lookup.args)
        answer = self._tools.serve(name, args, self._parameters(lookup))
        text = await self._simulated(name, args, clock) if answer.how == "simulated" else answer.text
        if answer.how == "missed":
            self._gap = self._gap or _miss(name, detail=as_text(args))
        elif answer.how == "live":
            self._live[lookup.lookup_id] = len(self._spans)
        self._spans.append(ToolSpan(name, args, text, error=answer.error))
        if text is None:
            return {"hit": False, "live": answer.how == "live"}
        parsed = {} if (structure := parse_structure(text)) is text else {"output_json": structure}
        return {"hit": True, "output": text, "error": answer.error, **parsed}

    def _parameters(self, lookup: ToolLookup) -> Parameters | None:
        from_python = lookup.parameters and self._target.kind == "python"
        return Parameters(**lookup.parameters or {}) if from_python else None

    async def _simulated(self, name: str, args: Any, clock: Clock) -> str | None:
        clock.pause()
        began = time.perf_counter()
        try:
            return None if self._gap else await self._simulate(self._case, name, args)
        except RunStoppedError:
            raise
        except Exception as error:
            self._gap = fault_from(error, code="tool_simulation_failed", kind="unknown")
            return None
        finally:
            clock.resume()
            self._simulating_s += time.perf_counter() - began

    def _result(self, answer: ReplayResponse | ReplayError) -> Replay:
        seen = answer.observed if self._target.kind == "python" else None
        if seen:
            ran = seen.code_ran and list(map(sys.intern, seen.code_ran))  # Every replay has much the same.
            replay = Replay(seconds=seen.seconds, keys_read=seen.keys_read, code_ran=ran)
        else:
            replay = Replay(keys_read=answer.keys_read if isinstance(answer, ReplayResponse) else None)
        if isinstance(answer, ReplayError):
            fault = (seen and seen.fault) or self._reported_fault(answer)
            return replace(replay, fault=replace(fault, detail=mask_secrets(fault.detail)))
        output = self._output(answer.output)
        usage = output.metadata.get("usage")
        return replace(replay, output=output, reported_usage=usage if isinstance(usage, dict) else None)

    def _output(self, output: Output) -> ReplayOutput:
        spans = [
            ToolSpan(span.name, span.args or {}, span.output, span.tool_call_id, bool(span.error))
            for span in output.tool_spans or ()
        ]
        return ReplayOutput(output.text, spans or self._spans, output.metadata or {})

    def _reported_fault(self, error: ReplayError) -> Fault:
        detail = " ".join(as_text(part) for part in (error.message, error.details) if part)[:4000]
        if error.code == "tool_cache_miss":
            unanswered = (span.name for span in reversed(self._spans) if span.output is None)
            return _miss(next(unanswered, ""), detail=detail)
        summary = error.code if error.code and _NAME.fullmatch(error.code) else "replay_error"
        if error.retryable:  # Its summary may become the reason that the run stopped.
            summary, detail = "a retryable error", f"{summary}: {detail}"
            return Fault(
                kind="unknown", code="service_unavailable", summary=summary, detail=detail, transient=True
            )
        return Fault(kind="error", code="runner_exception", summary=summary, detail=detail)


def _miss(tool: str, *, detail: str) -> Fault:
    return Fault(kind="unknown", code="tool_cache_miss", summary=tool[:100], detail=detail[:4000])
