"""A recorded conversation, in the shape of the native trace file."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

Message = dict[str, Any]
"""An OpenAI chat message. A tool message whose call failed also has `"is_error": true`."""

FAILING_BELOW = 0.5
"""A score under this is a failure."""

MUST_PASS = "must-pass"
"""The tag of a case that may not fail in a fixed set, even if the control fails it too."""

# The config has this too, but workers import this module where pydantic may be absent.
_Api = Literal["openai-chat", "openai-responses", "anthropic"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelRequest:
    """A request in its API's own words, which hold more than a `Message` can, such as cache marks.

    Attributes:
        items: Its `messages` or `input`, after the first `shared`, which are those of the request before.
        system: Its `system` or `instructions`. This and `tools` are `None` if as in the request before.
        functions: The older form of OpenAI's tools.
        settings: With `model`, where they are not the trace's.
        is_logged: It comes from a log of requests, so its settings too are just as they were sent.
    """

    api: _Api
    items: list[dict[str, Any]] | str = field(default_factory=list)
    shared: int = 0
    system: list[dict[str, Any]] | str | None = None
    tools: list[dict[str, Any]] | None = None
    functions: Any = None
    model: str | None = None
    settings: dict[str, Any] | None = None
    is_logged: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class LaterCall:
    """A model call that was made in another way than the trace's first, and whose own words are not kept.

    Attributes:
        after: It holds for the replies that come after the message at this index.
        tools: The functions and the provider's own tools, together.
        system_prompt: `None` if as in the first call.
    """

    after: int
    model: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    tools: list[dict[str, Any]] = field(default_factory=list)
    system_prompt: str | None = None


@dataclass(slots=True, kw_only=True)
class Trace:
    """One recorded conversation.

    Attributes:
        cohort: `baseline` or `failure`. Only `run_pipeline` reads it; a config selects by filter.
        input: With `output`, a short form of `messages` for one question and its answer.
        messages: The whole conversation, system prompt first.
        history_length: How many leading messages are only context.
        tools: Tool definitions in the OpenAI chat shape.
        provider_tools: The tools that are no functions, such as a web search, in their API's shape.
        model_api: The API that the model was called on, where the recording shows it.
        model_requests: The requests that `messages` was read from, where they say more than it does.
        later_calls: Where calls that have no entry there differ from the first.
        unknown_settings: The names of what a tracer filed among the settings, and no known API has.
        expected: A golden set's reference answer.
        scores: The latest value of each score name.
        score_turns: The turn, from 0, that a score is about, where it is attached to one of several.
        usage: Token counts, as `input_tokens` and `output_tokens`.
        url: The trace's page in its tracer.
        unreplayable: Why a reader could not recover the conversation, without trace content.
        saved_from: A hash of the turn that `whatifd cases add` took it from, which outlasts edits to it.
    """

    trace_id: str
    cohort: str = "baseline"
    input: str | None = None
    output: str | None = None
    messages: list[Message] = field(default_factory=list)
    history_length: int = 0
    tools: list[dict[str, Any]] = field(default_factory=list)
    expected: str | None = None
    timestamp: datetime | None = None
    session_id: str | None = None
    user_id: str | None = None
    name: str | None = None
    environment: str | None = None
    release: str | None = None
    tags: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    model: str | None = None
    model_parameters: dict[str, Any] = field(default_factory=dict)
    usage: dict[str, int] = field(default_factory=dict)
    url: str | None = None
    unreplayable: str | None = None
    provider_tools: list[dict[str, Any]] = field(default_factory=list)
    model_api: _Api | None = None
    model_requests: list[ModelRequest] = field(default_factory=list)
    later_calls: list[LaterCall] = field(default_factory=list)
    unknown_settings: list[str] = field(default_factory=list)
    score_turns: dict[str, int] = field(default_factory=dict)
    saved_from: str | None = None

    @property
    def conversation(self) -> list[Message]:
        """`messages`, or else `input` and `output` as messages."""
        pair = (("user", self.input), ("assistant", self.output))
        return self.messages or [{"role": role, "content": text} for role, text in pair if text is not None]

    @property
    def why_unreplayable(self) -> str | None:
        """The reason that this trace cannot be replayed, or `None` if it can."""
        if self.unreplayable:
            return self.unreplayable
        if not any(m.get("role") == "user" for m in self.conversation[self.history_length :]):
            return "it has no user message"
        return None

    def cluster(self, key: str) -> str:
        """The unit of resampling under `decision.cluster_key`. A trace without the key is its own."""
        if key.startswith("metadata."):
            value = self.metadata.get(key.removeprefix("metadata."))
        else:
            value = {"auto": self.session_id, "user_id": self.user_id}.get(key)
        return f"trace:{self.trace_id}" if value in (None, "") else f"group:{value}"
