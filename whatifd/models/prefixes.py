"""Which prefixes of a request Anthropic is asked to cache. Other providers cache them unasked.

A write costs a quarter more than plain input and a read a tenth as much, so a prefix is marked only
where it is likely to be sent again.
"""

import asyncio
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from whatifd.base.hashing import digest
from whatifd.models.call import Request
from whatifd.models.wire import WireRequest, rough_tokens
from whatifd.traces.messages import as_text, parts_of
from whatifd.traces.trace import Message

_MARK = {"cache_control": {"type": "ephemeral"}}
_LONG_PREFIX_MODELS = ("haiku", "opus-4-5", "opus-4-6")
_WORTH_A_WAIT = 512  # Tokens.
_WRITES_ON_TRUST = 32


class Prefixes:
    """Those that many requests share. The first repeat of one writes it, and later requests wait for that."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._written: dict[str, asyncio.Event] = {}

    @asynccontextmanager
    async def marked(self, request: Request) -> AsyncIterator[Request]:
        """Send the request that this gives within the block."""
        if not _can_cache(request):
            yield request
            return
        async with (
            self._sending(request.model, [request.tools, request.messages[0]]) as marks_system,
            self._sending(request.model, _up_to(request, "run")) as marks_part,
        ):
            yield replace(_with_mark(request, "run") if marks_part else request, cache_prefix=marks_system)

    @asynccontextmanager
    async def marked_on_wire(self, request: WireRequest, *, is_wanted: bool) -> AsyncIterator[WireRequest]:
        system = request.body.get("system")
        can_cache = is_wanted and request.api == "anthropic" and isinstance(system, str)
        prefix = [request.body.get("tools"), system] if can_cache else []
        async with self._sending(request.model, prefix) as mark:
            block = {"type": "text", "text": system, **_MARK}
            yield replace(request, body=request.body | {"system": [block]}) if mark else request

    @asynccontextmanager
    async def _sending(self, model: str, prefix: Sequence[object]) -> AsyncIterator[bool]:
        if not _is_long(model, prefix):
            yield False
        elif (key := digest(model, prefix)) not in self._seen:
            self._seen.add(key)
            yield False
        else:
            async with _after_the_first(self._written, key):
                yield True


class CasePrefixes:
    """Those that one case's few outputs share. The first request writes, and the others wait for it.

    Writing stops while under a quarter of them are read, as when both arms give the same answers.
    """

    def __init__(self) -> None:
        self._written: dict[str, asyncio.Event] = {}
        self._reads = 0

    @asynccontextmanager
    async def marked(self, request: Request) -> AsyncIterator[Request]:
        prefix = _up_to(request, "case") if _can_cache(request) else []
        if not _is_long(request.model, prefix) or _own_tokens(request, prefix) < _WORTH_A_WAIT:
            yield request
            return
        is_read = (key := digest(request.model, prefix)) in self._written
        self._reads += is_read
        if is_read or len(self._written) <= _WRITES_ON_TRUST + 4 * self._reads:
            async with _after_the_first(self._written, key):
                yield _with_mark(request, "case")
        else:
            yield request


@asynccontextmanager
async def _after_the_first(written: dict[str, asyncio.Event], key: str) -> AsyncIterator[None]:
    """The first to send a prefix goes at once. It can be read only when that request has been answered."""
    if key in written:
        await written[key].wait()
    done = written.setdefault(key, asyncio.Event())
    try:
        yield
    finally:
        done.set()


def with_loop_marks(request: WireRequest, ends: Collection[int]) -> WireRequest:
    """Mark a tool loop's conversation at each of these lengths, unless the request has marks of its own."""
    body = request.body
    if request.api != "anthropic" or not ends or not _is_long(request.model, [body]):
        return request
    if '"cache_control"' in as_text(body):
        return request
    messages = [_marked(each) if end in ends else each for end, each in enumerate(body["messages"], 1)]
    return replace(request, body=body | {"messages": messages})


def _marked(message: Message) -> Message:
    content = message["content"]
    *earlier, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return message | {"content": [*earlier, last | _MARK]} if message["role"] == "user" else message


def _can_cache(request: Request) -> bool:
    return request.inspect_name.startswith("anthropic/") and request.messages[0]["role"] == "system"


def _is_long(model: str, prefix: Sequence[object]) -> bool:
    """Anthropic does not cache a shorter one."""
    least = 4096 if any(name in model for name in _LONG_PREFIX_MODELS) else 1024
    return bool(prefix) and rough_tokens(prefix) >= least


def _own_tokens(request: Request, prefix: Sequence[object]) -> int:
    """Those of a case's prefix that are not cached for the whole run."""
    common = _up_to(request, "run")
    return rough_tokens(prefix) - (rough_tokens(common) if _is_long(request.model, common) else 0)


def _up_to(request: Request, scope: str) -> list[object]:
    """The request as far as the part of its last message that is `shared_by` that scope, if it has one."""
    texts = [part.get("text") for part in parts_of(request.messages[-1])]
    for end, part in enumerate(parts_of(request.messages[-1]), 1):
        if part.get("shared_by") == scope:
            return [request.tools, request.messages[:-1], texts[:end]]
    return []


def _with_mark(request: Request, scope: str) -> Request:
    parts = [
        part | {"is_cached": True} if part.get("shared_by") == scope else part
        for part in parts_of(request.messages[-1])
    ]
    return replace(request, messages=[*request.messages[:-1], request.messages[-1] | {"content": parts}])
