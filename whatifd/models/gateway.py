"""Every model call passes here."""

from dataclasses import replace
from urllib.parse import urlsplit

from whatifd.base.faults import Fault
from whatifd.base.usage import Usage
from whatifd.models.apis import APIS
from whatifd.models.budget import Budget
from whatifd.models.call import Reply, Request, Transport
from whatifd.models.http import outage
from whatifd.models.prefixes import CasePrefixes, Prefixes
from whatifd.models.refusals import fault_of_refusal, stop_if_all_would_fail
from whatifd.models.routes import Routes
from whatifd.models.throttle import Throttle
from whatifd.models.wire import Listener, Tokens, WireReply, WireRequest, storable, tokens_of
from whatifd.traces.messages import text_of


class Gateway:
    """Sends requests through a transport, within a budget, and prices the replies."""

    def __init__(self, transport: Transport, budget: Budget, routes: Routes | None = None) -> None:
        self.transport, self.budget, self.routes = transport, budget, routes or Routes({})
        self._prefixes, self._case_prefixes = Prefixes(), CasePrefixes()

    def warm(self, model: str) -> None:
        """Start loading what the model needs, without waiting. A native route needs nothing."""
        if self._needs_inspect(model):
            route = self.routes.for_inspect(model)
            self.transport.warm(route.through_inspect if route else model)

    async def check(self, model: str) -> None:
        """Raises `RunStoppedError` if the model lacks its key or its provider. No model is called."""
        for route in self.routes.given(model):
            route.check()
        if not self._needs_inspect(model):
            return
        if own := self.routes.for_inspect(model):
            own.check()
        else:
            await self.transport.check(model)

    def _needs_inspect(self, model: str) -> bool:
        routes = self.routes.given(model)
        return not (routes and all(route.api for route in routes))

    async def generate(
        self, request: Request, *, throttle: Throttle, timeout_s: float, in_replay: bool = False
    ) -> Reply | Fault:
        """`timeout_s` is for each attempt, and does not count queueing or back-off."""
        request = replace(request, route=self.routes.for_inspect(request.model))
        # Outside the throttle, so that a request which waits for its prefix takes no place in flight.
        async with self._case_prefixes.marked(request) as marked:
            return await throttle.run(
                lambda: self._attempt(marked, timeout_s, in_replay),
                lambda r: r if isinstance(r, Fault) else None,
            )

    async def post(
        self,
        request: WireRequest,
        *,
        throttle: Throttle,
        timeout_s: float,
        in_replay: bool = False,
        listener: Listener | None = None,
        cache_prefix: bool = False,
    ) -> WireReply | Fault:
        """The same for a call in an API's own words. A reply with status 200 is whole, and priced.

        With `cache_prefix`, a long system prompt that repeats is marked for Anthropic's cache.
        """
        return await throttle.run(
            lambda: self._post_once(request, timeout_s, in_replay, listener, cache_prefix),
            lambda r: r if isinstance(r, Fault) else None,
        )

    async def answer(
        self,
        request: WireRequest,
        *,
        throttle: Throttle,
        timeout_s: float,
        in_replay: bool = False,
        cache_prefix: bool = False,
    ) -> Reply | Fault:
        """`post`, with the reply read as `generate` reads one."""
        assert request.api
        reply = await self.post(
            request, throttle=throttle, timeout_s=timeout_s, in_replay=in_replay, cache_prefix=cache_prefix
        )
        if isinstance(reply, Fault):
            return reply
        if reply.status != 200:
            service = urlsplit(request.url).hostname or ""
            key_env = next((route.key_env for route in self.routes.given(request.model)), "")
            stop_if_all_would_fail(
                reply.status, reply.text, service=service, model=request.model, key_env=key_env
            )
            fault = fault_of_refusal(reply.status, reply.text)
            return replace(fault, detail=reply.text[-4000:])
        api, body = APIS[request.api], reply.body(request.api)
        return _unless_faulty(
            Reply(
                message=api.message(body),
                usage=reply.usage,
                seconds=reply.seconds,
                fault=api.ending(body),
                body=body,
            )
        )

    def charge(self, model: str, used: Tokens) -> Usage:
        """Count one answered call against the budget."""
        counted = Usage(model_calls=1, input_tokens=used.sent, output_tokens=used.written)
        self.budget.charge(
            usage := self.routes.prices.priced(model, counted, used.cache_read, used.cache_write)
        )
        return usage

    async def _post_once(
        self,
        request: WireRequest,
        timeout_s: float,
        in_replay: bool,
        listener: Listener | None,
        cache_prefix: bool,
    ) -> WireReply | Fault:
        async with self.budget.admit(request, self.routes.prices, in_replay=in_replay):
            async with self._prefixes.marked_on_wire(request, is_wanted=cache_prefix) as sent:
                reply = await self.transport.post(sent, timeout_s, listener)
            if isinstance(reply, Fault):
                if reply.code == "model_timeout":
                    self._charge_unanswered(request)
                return reply
            if reply.status != 200:
                return reply
            try:
                body = reply.body(request.api)
                if request.api:
                    APIS[request.api].message(body)
                used = tokens_of(request, body)
            except (ValueError, LookupError, TypeError, AttributeError):
                self._charge_unanswered(request)
                return outage("a reply that was cut short, or is not of this API")
            return replace(reply, usage=self.charge(request.model, used))

    async def _attempt(self, request: Request, timeout_s: float, in_replay: bool) -> Reply | Fault:
        async with self.budget.admit(request, self.routes.prices, in_replay=in_replay):
            async with self._prefixes.marked(request) as sent:
                reply = await self.transport.send(sent, timeout_s)
            if isinstance(reply, Fault):
                if reply.code == "model_timeout":
                    self._charge_unanswered(request)
                return reply
            usage = self.routes.prices.priced(
                request.model, reply.usage, reply.cache_read_tokens, reply.cache_write_tokens
            )
            self.budget.charge(usage)
            return _unless_faulty(replace(reply, message=storable(reply.message), usage=usage))

    def _charge_unanswered(self, request: Request | WireRequest) -> None:
        """The provider bills a call that we gave up on."""
        self.budget.charge(
            self.routes.prices.priced(request.model, Usage(model_calls=1, input_tokens=request.rough_tokens))
        )


def _unless_faulty(reply: Reply) -> Reply | Fault:
    return replace(reply.fault, detail=text_of(reply.message)[-4000:]) if reply.fault else reply
