"""Joining the traces of each session into one conversation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from whatifd.config import Config
from whatifd.config.filter import parse_filter
from whatifd.errors import SourceError
from whatifd.traces.messages import SYSTEM_ROLES, last_answer, turn_bounds
from whatifd.traces.stream import Stream
from whatifd.traces.trace import Message, Trace
from whatifd.traces.turns import user_text

# On the first message of a turn that was set up otherwise than the one before.
_SETUP = "setup"
_SETUP_FIELDS = ("metadata", "model", "model_parameters", "model_api", "tools", "provider_tools")


class JoinedStream(Stream):
    """Has one trace for each conversation, under the id of its first, so that filters take or leave it whole.

    In a session that has traces with a filter's `name:`, the others are no part of the conversation.
    """

    def __init__(self, source: Stream, config: Config) -> None:
        super().__init__(source.description)
        terms = (term for cohort in config.cohorts.values() for term in parse_filter(cohort.filter))
        self._source, self._names = source, {v for term in terms if term.kind == "name" for v in term.values}
        self.formats, self.notes = source.formats, source.notes

    def placed(self) -> Iterator[tuple[str, Trace]]:
        sessions = defaultdict[str, list[Trace]](list)
        for trace in self._source.traces():
            if trace.session_id and (trace.conversation or not trace.unreplayable):
                sessions[trace.session_id].append(trace)
            else:
                yield self.description, _from_the_start(trace)
        if sessions and not getattr(self._source, "is_whole", True):
            raise SourceError(
                f"{self.description} has more traces than source.max_scan, so sessions would lack turns. "
                "Raise it, or narrow the cohorts' filters with since:."
            )
        for traces in sessions.values():
            named = [trace for trace in traces if trace.name in self._names]
            yield from ((self.description, trace) for trace in conversations_of(named or traces))


@dataclass(frozen=True)
class _Turn:
    trace: Trace
    messages: list[Message]
    is_own: bool

    def is_like(self, other: "_Turn") -> bool:
        """An app may add to the user's words in the request, and leave that out of later history."""
        ours, theirs = ("".join(user_text(turn.messages).split()) for turn in (self, other))
        answer, other_answer = (last_answer(turn.messages).split() for turn in (self, other))
        is_within = bool(answer) and answer == other_answer and (ours in theirs or theirs in ours)
        return ours == theirs or is_within


def conversations_of(session: Sequence[Trace]) -> list[Trace]:
    """One, unless several traces have no time and each hold a whole conversation of their own."""
    parts = [(trace, turns) for trace in session if (turns := _turns(trace))]
    is_timed = all(trace.timestamp for trace, _ in parts)
    parts.sort(key=lambda p: (p[0].timestamp.timestamp() if p[0].timestamp and is_timed else 0, len(p[1])))
    joined: list[tuple[list[Trace], list[_Turn]]] = []
    for trace, turns in parts:
        if is_timed or trace.history_length or len(turns) == 1:
            earlier = joined[-1] if joined else None
        else:
            earlier = next((each for each in joined if _goes_on_from(each[1], turns)), None)
        if earlier:
            earlier[0].append(trace)
            earlier[1][:] = _extended(earlier[1], turns)
        else:
            joined.append(([trace], turns))
    return [_as_trace(traces, turns) for traces, turns in joined] or list(session[:1])


def turn_traces(trace: Trace) -> Iterator[Trace]:
    """For each turn, the whole conversation with the prompt, settings and metadata that this turn had."""
    messages = [{key: value for key, value in m.items() if key != _SETUP} for m in trace.conversation]
    current, rest = replace(trace, messages=messages), messages[len(_opening(trace)) :]
    for start, _ in turn_bounds(trace):
        if setup := trace.conversation[start].get(_SETUP):
            fields = {name: setup[name] for name in _SETUP_FIELDS}
            current = replace(trace, messages=[*setup["system"], *rest], **fields)
        yield current


def _from_the_start(trace: Trace) -> Trace:
    return replace(trace, history_length=0) if trace.history_length else trace


def _turns(trace: Trace) -> list[_Turn]:
    return [
        _Turn(trace, trace.conversation[start:end], is_own=end > trace.history_length)
        for start, end in turn_bounds(_from_the_start(trace))
    ]


def _goes_on_from(known: list[_Turn], turns: list[_Turn]) -> bool:
    return len(known) < len(turns) and all(
        old.is_like(new) and last_answer(old.messages) in ("", last_answer(new.messages))
        for old, new in zip(known, turns, strict=False)
    )


def _extended(known: list[_Turn], turns: list[_Turn]) -> list[_Turn]:
    """The turns so far with a trace's, which may repeat all of them or the latest as its history."""

    def overlap(start: int) -> int:
        pairs = zip(known[start:], turns[:-1], strict=False)
        return len(list(takewhile(lambda pair: pair[0].is_like(pair[1]), pairs)))

    # A history that stops short of the latest turn shows that the user went back and asked again.
    starts = (s for s in range(len(known)) if s + overlap(s) == len(known) or overlap(s) == len(turns) - 1)
    start = max(starts, key=lambda s: (overlap(s), s), default=0)
    if shared := overlap(start):
        # A turn that had no answer yet may have one now.
        shared -= not last_answer(known[start + shared - 1].messages) and turns[shared - 1].is_own
        return [*known[: start + shared], *turns[shared:]]
    return [*known, *(turn for turn in turns if turn.is_own)]


def _as_trace(traces: list[Trace], turns: list[_Turn]) -> Trace:
    first = traces[0]
    if len(traces) == 1:
        return _from_the_start(first)
    joined = replace(
        first,
        input=None,
        output=None,
        history_length=0,
        model_requests=[],
        later_calls=[],
        usage={},
        expected=traces[-1].expected,
        tags=list(dict.fromkeys(tag for trace in traces for tag in trace.tags)),
        metadata={key: value for trace in reversed(traces) for key, value in trace.metadata.items()},
        scores={
            name: min(t.scores[name] for t in traces if name in t.scores) for t in traces for name in t.scores
        },
        unreplayable=next((trace.unreplayable for trace in traces if trace.unreplayable), None),
        unknown_settings=sorted({name for trace in traces for name in trace.unknown_settings}),
    )
    messages = first.conversation[: turn_bounds(_from_the_start(first))[0][0]]
    setup = _setup(joined) | {"system": _opening(first)}
    for turn in turns:
        own = _setup(turn.trace)
        own |= {name: value for name, value in setup.items() if name != "metadata" and not own[name]}
        asked, *rest = turn.messages
        if own != setup and (not messages or messages[-1].get("role") != "user"):
            asked, setup = asked | {_SETUP: own}, own
        messages += [asked, *rest]
    return replace(joined, messages=messages)


def _setup(trace: Trace) -> dict[str, Any]:
    return {name: getattr(trace, name) for name in _SETUP_FIELDS} | {"system": _opening(trace)}


def _opening(trace: Trace) -> list[Message]:
    return list(takewhile(lambda message: message.get("role") in SYSTEM_ROLES, trace.conversation))
