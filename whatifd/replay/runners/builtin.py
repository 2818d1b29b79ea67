"""The builtin runner: the recorded request goes to the model, and tool results come from the recording."""

from dataclasses import replace
from functools import cache, partial

from whatifd.base.faults import Fault
from whatifd.base.usage import Usage
from whatifd.contract import ReplayOutput, ToolSpan
from whatifd.models.apis import APIS
from whatifd.models.call import Reply, Request
from whatifd.models.prefixes import with_loop_marks
from whatifd.replay.case import Case, Replay
from whatifd.replay.cases import system_texts
from whatifd.replay.forced import answer_among, answer_tools, ends_in_words, is_forced, released
from whatifd.replay.recorded_use import recorded_steps, recorded_use
from whatifd.replay.request import Planned, request_for
from whatifd.replay.runners.runner import Services, failed_if_silent
from whatifd.replay.tool_log import ToolLog, too_many_steps
from whatifd.replay.variant import Variant
from whatifd.traces.messages import as_text, last_answer, tool_calls_of
from whatifd.traces.trace import Message


class BuiltinRunner:
    """Sends the recorded request with the variant's settings laid over it, and runs the agent loop."""

    def __init__(self, variant: Variant, services: Services) -> None:
        self.variant, self._services = variant, services
        self._target, self._timeout_s = services.target, services.timeouts.replay_seconds
        self._plans: dict[int, tuple[Case, Planned]] = {}  # By `id`, which lasts as long as the case is held.
        self._uses: dict[int, Usage] = {}  # Of those cases.
        self._endpoints = cache(services.gateway.routes.endpoints)

    def plan(self, case: Case) -> Planned:
        if id(case) not in self._plans:
            self._plans[id(case)] = case, request_for(case, self.variant, self._services.gateway.routes)
        return self._plans[id(case)][1]

    def job(self, case: Case) -> Request:
        """Only for comparing and hashing: `settings` is the first request, and `messages` the rest."""
        plan = self.plan(case)
        return Request(model=plan.route.model, messages=list(plan.later), settings=plan.body)

    def surroundings(self, case: Case) -> object:
        route = self.plan(case).route
        place = self._endpoints(route.model), route.api, route.base_url, route.name
        return place, self._target.max_steps, sorted(answer_tools(case)), ends_in_words(case)

    def editable_prompts(self, case: Case) -> list[str]:
        return [self.variant.original.prompt(case) or "", *system_texts(case)[1:]]

    def takes(self, case: Case, override: str) -> bool:
        return override not in self.plan(case).refused

    def unsent(self, case: Case) -> list[str]:
        return self.plan(case).unsent

    def expected_use(self, case: Case) -> list[tuple[str, Usage]]:
        plan = self.plan(case)
        if id(case) not in self._uses:
            self._uses[id(case)] = recorded_use(case, plan.body)
        return [(plan.route.model, self._uses[id(case)])]

    async def start(self) -> None:
        """There is nothing to load."""

    async def replay(self, case: Case) -> Replay:
        is_planned = id(case) in self._plans
        plan, definitions = self.plan(case), self.variant.tools(case)
        if not is_planned:  # A repeat's or a played turn's own copy, which nothing asks about again.
            del self._plans[id(case)]
        tools = ToolLog(
            case, self._target, partial(self._services.simulate, case, tools=definitions), definitions
        )
        turn: list[Message] = []
        usage, seconds = Usage(), 0.0
        fault: Fault | None = None
        cached: list[int] = []
        for step in range(self._target.max_steps):
            is_as_recorded = plan.is_verbatim and not step
            # The recording tells whether a later call is likely to read this one's conversation.
            is_written = step + 1 < recorded_steps(case) and not is_as_recorded
            cached = [*cached[-1:], *([len(plan.body.get("messages", ()))] if is_written else ())]
            reply = await self._ask(plan, max(self._timeout_s - seconds, 0.001), cached)
            if isinstance(reply, Fault):
                fault = reply
                break
            usage, seconds = usage + reply.usage, seconds + reply.seconds
            calls = tool_calls_of([reply.message])
            answer = answer_among(calls, case) if calls else None
            is_text = answer and (ends_in_words(case) and len(calls) == 1)
            turn.append(
                {"role": "assistant", "content": as_text(calls[0].args)} if is_text else reply.message
            )
            is_paused = reply.body.get("stop_reason") == "pause_turn"  # The provider's own tools go on.
            if not is_paused and (not calls or answer or case.step is not None):
                break
            offered = APIS[plan.route.api or "openai-chat"].tool_names(plan.body)
            answered = [await tools.answer(call, offered) for call in calls]
            turn += [_as_message(call) for call in answered if call.output is not None]
            if fault := tools.gap:
                break
            plan = self._going_on(plan, case, reply, answered)
        else:
            fault = too_many_steps(self._target)
        output = ReplayOutput(last_answer(turn), tool_calls_of(turn))
        replay = Replay(output=output, fault=fault, seconds=seconds, usage=usage, tool_use=tools.tool_use)
        return failed_if_silent(replace(replay, calls_so_far=tools.calls_so_far), case)

    async def _ask(self, plan: Planned, timeout_s: float, cached: list[int]) -> Reply | Fault:
        gateway, throttle = self._services.gateway, self._services.throttle
        if plan.route.api:
            request = with_loop_marks(plan.on_the_wire(), cached)
            reply = await gateway.answer(
                request, throttle=throttle, timeout_s=timeout_s, cache_prefix=not plan.is_verbatim
            )
        else:
            reply = await gateway.generate(plan.for_inspect(), throttle=throttle, timeout_s=timeout_s)
        if isinstance(reply, Fault) and reply.code == "model_timeout":
            return Fault(kind="error", code="runner_timeout", summary=f"no answer in {self._timeout_s:g} s")
        return reply

    def _going_on(self, plan: Planned, case: Case, reply: Reply, calls: list[ToolSpan]) -> Planned:
        """The next request, which has the reply in its API's own words."""
        plan = plan.next_step()
        body = plan.body
        if plan.route.api:
            api = APIS[plan.route.api]
            more = [*api.echo(reply.body), *api.results(reply.body, calls)]
            body = api.with_items(body, [*api.items(body), *more])
        else:
            body = body | {"messages": [*body["messages"], reply.message, *map(_as_message, calls)]}
        # An agent that went on to answer in words had stopped forcing a call.
        was_released = (
            is_forced(case.trace.model_parameters) and ends_in_words(case) and not answer_tools(case)
        )
        return replace(plan, body=released(body) if was_released and is_forced(body) else body)


def _as_message(call: ToolSpan) -> Message:
    result = {"role": "tool", "tool_call_id": call.tool_call_id, "name": call.name}
    return result | {"content": call.output, "is_error": call.error}
