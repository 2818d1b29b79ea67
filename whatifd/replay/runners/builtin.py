"""The builtin runner: the recorded request goes to the model, and tool results come from the recording."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from whatifd.base.faults import Fault
from whatifd.base.usage import Usage
from whatifd.config import Config
from whatifd.contract import ReplayOutput, ToolSpan
from whatifd.models.call import Reply, Request
from whatifd.replay.case import Case, Replay
from whatifd.replay.recorded import RecordedTools
from whatifd.replay.simulate import SimulationError
from whatifd.traces.messages import last_answer, tool_calls_of
from whatifd.traces.trace import Message

Generate = Callable[[Request, float], Awaitable[Reply | Fault]]
Simulate = Callable[[Case, str, Any, list[dict[str, Any]]], Awaitable[str]]


class BuiltinRunner:
    """Runs the agent loop. `generate` takes a request and the seconds that are left for it."""

    def __init__(self, config: Config, generate: Generate, simulate: Simulate) -> None:
        self._target, self._timeout_s = config.target, config.timeouts.replay_seconds
        self._generate, self._simulate = generate, simulate

    async def replay(self, case: Case, request: Request) -> Replay:
        tools = RecordedTools(
            case.recorded_calls, self._target.tools, request.tools, loose=case.matches_loosely
        )
        turn: list[Message] = []
        usage, seconds = Usage(), 0.0
        fault: Fault | None = None
        for _ in range(self._target.max_steps):
            asked = replace(request, messages=[*request.messages, *turn])
            reply = await self._generate(asked, max(self._timeout_s - seconds, 0.001))
            if isinstance(reply, Fault):
                fault = reply
                if reply.code == "model_timeout":
                    summary = f"no answer in {self._timeout_s:g} s"
                    fault = Fault(kind="error", code="runner_timeout", summary=summary)
                break
            usage, seconds = usage + reply.usage, seconds + reply.seconds
            turn.append(reply.message)
            calls = tool_calls_of([reply.message])
            if not calls or case.step is not None:
                break
            results = [await self._result(case, call, tools, request) for call in calls]
            turn += [result for result in results if not isinstance(result, Fault)]
            if fault := next((result for result in results if isinstance(result, Fault)), None):
                break
        else:
            summary = f"still calling tools after target.max_steps ({self._target.max_steps})"
            fault = Fault(kind="error", code="step_limit", summary=summary)
        output = ReplayOutput(last_answer(turn), tool_calls_of(turn))
        return Replay(output=output, fault=fault, seconds=seconds, usage=usage, tool_use=tools.tool_use)

    async def _result(
        self, case: Case, call: ToolSpan, tools: RecordedTools, request: Request
    ) -> Message | Fault:
        known = {tool["function"]["name"] for tool in request.tools}
        result = {"role": "tool", "tool_call_id": call.tool_call_id, "name": call.name}
        if call.name not in known:  # The recording must not stand in for a tool that the change removed.
            return result | {"content": f"There is no tool named {call.name}.", "is_error": True}
        answer = tools.serve(call.name, call.args)
        text = answer.text
        if answer.how == "simulated":
            try:
                text = await self._simulate(case, call.name, call.args, request.tools)
            except SimulationError as error:
                return error.fault
        if text is None:
            return Fault(kind="unknown", code="tool_cache_miss", summary=call.name)
        return result | {"content": text, "is_error": answer.error}
