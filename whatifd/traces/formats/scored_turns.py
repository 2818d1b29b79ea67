"""Which turn of a conversation a score is about."""

from collections.abc import Collection, Mapping, Sequence

from whatifd.traces.formats.spans import ModelCall, Span
from whatifd.traces.messages import turn_bounds
from whatifd.traces.trace import Trace


def turns_of_spans(
    scored: Mapping[str, Span | None], calls: Sequence[ModelCall], openers: Collection[ModelCall]
) -> dict[str, int]:
    """The turn of each score whose span lies within one. `openers` start the turns after the first."""
    found = {}
    for name, span in scored.items():
        if span and openers:
            within = [call.span for call in calls if span in (call.span, *call.span.ancestors)] or [span]
            turns = {sum(opener.span.start <= each.start for opener in openers) for each in within}
            if len(turns) == 1:
                found[name] = turns.pop()
    return found


def turns_of_records(earlier: Trace, later: Trace) -> dict[str, int]:
    """The turn of each score, once `later` has carried the conversation on.

    A score that every record repeats, or that only the last one has, may be about the whole conversation.
    """
    if not earlier.scores:
        return {}
    before, now = (max(len(turn_bounds(trace)) - 1, 0) for trace in (earlier, later))
    left = {name: before for name in earlier.scores if name not in later.scores}
    moved = {name: now for name, score in later.scores.items() if earlier.scores.get(name, score) != score}
    return left | earlier.score_turns | moved
