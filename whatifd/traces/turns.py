"""The turns of a trace that can be replayed, and those that a filter's `text:` terms ask for."""

from collections.abc import Sequence

from whatifd.config.filter import Term
from whatifd.traces.messages import text_of, turn_bounds
from whatifd.traces.phrases import phrase_finder
from whatifd.traces.trace import Message, Trace


def replayable_turns(trace: Trace) -> dict[int, list[Message]]:
    """The messages of each turn that was answered, by its number, or else of the last turn."""
    messages = trace.conversation
    roles = [message.get("role") for message in messages]
    if roles.count("user") == 1 and not trace.history_length:  # By far the commonest, and much faster.
        return {0: messages[roles.index("user") :]}
    every = {turn: messages[start:end] for turn, (start, end) in enumerate(turn_bounds(trace))}
    # An expected answer belongs to the last question.
    if len(every) < 2 or trace.expected is not None:
        return dict(list(every.items())[-1:])
    answered = {turn: part for turn, part in every.items() if any(m.get("role") == "assistant" for m in part)}
    return answered or dict([every.popitem()])


def user_text(messages: Sequence[Message]) -> str:
    """What the user wrote in these messages."""
    return "\n".join([text_of(message) for message in messages if message.get("role") == "user"])


def turns_with_text(trace: Trace, terms: Sequence[Term]) -> list[int]:
    """The replayable turns whose user message meets the most `text:` terms. Empty if none meets any."""
    finders = [phrase_finder(term.values) for term in terms if term.kind == "text"]
    if not finders:
        return []
    asked = {turn: user_text(messages) for turn, messages in replayable_turns(trace).items()}
    met = {turn: sum(finds(text) for finds in finders) for turn, text in asked.items()}
    most = max([1, *met.values()])
    return [turn for turn, count in met.items() if count == most]
