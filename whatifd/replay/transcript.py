"""A conversation's turns, as one output and as messages."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from whatifd.contract import ReplayOutput, Turn
from whatifd.replay.case import Case, Replay
from whatifd.traces.messages import text_of
from whatifd.traces.trace import Message


def whole_output(turns: Sequence[Turn], metadata: dict[str, Any] | None = None) -> ReplayOutput:
    """`text` has every answer, so that a scorer that was written for one turn sees them all."""
    text = "\n\n".join(turn.text for turn in turns if turn.text)
    spans = [span for turn in turns for span in turn.tool_spans]
    return ReplayOutput(text, spans, metadata or {}, list(turns))


def turn_of(case: Case, output: ReplayOutput | None) -> Turn:
    output = output or ReplayOutput()
    return Turn(text_asked(case), output.text, output.tool_spans)


def asked_in(case: Case) -> list[Message]:
    """The user's messages that open the turn. There may be several in a row."""
    others = (index for index, message in enumerate(case.messages) if message.get("role") != "user")
    return case.messages[max(others, default=-1) + 1 :]


def text_asked(case: Case) -> str:
    return "\n\n".join(map(text_of, asked_in(case)))


def same_words(one: str, other: str) -> bool:
    return one.split() == other.split()


def spoken(turns: Sequence[Turn], closing: str = "") -> list[Message]:
    """All that the user sees of a conversation."""
    said = [pair for turn in turns for pair in (("user", turn.user_message), ("assistant", turn.text))]
    return [{"role": role, "content": text} for role, text in (*said, ("user", closing)) if text]


def mean_turns(replays: Sequence[Replay]) -> float | None:
    """Turns to the end, over the conversations that came to one."""
    counts = [len(replay.output.turns) for replay in replays if replay.output and not replay.fault]
    return fmean(counts) if any(counts) else None


def simulated_turn_share(replays: Sequence[Replay]) -> float | None:
    turns = sum(len(replay.output.turns) for replay in replays if replay.output)
    return sum(replay.simulated_turns for replay in replays) / turns if turns else None
