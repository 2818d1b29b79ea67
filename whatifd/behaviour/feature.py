"""Behaviour's part in a fork: what the outputs of both arms show."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean

from whatifd.behaviour.moves import Reading, Series, behaviour_of
from whatifd.contract import ReplayOutput
from whatifd.experiment.features import Contribution, Ending, Feature
from whatifd.experiment.results import Attempt


class BehaviourFeature(Feature):
    def contribute(self, ending: Ending) -> Contribution:
        section = behaviour_of(ending.outcomes, ending.arms.config.decision, _series(ending))
        return Contribution(sections={"behaviour": section})


def _series(ending: Ending) -> Iterator[Series]:
    def readings(figure: Callable[[Attempt], float | None]) -> list[Reading]:
        def mean(attempts: Sequence[Attempt]) -> float | None:
            known = [each for each in map(figure, attempts) if each is not None]
            return fmean(known) if known else None

        cases = zip(ending.outcomes, ending.pairs, strict=True)
        return [Reading(outcome, mean(pair.control), mean(pair.candidate)) for outcome, pair in cases]

    attempts = [attempt for pair in ending.pairs for attempt in (*pair.control, *pair.candidate)]
    if called := {span.name for attempt in attempts for span in _so_far(attempt).tool_spans}:
        known = set(_known_names(ending))
        for tool in sorted(called):
            yield Series("tool", readings(partial(_calls, tool)), tool, is_unknown_tool=tool not in known)
        yield Series("tool_calls", readings(lambda a: len(a.output.tool_spans) if a.output else None))
    yield Series("answer_length", readings(lambda a: len(a.output.text) if a.output else None))


def _so_far(attempt: Attempt) -> ReplayOutput:
    return attempt.output or (attempt.replay and attempt.replay.output) or ReplayOutput()


def _calls(tool: str, attempt: Attempt) -> float | None:
    """A replay that was cut short, as by a new call, shows what it called but not what it would have."""
    if any(span.name == tool for span in _so_far(attempt).tool_spans):
        return 1
    return 0 if attempt.output else None


def _known_names(ending: Ending) -> Iterator[str]:
    """Those that the config, a recording, a definition or the agent's code has."""
    arms = ending.arms
    yield from arms.config.target.tools
    for pair in ending.pairs:
        yield from (call.name for call in pair.case.recorded_calls)
        definitions = (*arms.original.tools(pair.case), *(arms.edits.tools or ()))
        yield from (tool["function"]["name"] for tool in definitions)
        for replay in filter(None, (attempt.replay for _, attempt in pair.attempts())):
            yield from (name for request in replay.requests for name in request.tools)
            if arms.config.target.runs_users_code:  # Names that its code lacks are numbered there already.
                yield from replay.tool_use
