"""Every model call passes here."""

import json
from dataclasses import replace

from whatifd.base.faults import Fault
from whatifd.base.hashing import digest
from whatifd.base.usage import Usage
from whatifd.models.apis import APIS
from whatifd.models.budget import Budget
from whatifd.models.call import Reply, Request, Transport
from whatifd.models.http import outage
from whatifd.models.prices import cost_usd
from whatifd.models.routes import Routes
from whatifd.models.throttle import Throttle
from whatifd.models.wire import Listener, WireReply, WireRequest, rough_tokens, tokens_of
from whatifd.traces.messages import text_of

_LONG_PREFIX_MODELS = ("haiku", "opus-4-5", "opus-4-6")


class Gateway:
    """Sends requests through a transport, within a budget, and prices the replies."""

    def __init__(self, transport: Transport, budget: Budget, routes: Routes | None = None) -> None:
        self.transport, self.budget, self.routes = transport, budget, routes or Routes({})
        self._prefixes: dict[str, str] = {}

    async def generate(
        self, request: Request, *, throttle: Throttle, timeout_s: float, in_replay: bool = False
    ) -> Reply | Fault:
        """`timeout_s` is for each attempt, and does not count queueing or back-off."""
        return await throttle.run(
            lambda: self._attempt(request, timeout_s, in_replay),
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
    ) -> WireReply | Fault:
        """The same for a call in an API's own words. A reply with status 200 is whole, and priced."""
        return await throttle.run(
            lambda: self._post_once(request, timeout_s, in_replay, listener),
            lambda r: r if isinstance(r, Fault) else None,
        )

    async def _post_once(
        self, request: WireRequest, timeout_s: float, in_replay: bool, listener: Listener | None
    ) -> WireReply | Fault:
        async with self.budget.admit(request, in_replay=in_replay):
            reply = await self.transport.post(request, timeout_s, listener)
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
            counted = Usage(model_calls=1, input_tokens=used.sent, output_tokens=used.written)
            usage = self._priced(request.model, counted, used.cache_read, used.cache_write)
            self.budget.charge(usage)
            return replace(reply, usage=usage)

    async def _attempt(self, request: Request, timeout_s: float, in_replay: bool) -> Reply | Fault:
        async with self.budget.admit(request, in_replay=in_replay):
            prefix = _cacheable_prefix(request)
            state = self._note_prefix(prefix) if prefix else None
            reply = await self.transport.send(
                replace(request, cache_prefix=state in ("write", "read")), timeout_s
            )
            if prefix and state == "write":
                self._prefixes[prefix] = "read"
            if isinstance(reply, Fault):
                if reply.code == "model_timeout":
                    self._charge_unanswered(request)
                return reply
            usage = self._priced(
                request.model, reply.usage, reply.cache_read_tokens, reply.cache_write_tokens
            )
            self.budget.charge(usage)
            # JSON can spell half of a character, which could be neither hashed nor stored.
            message = json.loads(json.dumps(reply.message, ensure_ascii=False).encode(errors="replace"))
            if reply.fault:
                return replace(reply.fault, detail=text_of(message)[-4000:])
            return replace(reply, message=message, usage=usage)

    def _charge_unanswered(self, request: Request | WireRequest) -> None:
        """The provider bills a call that we gave up on."""
        self.budget.charge(
            self._priced(request.model, Usage(model_calls=1, input_tokens=request.rough_tokens))
        )

    def _priced(self, model: str, usage: Usage, cache_read: int = 0, cache_write: int = 0) -> Usage:
        usd = cost_usd(
            model,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=cache_read,
            cache_write_tokens=cache_write,
        )
        return replace(usage, cost_usd=usd)

    def _note_prefix(self, prefix: str) -> str:
        """A write costs extra and is readable only once answered, so one repeat writes and the rest wait."""
        following = {None: "seen", "seen": "write", "write": "writing", "writing": "writing", "read": "read"}
        self._prefixes[prefix] = following[self._prefixes.get(prefix)]
        return self._prefixes[prefix]


def _cacheable_prefix(request: Request) -> str | None:
    """The hash of the tools and system prompt, if Anthropic would cache a prefix of that length."""
    if not request.model.startswith("anthropic/") or request.messages[0]["role"] != "system":
        return None
    prefix = [request.model, request.tools, request.messages[0]]
    shortest = 4096 if any(name in request.model for name in _LONG_PREFIX_MODELS) else 1024
    return digest(prefix) if rough_tokens(prefix) >= shortest else None
