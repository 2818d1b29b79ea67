"""The builtin runner: the recorded request goes to the model, and tool results come from the recording."""

from dataclasses import replace

from whatifd.base.faults import Fault
from whatifd.base.usage import Usage
from whatifd.contract import ReplayOutput, ToolSpan
from whatifd.models.budget import TYPICAL_OUTPUT_TOKENS
from whatifd.models.call import Request
from whatifd.models.names import endpoints
from whatifd.models.wire import rough_tokens
from whatifd.replay.case import Case, Replay
from whatifd.replay.cases import system_texts
from whatifd.replay.parameters import usable_parameters
from whatifd.replay.recorded import RecordedTools
from whatifd.replay.request import request_for
from whatifd.replay.runners.runner import Services, failed_if_silent
from whatifd.replay.simulate import SimulationError
from whatifd.replay.variant import Variant
from whatifd.traces.messages import last_answer, tool_calls_of, turn_bounds
from whatifd.traces.trace import Message


class BuiltinRunner:
    """Sends the recorded request with the variant's settings laid over it, and runs the agent loop."""

    def __init__(self, variant: Variant, services: Services) -> None:
        self.variant, self._services = variant, services
        self._target, self._timeout_s = services.target, services.timeouts.replay_seconds

    def job(self, case: Case) -> Request:
        return request_for(case, self.variant)

    def surroundings(self, case: Case) -> object:
        return endpoints(self.job(case).model), self._target.max_steps

    def editable_prompts(self, case: Case) -> list[str]:
        return [self.variant.original.prompt(case) or "", *system_texts(case)[1:]]

    def takes(self, case: Case, override: str) -> bool:
        return bool(
            usable_parameters({override: self.variant.edits.overrides[override]}, self.job(case).model)
        )

    def expected_use(self, case: Case) -> list[tuple[str, Usage]]:
        request = self.job(case)
        start, end = turn_bounds(case.trace)[case.turn]
        turn = case.trace.conversation[start:end]
        calls = max(1, sum(m.get("role") == "assistant" for m in turn)) if case.step is None else 1
        # Each later call carries, on average, half of the turn's tool results.
        sent = calls * request.rough_tokens + (calls - 1) * rough_tokens(turn) // 2
        written = rough_tokens(case.recorded.text) + 40 * calls if case.recorded else TYPICAL_OUTPUT_TOKENS
        return [(request.model, Usage(model_calls=calls, input_tokens=sent, output_tokens=written))]

    async def start(self) -> None:
        """There is nothing to load."""

    async def replay(self, case: Case) -> Replay:
        request = self.job(case)
        tools = RecordedTools(
            case.recorded_calls, self._target.tools, request.tools, loose=case.matches_loosely
        )
        turn: list[Message] = []
        usage, seconds = Usage(), 0.0
        fault: Fault | None = None
        for _ in range(self._target.max_steps):
            asked = replace(request, messages=[*request.messages, *turn])
            reply = await self._services.gateway.generate(
                asked, throttle=self._services.throttle, timeout_s=max(self._timeout_s - seconds, 0.001)
            )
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
        replay = Replay(output=output, fault=fault, seconds=seconds, usage=usage, tool_use=tools.tool_use)
        return failed_if_silent(replay, case)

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
                text = await self._services.simulate(case, call.name, call.args, request.tools)
            except SimulationError as error:
                return error.fault
        if text is None:
            return Fault(kind="unknown", code="tool_cache_miss", summary=call.name)
        return result | {"content": text, "is_error": answer.error}
