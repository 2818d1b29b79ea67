"""The unit of replay, and what a replay of it gives."""

from dataclasses import dataclass, field
from typing import Any, Literal

from whatifd.contract import ReplayOutput, ToolSpan, TraceInput
from whatifd.types.trace import Message, Trace

Arm = Literal["recorded", "control", "candidate"]
Served = Literal["recorded", "repeated", "missed", "live", "simulated", "fixed"]
UNSEEN_CODE = "*"


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    """One turn of a trace, or one model call in it.

    Attributes:
        turn: The turn's index in the trace, from 0.
        step: The model call's index in the turn, or `None` for the whole turn.
        messages: All that the agent had seen at the fork, without the system prompt.
        recorded: What the agent did next, or `None` where nothing was recorded.
        recorded_calls: The turn's tool calls, which a replay's calls are served from.
        matches_loosely: A call with no recorded result gets that of the nearest call to the same tool.
    """

    trace: Trace
    cohort: str
    turn: int
    step: int | None
    input: TraceInput
    system_prompt: str | None
    messages: list[Message]
    recorded: ReplayOutput | None
    recorded_calls: list[ToolSpan]
    matches_loosely: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """Model use. `input_tokens` includes cached ones; `cost_usd` is `None` where a price is unknown."""

    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        mine, theirs = self.cost_usd, other.cost_usd
        return Usage(
            model_calls=self.model_calls + other.model_calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost_usd=None if mine is None or theirs is None else mine + theirs,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Fault:
    """Why a replay or a score is missing.

    Attributes:
        kind: An `error` is the arm's own doing. `unknown` is not: a tool miss, an outage, no grade.
        code: Such as `runner_exception`, `runner_timeout`, `runner_died` or `tool_cache_miss`.
        summary: Fit for any report: an exception's type with file and line, or a tool's name.
        detail: May hold trace content, such as the exception's text.
        transient: A 408, 429, 5xx or connection error, which is worth another try.
    """

    kind: Literal["error", "unknown"]
    code: str
    summary: str = ""
    detail: str = ""
    transient: bool = False
    retry_after_s: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Replay:
    """One run of one arm on one case. With a `fault`, any `output` is evidence only and is not scored.

    Attributes:
        tool_use: For each tool, how many calls were served in each way.
        keys_read: The parts of its `ReplayConfig` that a runner read: `system_prompt`, `model`,
            `overrides.<key>`. `None` where that cannot be seen.
        code_ran: What of the project a Python worker had used by the end of this replay, by its path from
            the config's folder: `file` was opened, `folder/` had many files opened, `file::` was imported,
            `file::name` was entered, and `file::12` is a branch that was taken, by its first line.
            `UNSEEN_CODE` says that more may have run in another process. `None` where that cannot be seen.
        reported_usage: What a user's runner put in `metadata["usage"]`, before pricing.
    """

    output: ReplayOutput | None = None
    fault: Fault | None = None
    seconds: float = 0.0
    usage: Usage | None = None
    reported_usage: dict[str, Any] | None = None
    tool_use: dict[str, dict[Served, int]] = field(default_factory=dict)
    keys_read: list[str] | None = None
    code_ran: list[str] | None = None
