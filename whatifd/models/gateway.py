"""Every model call passes here."""

import json
from dataclasses import replace

from whatifd.base.faults import Fault
from whatifd.base.hashing import digest
from whatifd.base.usage import Usage
from whatifd.models.budget import Budget
from whatifd.models.call import Reply, Request, Transport, rough_tokens
from whatifd.models.prices import cost_usd
from whatifd.models.throttle import Throttle
from whatifd.traces.messages import text_of

_LONG_PREFIX_MODELS = ("haiku", "opus-4-5", "opus-4-6")


class Gateway:
    """Sends requests through a transport, within a budget, and prices the replies."""

    def __init__(self, transport: Transport, budget: Budget) -> None:
        self.transport, self.budget = transport, budget
        self._prefixes: dict[str, str] = {}

    async def generate(
        self, request: Request, *, throttle: Throttle, timeout_s: float, in_replay: bool = False
    ) -> Reply | Fault:
        """`timeout_s` is for each attempt, and does not count queueing or back-off."""
        return await throttle.run(
            lambda: self._attempt(request, timeout_s, in_replay),
            lambda r: r if isinstance(r, Fault) else None,
        )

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
                if reply.code == "model_timeout":  # The provider bills a call that we gave up on.
                    self.budget.charge(
                        _priced(request, Usage(model_calls=1, input_tokens=request.rough_tokens))
                    )
                return reply
            usage = _priced(request, reply.usage, reply.cache_read_tokens, reply.cache_write_tokens)
            self.budget.charge(usage)
            # JSON can spell half of a character, which could be neither hashed nor stored.
            message = json.loads(json.dumps(reply.message, ensure_ascii=False).encode(errors="replace"))
            if reply.fault:
                return replace(reply.fault, detail=text_of(message)[-4000:])
            return replace(reply, message=message, usage=usage)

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


def _priced(request: Request, usage: Usage, cache_read: int = 0, cache_write: int = 0) -> Usage:
    usd = cost_usd(
        request.model,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
    )
    return replace(usage, cost_usd=usd)
