"""One replay, as a conversation with one child."""

import re
import sys
import time
from dataclasses import replace
from secrets import token_hex
from typing import Any

from whatifd import __version__
from whatifd.base.clock import time_limit
from whatifd.base.faults import Fault
from whatifd.config.target import TargetConfig
from whatifd.contract import ReplayConfig, ReplayOutput, ToolSpan
from whatifd.replay.case import Case, Replay
from whatifd.replay.driver import Driver
from whatifd.replay.recorded import Parameters
from whatifd.replay.relay.conversation import Conversation
from whatifd.replay.relay.handover import Handover
from whatifd.replay.relay.supply import Supply
from whatifd.replay.runners.children import Child, ChildEndedError
from whatifd.replay.runners.frames import (
    FrameError,
    Hello,
    Output,
    ReplayError,
    ReplayResponse,
    ToolLookup,
    ToolRan,
    ToolWrapped,
)
from whatifd.replay.tool_log import ToolLog, miss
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
    """Sends a request, serves the child's lookups and model calls, and reads its answer.

    `finished` says that one came. `supply` is for an unmodified agent.
    """

    def __init__(
        self, case: Case, target: TargetConfig, driver: Driver, handover: Handover, supply: Supply | None
    ) -> None:
        self.finished = False
        self._case, self._target, self._handover, self._supply = case, target, handover, supply
        self._tools = ToolLog(case, target, driver.simulate)
        self.conversation = Conversation(case, target, driver, self._tools, handover, supply)
        self._live: dict[str | int, int] = {}

    async def run(self, child: Child, settings: ReplayConfig, *, timeout_s: float) -> Replay:
        began, talk = time.perf_counter(), self.conversation
        try:
            async with time_limit(timeout_s) as talk.watch.clock:
                answer = await self._converse(child, settings)
        except TimeoutError:
            fault = Fault(kind="error", code="runner_timeout", summary=f"no answer within {timeout_s:g} s")
            replay = Replay(fault=fault)
        except (FrameError, ChildEndedError) as error:
            replay = Replay(fault=child_fault(error))
        else:
            self.finished = True
            replay = self._result(answer)
        seconds = (replay.seconds or time.perf_counter() - began) - talk.watch.waited_s
        await talk.finish()
        own = talk.refusals.behind(replay.fault)
        return replace(
            replay,
            fault=self._tools.gap or own,  # What an agent does after a gap follows from the gap.
            seconds=max(seconds, 0) + talk.watch.owed_s,
            usage=talk.usage if talk.usage.model_calls else None,
            tool_use=self._tools.tool_use,
            calls_so_far=self._tools.calls_so_far,
            calls_made=[] if replay.output else self._tools.spans,
            keys_read=sorted(self._supply.applied) if self._supply else replay.keys_read,
            requests=talk.requests,
            relayed_tools=sorted(talk.relayed),
            own_values=self._supply.own_values if self._supply else {},
        )

    async def _converse(self, child: Child, settings: ReplayConfig) -> ReplayResponse | ReplayError:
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
                with self.conversation.watch.stopped():
                    result = await self._look_up(frame)
                child.send("tool_result", request_id=request_id, lookup_id=frame.lookup_id, **result)
            elif isinstance(frame, ToolWrapped):
                self._handover.note_wrapped(frame.tool_name)
            elif not isinstance(frame, ToolRan):
                return frame
            elif (index := self._live.pop(frame.lookup_id, None)) is not None:
                ran = replace(self._tools.spans[index], output=as_text(frame.output), error=frame.error)
                self._tools.spans[index] = ran

    async def _look_up(self, lookup: ToolLookup) -> dict[str, Any]:
        if len(self._tools.spans) >= _MAX_LOOKUPS:
            raise FrameError(f"it made over {_MAX_LOOKUPS:,} tool calls in one replay")
        name, args = lookup.tool_name, parse_structure({} if lookup.args is None else lookup.args)
        await self._handover.saw_lookup(name)
        index, call = (
            len(self._tools.spans),
            await self._tools.serve(ToolSpan(name, args), self._parameters(lookup)),
        )
        if call.output is None:
            if is_live := self._handover.may_run(name):
                self._live[lookup.lookup_id] = index
            return {"hit": False, "live": is_live}
        parsed = (
            {} if (structure := parse_structure(call.output)) is call.output else {"output_json": structure}
        )
        return {"hit": True, "output": call.output, "error": call.error, **parsed}

    def _parameters(self, lookup: ToolLookup) -> Parameters | None:
        from_python = lookup.parameters and self._target.kind == "python"
        return Parameters(**lookup.parameters or {}) if from_python else None

    def _result(self, answer: ReplayResponse | ReplayError) -> Replay:
        seen = answer.observed if self._target.kind != "exec" else None
        if seen:
            self._handover.connected_directly = seen.connected_directly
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
        # A runner that lists its calls cannot know of those that the relay answered.
        unseen = [span for span in self._tools.spans if span.name in self.conversation.relayed]
        return ReplayOutput(
            output.text, [*unseen, *spans] if spans else self._tools.spans, output.metadata or {}
        )

    def _reported_fault(self, error: ReplayError) -> Fault:
        detail = " ".join(as_text(part) for part in (error.message, error.details) if part)[:4000]
        if error.code == "tool_cache_miss":
            unanswered = (span.name for span in reversed(self._tools.spans) if span.output is None)
            return miss(next(unanswered, ""), detail=detail)
        summary = error.code if error.code and _NAME.fullmatch(error.code) else "replay_error"
        if error.retryable:  # Its summary may become the reason that the run stopped.
            summary, detail = "a retryable error", f"{summary}: {detail}"
            return Fault(
                kind="unknown", code="service_unavailable", summary=summary, detail=detail, transient=True
            )
        return Fault(kind="error", code="runner_exception", summary=summary, detail=detail)
