"""The main process's side of a replay by a user's runner: its model calls go through the store and budget."""

import asyncio
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from whatifd.base.faults import Fault
from whatifd.base.hashing import digest
from whatifd.contract import ToolSpan
from whatifd.models.wire import Listener, WireReply, WireRequest, storable, tokens_of
from whatifd.replay.case import Case
from whatifd.replay.relay.trials import Trial
from whatifd.replay.runners.runner import Services
from whatifd.replay.variant import Variant

# These differ from one sending to the next. Any other header may change the reply, or whether there is one.
_PASSING_HEADERS = re.compile(
    r"x-stainless-retry-count|idempotency-key|traceparent|tracestate|baggage|sentry-trace|.*(request|trace|session)-id"
)


class SessionDriver:
    """`runs` has the id of each run that paid for one of the replies."""

    def __init__(self, services: Services, variant: Variant, case: Case) -> None:
        self.runs: set[str] = set()
        self.trial = Trial(services.trials, variant.name)
        self._services, self._case, self._is_paced = services, case, variant.is_paced
        self._place = (
            case.trace.trace_id,
            case.turn,
            case.step,
            variant.draws,
            case.repeat,
            case.matches_loosely,
        )
        self._counted_until = 0.0

    async def simulate(self, name: str, args: Any, earlier: Sequence[ToolSpan] = ()) -> str:
        return await self._services.simulate(self._case, name, args, earlier)

    async def call(self, request: WireRequest, times: int, listener: Listener | None) -> WireReply | Fault:
        request, calls = self._routed(request), self._services.calls
        headers = {name: v for name, v in request.headers.items() if not _PASSING_HEADERS.fullmatch(name)}
        key = digest("call", request.url, request.digest, storable(headers), self._place, times)
        if not (found := calls.find_call(key, WireReply)):
            reply = await self._post(request, listener)
            if isinstance(reply, Fault) or reply.status != 200:
                return reply
            # Calls that overlap share their time, so that a replay takes as long from the store as it did.
            now = time.monotonic()
            reply = replace(reply, seconds=min(reply.seconds, now - self._counted_until))
            self._counted_until, found = now, (reply, calls.keep_call(key, reply))
        elif self._is_paced:
            await asyncio.sleep(found[0].seconds)
        self.runs.add(found[1])
        return found[0]

    async def count(self, request: WireRequest, reply: WireReply) -> None:
        used = tokens_of(request, reply.body(request.api))
        self._services.gateway.charge(self._routed(request).model, used)

    async def begin_trial(self, claims: list[str]) -> list[str]:
        return await self.trial.begin(claims)

    async def settle_trial(self, claims: list[str], proved: bool) -> None:
        self.trial.settle(claims, proved=proved)

    async def doubt(self, claims: list[str]) -> bool:
        return self.trial.doubt(claims)

    async def _post(self, request: WireRequest, listener: Listener | None) -> WireReply | Fault:
        services, heard = self._services, list[bytes]()

        async def passed_on(piece: bytes) -> None:
            assert listener
            heard.append(piece)
            await listener(piece)

        reply = await services.gateway.post(
            request,
            throttle=services.relayed,
            timeout_s=services.timeouts.replay_seconds,
            in_replay=True,
            listener=listener and passed_on,
        )
        if isinstance(reply, WireReply):
            # After a second attempt the agent has heard the start of another reply, and must begin again.
            is_whole = not heard or b"".join(heard).decode(errors="replace") == reply.text
            return reply if is_whole else _BROKEN_STREAM
        if reply.code == "model_timeout":
            summary = f"no answer within {services.timeouts.replay_seconds:g} s"
            return Fault(kind="error", code="runner_timeout", summary=summary)
        # The call has had its retries, so the replay gets none.
        return Fault(kind="unknown", code="model_error", summary=reply.summary, status=reply.status)

    def _routed(self, request: WireRequest) -> WireRequest:
        """The agent's own endpoint and key hold, unless `models` gives that model others."""
        routes = self._services.gateway.routes
        entry = routes.configured(request.model)
        if not (
            request.api and entry and (entry.base_url or entry.key_env) and entry.api in (None, request.api)
        ):
            return request
        route = routes.of(request.model, request.api)
        assert route
        # The agent's key was meant for another host.
        return route.request(
            request.body, {k: v for k, v in request.headers.items() if k.startswith("anthropic-")}
        )


_BROKEN_STREAM = Fault(
    kind="unknown", code="service_unavailable", summary="a stream broke off", transient=True
)
