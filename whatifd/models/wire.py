"""A call in an API's own words, as plain data."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from whatifd.base.hashing import digest
from whatifd.base.usage import Usage
from whatifd.config.models import ApiName
from whatifd.models.apis import APIS
from whatifd.models.apis.api import Json
from whatifd.traces.messages import as_text

CHARACTERS_PER_TOKEN = 3.5
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_ASSUMED_LIMIT = 4096
_HALF_A_CHARACTER = re.compile(r"\\u[dD][89a-fA-F]")

Listener = Callable[[bytes], Awaitable[None]]
"""Hears each piece of a streamed reply as it arrives."""


@dataclass(frozen=True, kw_only=True)
class WireRequest:
    """`headers` hold the key, so they are never stored or shown.

    Attributes:
        api: `None` for another route of the same service, such as embeddings.
        model: The name that prices and messages go by. The name that is sent is in `body`.
    """

    api: ApiName | None
    url: str
    model: str
    body: Json
    headers: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    @cached_property
    def storable_body(self) -> Json:
        return storable(self.body)

    @cached_property
    def digest(self) -> str:
        """Of the body, which may be large."""
        return digest(self.storable_body)

    @property
    def rough_tokens(self) -> int:
        return rough_tokens(self.body)

    @property
    def max_tokens(self) -> int:
        limits = (self.body.get(key) for key in _LIMITS)
        return next((n for n in limits if isinstance(n, int)), _ASSUMED_LIMIT if self.api else 0)


@dataclass(frozen=True, slots=True, kw_only=True)
class WireReply:
    """A reply of any status but an outage's. `text` is its body as it came, which may be a stream."""

    status: int
    text: str
    is_stream: bool = False
    seconds: float = 0.0
    usage: Usage = field(default_factory=Usage)

    def body(self, api: ApiName | None) -> Json:
        """Raises `ValueError` for a body that is not whole."""
        body: Json = APIS[api].assemble(self.text) if api and self.is_stream else json.loads(self.text)
        return storable(body) if _HALF_A_CHARACTER.search(self.text) else body


@dataclass(frozen=True, slots=True, kw_only=True)
class Tokens:
    """`sent` includes those read from the provider's cache and written to it."""

    sent: int
    written: int
    cache_read: int = 0
    cache_write: int = 0


def tokens_of(request: WireRequest, body: Json) -> Tokens:
    """What a reply says that it used. A stream says so only if asked, and is otherwise estimated."""
    used = body.get("usage")
    if not isinstance(used, dict):
        answer = APIS[request.api].message(body) if request.api else ""
        return Tokens(sent=request.rough_tokens, written=rough_tokens(answer))
    read, write = (used.get(f"cache_{kind}_input_tokens") or 0 for kind in ("read", "creation"))
    details = used.get("prompt_tokens_details") or used.get("input_tokens_details") or {}
    return Tokens(
        sent=used.get("prompt_tokens") or (used.get("input_tokens") or 0) + read + write,
        written=used.get("completion_tokens") or used.get("output_tokens") or 0,
        cache_read=read or details.get("cached_tokens") or 0,
        cache_write=write,
    )


def storable(value: Json) -> Json:
    """JSON can spell half of a character, which could be neither hashed nor stored."""
    try:
        msgspec.json.encode(value)
    except UnicodeEncodeError:
        value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def json_bytes(value: Json) -> bytes:
    """Half of a character is passed on as it came, which only the slower library can do."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(value).encode()


def from_json(data: bytes) -> Any:
    """The reverse. Raises `ValueError`."""
    try:
        return msgspec.json.decode(data)
    except ValueError:
        return json.loads(data)


def rough_tokens(value: Any) -> int:
    """A token count from length alone, for estimates."""
    return round(len(as_text(value)) / CHARACTERS_PER_TOKEN)
