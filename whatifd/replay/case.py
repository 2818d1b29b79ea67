"""The unit of replay, and what a replay of it gives."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from whatifd.base.faults import Fault
from whatifd.base.hashing import digest
from whatifd.base.usage import Served, Usage
from whatifd.contract import ReplayOutput, ToolSpan, TraceInput
from whatifd.traces.trace import Message, Trace

UNSEEN_CODE = "*"
VOLATILE = re.compile(r"\d[\d:./TZ+-]{4,}|[\da-f-]{16,}")
"""Times and ids, which an agent may write into each prompt."""
AMOUNTS = "amounts in system_prompt"
"""A key of `SeenRequest.value`, for the prices, limits and days that `VOLATILE` masks with the ids."""
_AMOUNT = re.compile(r"(?<![\w:/.-])(?:\d{4}-\d\d-\d\d|\d{1,8}(?:\.\d{1,3})?)(?![\w:/-]|\.\d)")


def without_numbers(text: str) -> str:
    """Masks more than `VOLATILE`: every word with a digit in it."""
    return re.sub(r"\b[^\W\d]*\d\w*", "0", text)


@dataclass(frozen=True, slots=True)
class MadeCall:
    """A replay's tool call, with the index of the recorded call that it stands for, if any."""

    span: ToolSpan
    place: int | None


@dataclass(frozen=True, slots=True)
class SoFar:
    """What one turn needs to know of the whole conversation that it is played in.

    Attributes:
        recording: Every recorded tool call.
        calls: Those that earlier turns of this replay made.
        is_as_recorded: The turn has just the history and the message that were recorded.
    """

    recording: Sequence[ToolSpan]
    calls: Sequence[MadeCall] = ()
    is_as_recorded: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    """One turn of a trace, one model call in it, or its whole conversation.

    A conversation starts as its first turn does, and has every turn's output and calls as what was recorded.

    Attributes:
        turn: The turn's index in the trace, from 0.
        step: The model call's index in the turn, or `None` for the whole turn.
        messages: All that the agent had seen at the fork, without the system prompt.
        recorded: What the agent did next, or `None` where nothing was recorded.
        recorded_calls: The turn's tool calls.
        offers_tools: False for a call that had no tools, though others of its trace had.
        later_steps: The turn's further calls, if any has its own prompt, model, settings or tools.
        matches_loosely: A call with no recorded result gets that of the nearest call to the same tool.
        repeat: Which of a variant's replays of it this is. Each has model calls of its own in the store.
        turns: A conversation's recorded turns. Empty for any other case.
        closing: What its user said last, if that got no answer.
        simulates_from: The index of a message from which its user is simulated, whatever the agent says.
        so_far: For a turn that is being played as part of a conversation.
        other_calls: A call of each tool that any case of the run records, so that the agent runs none.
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
    repeat: int = 0
    offers_tools: bool = True
    later_steps: Sequence["Case"] = ()
    turns: Sequence["Case"] = ()
    closing: str = ""
    simulates_from: int | None = None
    so_far: SoFar | None = None
    other_calls: Sequence[ToolSpan] = ()

    @property
    def known_calls(self) -> Sequence[ToolSpan]:
        """The recorded calls that a replay's calls are served from."""
        return self.so_far.recording if self.so_far else self.recorded_calls

    @property
    def asked(self) -> str:
        """The user's message, or all of them in a conversation."""
        return "\n".join(turn.input.user_message for turn in self.turns or [self])


def traces_of(cases: Iterable[Case]) -> list[Trace]:
    """Each once, though it may have given several cases."""
    return list({case.trace.trace_id: case.trace for case in cases}.values())


@dataclass(frozen=True, slots=True, kw_only=True)
class SeenRequest:
    """A request that a user's agent made through the relay, as it was sent on.

    Attributes:
        digest: A hash of all of it.
        instructions: Its system texts, joined.
        prompt: Its last user message.
        earlier: If it has no instructions, the user's and the assistant's messages before that one.
        tools: Each tool's definition as JSON, by name.
        settings: Every other key, with the model.
    """

    digest: str
    instructions: str
    prompt: str
    earlier: tuple[str, ...] = ()
    tools: dict[str, str]
    settings: dict[str, Any]

    def value(self, key: str) -> str:
        """A hash of what it has for a key of `change`."""
        if key == AMOUNTS:
            return digest(_AMOUNT.findall(self.instructions))
        if key == "system_prompt":
            return digest(VOLATILE.sub("", self.instructions).split())
        return digest(self.tools if key == "tools" else self.settings.get(key.removeprefix("overrides.")))


@dataclass(frozen=True, slots=True, kw_only=True)
class Replay:
    """One run of one arm on one case. With a `fault`, any `output` is evidence only and is not scored.

    Attributes:
        tool_use: For each tool, how many calls were served in each way.
        keys_read: The parts of its `ReplayConfig` that a runner read: `system_prompt`, `model`,
            `overrides.<key>`. `None` where that cannot be seen.
        code_ran: What of the project a Python or Node agent had used by the end of this replay, by its path
            from the config's folder: `file` was opened, `folder/` had many files opened, `file::` was
            imported, `file::name` was entered, `file::12.4` is a block that was taken, by line and column,
            and `file::10-95` a span of characters that Node ran. `UNSEEN_CODE` says that more may have run in
            another process. `None` where that cannot be seen.
        needs_files: For each edited file that was spoilt to find out, whether the agent depends on it.
        unreached: The edited lines of such a file that no canary showed to run, by name.
        reported_usage: What a user's runner put in `metadata["usage"]`, before pricing.
        requests: What a user's agent asked of a model through the relay.
        relayed_tools: The tools that the relay answered, so that the agent never saw their calls.
        own_values: What an unmodified agent put in its main call for each key that the config sets, as
            `SeenRequest.value` gives it.
        calls_made: The tool calls of a user's agent that then gave no output. They are evidence only.
        calls_from: The run that paid for all of those requests, if one did.
        simulated_from: In a conversation, the index of the first message that was the simulated user's to
            write. It is the number of turns if that user only ended it, and `None` if it was never asked.
        user_usage: What it paid for the simulated user, which is no part of `usage`.
        calls_so_far: After a turn of a conversation, the calls that the next turn's are served after.
    """

    output: ReplayOutput | None = None
    fault: Fault | None = None
    seconds: float = 0.0
    usage: Usage | None = None
    reported_usage: dict[str, Any] | None = None
    tool_use: dict[str, dict[Served, int]] = field(default_factory=dict)
    keys_read: list[str] | None = None
    code_ran: list[str] | None = None
    needs_files: dict[str, bool] = field(default_factory=dict)
    unreached: list[str] = field(default_factory=list)
    requests: list[SeenRequest] = field(default_factory=list)
    relayed_tools: list[str] = field(default_factory=list)
    own_values: dict[str, str] = field(default_factory=dict)
    calls_from: str | None = None
    calls_made: list[ToolSpan] = field(default_factory=list)
    simulated_from: int | None = None
    user_usage: Usage | None = None
    calls_so_far: Sequence[MadeCall] = ()

    @property
    def simulated_turns(self) -> int:
        return len(self.output.turns) - self.simulated_from if self.output and self.simulated_from else 0
