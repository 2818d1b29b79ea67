"""A recorded conversation, in the shape of the native trace file."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

Message = dict[str, Any]
"""An OpenAI chat message. A tool message whose call failed also has `"is_error": true`."""


@dataclass(slots=True, kw_only=True)
class Trace:
    """One recorded conversation.

    Attributes:
        cohort: `baseline` or `failure`. Only `run_pipeline` reads it; a config selects by filter.
        input: With `output`, a short form of `messages` for one question and its answer.
        messages: The whole conversation, system prompt first.
        history_length: How many leading messages are only context.
        tools: Tool definitions in the OpenAI chat shape.
        expected: A golden set's reference answer.
        scores: The latest value of each score name.
        usage: Token counts, as `input_tokens` and `output_tokens`.
        url: The trace's page in its tracer.
        unreplayable: Why a reader could not recover the conversation, without trace content.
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
