"""When to ask Anthropic to cache a request's tools and system prompt."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from whatifd.base.hashing import digest
from whatifd.models.call import Request
from whatifd.models.wire import WireRequest, rough_tokens

_LONG_PREFIX_MODELS = ("haiku", "opus-4-5", "opus-4-6")
_FOLLOWING = {None: "seen", "seen": "write", "write": "writing", "writing": "writing", "read": "read"}


class Prefixes:
    """A write costs extra and is readable only once answered, so one repeat writes and the rest wait."""

    def __init__(self) -> None:
        self._states: dict[str, str] = {}

    @contextmanager
    def marked(self, request: Request) -> Iterator[Request]:
        """Send the request that this gives within the block."""
        can_cache = request.inspect_name.startswith("anthropic/") and request.messages[0]["role"] == "system"
        with self._sending(request.model, [request.tools, request.messages[0]] if can_cache else []) as mark:
            yield replace(request, cache_prefix=mark)

    @contextmanager
    def marked_on_wire(self, request: WireRequest, *, is_wanted: bool) -> Iterator[WireRequest]:
        system = request.body.get("system")
        can_cache = is_wanted and request.api == "anthropic" and isinstance(system, str)
        with self._sending(request.model, [request.body.get("tools"), system] if can_cache else []) as mark:
            block = {"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}
            yield replace(request, body=request.body | {"system": [block]}) if mark else request

    @contextmanager
    def _sending(self, model: str, prefix: list[object]) -> Iterator[bool]:
        shortest = 4096 if any(name in model for name in _LONG_PREFIX_MODELS) else 1024
        if rough_tokens(prefix) < shortest:
            yield False
            return
        key = digest(model, prefix)
        self._states[key] = state = _FOLLOWING[self._states.get(key)]
        yield state in ("write", "read")
        if state == "write":
            self._states[key] = "read"
