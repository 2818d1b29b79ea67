"""One replay's model calls: observed, given their history and the change, and served their tools."""

import asyncio
import json
from collections import Counter
from dataclasses import replace

from whatifd.base.faults import Fault
from whatifd.base.hashing import digest
from whatifd.base.usage import Usage
from whatifd.config.target import TargetConfig, settings_of
from whatifd.contract import ToolSpan
from whatifd.errors import RunStoppedError
from whatifd.models.apis import APIS
from whatifd.models.apis.api import Api, Json
from whatifd.models.wire import Listener, WireReply, WireRequest, storable
from whatifd.replay.case import Case, SeenRequest
from whatifd.replay.driver import Driver
from whatifd.replay.forced import is_forced, released
from whatifd.replay.relay.handover import Handover
from whatifd.replay.relay.hidden import Round, outline, with_hidden
from whatifd.replay.relay.refused import Refusals
from whatifd.replay.relay.seen import seen
from whatifd.replay.relay.server import refusal
from whatifd.replay.relay.steering import forced_tool, steers
from whatifd.replay.relay.supply import Supply
from whatifd.replay.tool_log import Stopwatch, ToolLog, too_many_steps
from whatifd.traces.messages import tool_calls_of

_MOST_CALLS = 1000


class _GapError(Exception):
    """The replay can have no result. Its `ToolLog` has the reason."""


