"""Finding out whether an `exec:` runner applies a changed key, where its outputs do not show it.

The key is given values that a runner cannot use without answering differently or failing. These replays
are never scored.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from whatifd.contract import ReplayConfig
from whatifd.experiment.results import CaseResult
from whatifd.experiment.work import Work

_CASES = 3
# A model obeys the first, or knows no such model. JavaScript cannot even make a string of the last.
_VALUES = ("Reply with only the word canary.", 0.123, {"toString": None, "valueOf": None})


async def try_canaries(work: Work, results: Sequence[CaseResult]) -> None:
    """Fill in the candidate's `keys_read`, unless the arms differ and only one key can be the cause."""
    keys = work.arms.changed_keys
    answered = [r for r in results if r.candidate[0].output and work.control.is_replayed]
    changed = [r for r in answered if work.job(r.case, "control") != work.job(r.case, "candidate")]
    attempts = [attempt for result in results for attempt in result.candidate if attempt.replay]
    is_known = any(attempt.replay and attempt.replay.keys_read is not None for attempt in attempts)
    if work.config.target.kind != "exec" or is_known or not changed:
        return
    has_one_part = len(keys) == 1 and not (work.control.mode == "ref" and work.control.changed)
    if has_one_part and not outputs_are_identical(results):
        return
    # Cases of as many kinds as there are, since a runner may use a key only in some.
    by_tools = {frozenset(call.name for call in r.case.recorded_calls): r for r in changed}
    moved = [r for r in changed if not outputs_are_identical([r])]
    tried = list({id(r): r for r in (*moved[:1], *by_tools.values(), *changed)}.values())[:_CASES]
    read = [key for key in keys if await _reacts(work, tried, key)]
    for attempt in attempts:
        assert attempt.replay
        attempt.replay = replace(attempt.replay, keys_read=read)


def outputs_are_identical(results: Sequence[CaseResult]) -> bool:
    """Whether the arms did the same wherever both answered."""
    pairs = [(result.control[0].output, result.candidate[0].output) for result in results]
    return all((a.text, a.tool_spans) == (b.text, b.tool_spans) for a, b in pairs if a and b)


async def _reacts(work: Work, results: Sequence[CaseResult], key: str) -> bool:
    for result in results:
        usual, settings = result.candidate[0].output, work.arms.settings(result.case, "candidate")
        for value in _VALUES:
            replay = await work.replayer.replay(result.case, "candidate", _with(settings, key, value))
            output = None if replay.fault else replay.output
            if not (output and usual) or (output.text, output.tool_spans) != (usual.text, usual.tool_spans):
                return True
    return False


def _with(settings: ReplayConfig, key: str, value: Any) -> ReplayConfig:
    name, _, override = key.partition(".")
    changed: dict[str, Any] = {name: settings.overrides | {override: value} if override else value}
    return replace(settings, **changed)
