"""What a user's runner, tools and scorer see. Standard library only."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any, Protocol, TypeVar, overload

_Tool = TypeVar("_Tool", bound=Callable[..., Any])


@dataclass(frozen=True)
class TraceInput:
    """The request to answer. `history` holds OpenAI-shaped messages, without the system prompt."""

    user_message: str
    history: list[dict[str, Any]] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    trace_id: str = ""


@dataclass(frozen=True)
class ReplayConfig:
    """The settings of one arm. `None` means the agent's own default."""

    system_prompt: str | None = None
    model: str | None = None
    overrides: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ToolSpan:
    """One tool call. `output` is `None` if the call got no result; with `error`, it is the error text."""

    name: str
    args: Any = field(default_factory=dict)
    output: Any = None
    tool_call_id: str | None = None
    error: bool = False


@dataclass(frozen=True)
class Turn:
    """One message of the user's in a conversation, and what the agent did about it."""

    user_message: str
    text: str = ""
    tool_spans: list[ToolSpan] = field(default_factory=list)

    def replies(self, *, first_id: int = 0) -> list[dict[str, Any]]:
        """What the agent did, as OpenAI-shaped messages. The ids of its calls count up from `first_id`."""
        messages: list[dict[str, Any]] = []
        for number, span in enumerate(self.tool_spans, first_id):
            call_id, function = f"call{number:05}", {"name": span.name, "arguments": _as_text(span.args)}
            call = {"id": call_id, "type": "function", "function": function}
            result = {
                "role": "tool",
                "tool_call_id": call_id,
                "name": span.name,
                "content": _as_text(span.output),
            }
            messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            messages.append({**result, "is_error": True} if span.error else result)
        return messages + ([{"role": "assistant", "content": self.text}] if self.text else [])


def _as_text(value: Any) -> str:
    return (
        value or "" if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False, default=str)
    )


@dataclass(frozen=True)
class ReplayOutput:
    """What the agent did in one turn.

    Under `fork: conversation` a scorer gets one for the whole conversation: `text` joins every answer,
    `tool_spans` has every call, and `turns` has them turn by turn. A runner leaves `turns` empty.

    A runner reports its own model use as `metadata["usage"]`: a mapping with any of `input_tokens`,
    `output_tokens`, `model_calls`, `model` and `cost_usd`.
    """

    text: str = ""
    tool_spans: list[ToolSpan] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list)


@dataclass(frozen=True)
class ScoreCase:
    """One output to rate. Rate `replayed_output` by itself: a score is never a delta.

    `metadata` is the trace's, plus `expected` where the trace has an expected answer.
    """

    trace_id: str
    cohort: str
    input: TraceInput
    original_output: ReplayOutput
    replayed_output: ReplayOutput
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def transcript(self) -> list[dict[str, Any]]:
        """The history and all that was replayed, as OpenAI-shaped messages without the system prompt."""
        output, messages = self.replayed_output, list(self.input.history)
        while output.turns and messages and messages[-1].get("role") == "user":
            messages.pop()  # The first turn has these too.
        for turn in output.turns or [Turn(self.input.user_message, output.text, output.tool_spans)]:
            messages.append({"role": "user", "content": turn.user_message})
            messages += turn.replies(first_id=len(messages))
        return messages


class CacheMissError(LookupError):
    """The recording has no result for a tool call."""


class RecordedToolError(RuntimeError):
    """The tool failed in the recording, so it fails in the replay, with the recorded message."""


class ToolCache(Protocol):
    """The recorded tool results of one turn, or of a whole conversation."""

    def lookup(self, name: str, args: Any = None) -> Any:
        """Return the recorded result, with a JSON object or array parsed.

        Repeated calls get their results in recorded order. Raises `CacheMissError` where there is
        none, and `RecordedToolError` where the recorded call failed.
        """


@overload
def replayable(tool: _Tool, /, *, name: str | None = None) -> _Tool: ...
@overload
def replayable(*, name: str | None = None) -> Callable[[_Tool], _Tool]: ...
def replayable(tool: Any = None, /, *, name: str | None = None) -> Any:
    """Make a tool function, sync or async, answer from the recording during a replay.

    In a replay its body runs only under `on_miss: live`. Anywhere else the function is returned as it
    is. `name` is the tool's name in the traces, by default the function's.
    """
    if tool is None:
        return partial(replayable, name=name)
    if not os.environ.get("WHATIFD_REPLAY"):
        return tool
    return import_module("whatifd.replay.workers.tools").served_from_recording(tool, name)