class Conversation:
    """`supply` is for an unmodified agent. A runner brings its own history and settings."""

    def __init__(
        self,
        case: Case,
        target: TargetConfig,
        driver: Driver,
        tools: ToolLog,
        handover: Handover,
        supply: Supply | None,
    ) -> None:
        self.requests: list[SeenRequest] = []
        self.relayed: set[str] = set()
        self.usage, self.watch = Usage(), Stopwatch()
        self._stop: Exception | None = None
        self.refusals = Refusals()
        self._under_way: set[asyncio.Task[WireReply]] = set()
        self._case, self._target, self._driver = case, target, driver
        self._tools, self._handover, self._supply = tools, handover, supply
        self._is_over = False
        self._rounds: list[Round] = []
        self._last_tools: list[Json] = []
        self._times_asked = Counter[str]()

    async def answer(self, request: WireRequest, listener: Listener) -> WireReply:
        task = asyncio.create_task(self._answer(request, listener))
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)
        return await task

    async def finish(self) -> None:
        """Wait for the calls that the agent gave up on, which are billed too. Raises what ends the run."""
        self._is_over = True
        await asyncio.gather(*self._under_way)
        if self._stop:
            raise self._stop

    def cancel(self) -> None:
        for task in self._under_way:
            task.cancel()

    async def _answer(self, request: WireRequest, listener: Listener) -> WireReply:
        try:
            with self.watch.stopped():
                if request.api:
                    return await self._converse(APIS[request.api], request, listener)
                return await self._call(request, request.url)
        except _GapError:
            pass
        except Exception as stop:
            self._stop = self._stop or stop
        return refusal("the replay cannot go on")

    async def _converse(self, api: Api, asked: WireRequest, listener: Listener) -> WireReply:
        try:
            start = outline(api, asked.body)
            earlier = [each for each in self._rounds if each.is_continued_by(api, asked.body, start)]
            request, had_history = await self._prepared(api, asked, earlier)
            offered = api.tool_names(request.body)
            self._refuse_unseen_tools(api, request.body, offered)
            self.requests.append(observed := seen(api, request))
        except (TypeError, LookupError, AttributeError):
            self.refusals.note(asked, reply := refusal(f"the request is not one of the {api.name} API"), "")
            return reply
        hidden: list[Json] = []
        for _ in range(self._target.max_steps):
            # Where the model may call a tool, its reply cannot be passed on before it is whole.
            reply = await self._call(request, observed.instructions, None if offered else listener)
            if reply.status != 200 or self._is_over:
                return reply
            body = reply.body(api.name)
            served, is_final = await self._serve(request.body, offered, tool_calls_of([api.message(body)]))
            if is_final:
                break
            added = [*api.echo(body), *api.results(body, served)]
            hidden += added
            request = replace(request, body=self._following(api, request.body, added))
        else:
            raise self._gap(too_many_steps(self._target))
        self._rounds.append(
            Round(api=api, asked=start, had_history=had_history, hidden=hidden, reply=body, served=served)
        )
        if self._supply:
            self._supply.note_reply(api, asked.body, body)
        if not served:
            return reply
        body = api.without_calls(body, [call.tool_call_id or "" for call in served])
        return replace(reply, text=api.stream_of(body) if reply.is_stream else json.dumps(body))

    async def _prepared(
        self, api: Api, request: WireRequest, earlier: list[Round]
    ) -> tuple[WireRequest, bool]:
        """The request as production would have made it, and whether it holds the history."""
        body, supply = request.body, self._supply
        results = filter(None, map(api.answers, api.items(body)))
        answers = {key: text for each in results for key, text in each.items()}
        self._tools.note_results(storable(answers))
        is_main = supply is not None and supply.is_main(api, body)
        offered = api.tool_names(body)
        if (tools := body.get("tools") or []) != self._last_tools:
            steering = [name for name in offered if steers(name, body, self._case.known_calls)]
            self._handover.note_tools(tools, steering)
            self._last_tools = tools
        await self._handover.saw_request(answers, offered=offered, is_main=is_main)
        has_history = is_main or any(each.had_history for each in earlier)
        body = with_hidden(api, body, earlier)
        for each in self._rounds:
            if each.served and each.reply.get("id") == body.get("previous_response_id", ""):
                body = api.with_items(body, [*api.results(each.reply, each.served), *api.items(body)])
        if supply and (has_history := has_history or supply.leads_the_conversation(api, body)):
            body = supply.with_history(api, body)
        request = replace(request, body=body)
        return supply.with_change(request) if supply and is_main else request, has_history

    async def _call(self, request: WireRequest, prompt: str, listener: Listener | None = None) -> WireReply:
        """`prompt` is the system prompt, by which a retry of the call is known."""
        if self._times_asked.total() >= _MOST_CALLS:
            raise self._gap(
                Fault(kind="error", code="step_limit", summary=f"over {_MOST_CALLS:,} model calls")
            )
        if self._is_over or self._stop or self._tools.gap:
            raise _GapError
        key = digest(request.url, request.digest)
        self._times_asked[key] += 1
        reply = await self._driver.call(request, self._times_asked[key], listener)
        if isinstance(reply, Fault):
            raise self._gap(reply)
        self.usage += reply.usage
        self.refusals.note(request, reply, prompt)
        self.watch.add(reply.seconds)
        return reply

    async def _serve(
        self, request: Json, offered: list[str], calls: list[ToolSpan]
    ) -> tuple[list[ToolSpan], bool]:
        """The calls that the relay answered, with their results, and whether the reply is now the agent's."""
        served, looked_up = [], []
        for call in calls:
            if steers(call.name, request, self._case.known_calls):
                self._tools.note_steering(call)
            elif call.name in offered and self._handover.is_looked_up(call.name):
                looked_up.append(call)
            elif (answered := await self._tools.answer(call, offered)).output is not None:
                served.append(answered)
        if self._tools.gap:
            raise _GapError
        if looked_up:
            await self._handover.before_handing_over(looked_up)
        self.relayed.update(call.name for call in served if call.name in offered)
        return served, len(served) < len(calls) or not calls

    def _following(self, api: Api, body: Json, added: list[Json]) -> Json:
        """The request that the agent would make after those tool results."""
        if body.get("conversation"):  # The provider has kept all but the results.
            return api.with_items(body, filter(api.answers, added))
        body = api.with_items(body, [*api.items(body), *added])
        can_end = any(steers(name, body, self._case.known_calls) for name in api.tool_names(body))
        return released(body) if is_forced(body) and (forced_tool(body) or not can_end) else body

    def _refuse_unseen_tools(self, api: Api, body: Json, offered: list[str]) -> None:
        for name in api.acting_tools(body):
            if not settings_of(name, self._target.tools).run:
                raise RunStoppedError(
                    "tool_not_from_recording",
                    f"The agent asks its provider to run the tools of {name}, which no recording can stand "
                    "in for. The request was not sent.",
                    f"If they are safe to run, say so.\ntarget:\n  tools:\n    {name}: {{run: true}}",
                )
        if offered and (body.get("background") or (body.get("n") or 1) > 1):
            raise RunStoppedError(
                "tool_not_from_recording",
                "The agent offers tools in a request with background or n set, whose calls we could not "
                "answer.",
                "Leave that setting out where WHATIFD_REPLAY is set.",
            )

    def _gap(self, fault: Fault) -> _GapError:
        self._tools.gap = self._tools.gap or fault
        return _GapError()
