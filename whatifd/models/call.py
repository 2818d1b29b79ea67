"""A model call as plain data, so that it can be hashed, stored and sent to another process."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from whatifd.base.faults import Fault
from whatifd.base.usage import Usage
from whatifd.models.route import Route
from whatifd.models.wire import Listener, WireReply, WireRequest, rough_tokens
from whatifd.traces.trace import Message


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """`model` is an Inspect model name, and `settings` are fields of Inspect's `GenerateConfig`.

    They may also hold `tool_choice`: `auto`, `any`, `none`, or a mapping with a tool's `name`.

    The gateway sets `route` where the model's calls do not go where its name says.
    """

    model: str
    messages: list[Message]
    tools: list[dict[str, Any]] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    cache_prefix: bool = False
    route: Route | None = None

    @property
    def inspect_name(self) -> str:
        return self.route.through_inspect if self.route else self.model

    @property
    def rough_tokens(self) -> int:
        return rough_tokens([self.messages, self.tools])

    @property
    def max_tokens(self) -> int:
        return int(self.settings.get("max_tokens", 4096))


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """`message` is OpenAI-shaped, and may be appended to the next request as it is.

    `fault` marks a reply that was billed but is no answer. The gateway hands on the fault in its place.
    `body` is the whole reply in its API's own words, and is empty for a call through Inspect.
    """

    message: Message
    usage: Usage
    seconds: float
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    fault: Fault | None = None
    body: dict[str, Any] = field(default_factory=dict)


class Transport(Protocol):
    """Sends a request once. Raises `RunStoppedError` for what no other request would get past."""

    def warm(self, model: str) -> None:
        """Start loading the model's provider, without waiting."""

    async def check(self, model: str) -> None:
        """Load the model's provider and find its credentials, with no model call."""

    async def send(self, request: Request, timeout_s: float) -> Reply | Fault: ...

    async def post(
        self, request: WireRequest, timeout_s: float, listener: Listener | None = None
    ) -> WireReply | Fault:
        """A transport may ignore `listener`."""

    async def close(self) -> None: ...
