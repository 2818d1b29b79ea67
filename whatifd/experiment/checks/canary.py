"""Finding out whether an `exec:` runner applies a changed key, where its outputs do not show it.

The key is given values that a runner cannot use without answering differently or failing. These replays
are never scored.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from whatifd.experiment.arms import Arms
from whatifd.experiment.results import Pair
from whatifd.experiment.session import Session
from whatifd.replay.variant import Variant

_CASES = 3
# A model obeys the first, or knows no such model. JavaScript cannot even make a string of the last.
_VALUES = ("Reply with only the word canary.", 0.123, {"toString": None, "valueOf": None})


async def try_canaries(session: Session, arms: Arms, results: Sequence[Pair]) -> None:
    """Fill in the candidate's `keys_read`, unless the arms differ and only one key can be the cause."""
    keys = arms.edits.keys
    answered = [r for r in results if r.candidate[0].output and arms.choice.is_replayed]
    changed = [r for r in answered if arms.differ(r.case)]
    attempts = [attempt for result in results for attempt in result.candidate if attempt.replay]
    is_known = any(attempt.replay and attempt.replay.keys_read is not None for attempt in attempts)
    if arms.config.target.kind != "exec" or is_known or not changed:
        return
    has_one_part = len(keys) == 1 and not (arms.choice.mode == "ref" and arms.choice.changed)
    if has_one_part and not outputs_are_identical(results):
        return
    # Cases of as many kinds as there are, since a runner may use a key only in some.
    by_tools = {frozenset(call.name for call in r.case.recorded_calls): r for r in changed}
    moved = [r for r in changed if not outputs_are_identical([r])]
    tried = list({id(r): r for r in (*moved[:1], *by_tools.values(), *changed)}.values())[:_CASES]
    read = [key for key in keys if await _reacts(session, arms, tried, key)]
    for attempt in attempts:
        assert attempt.replay
        attempt.replay = replace(attempt.replay, keys_read=read)


def outputs_are_identical(results: Sequence[Pair]) -> bool:
    """Whether the arms did the same wherever both answered."""
    pairs = [(result.control[0].output, result.candidate[0].output) for result in results]
    return all((a.text, a.tool_spans) == (b.text, b.tool_spans) for a, b in pairs if a and b)


async def _reacts(session: Session, arms: Arms, results: Sequence[Pair], key: str) -> bool:
    for result in results:
        usual = result.candidate[0].output
        for value in _VALUES:
            replay = await session.runner(_with(arms.candidate.variant, key, value)).replay(result.case)
            output = None if replay.fault else replay.output
            if not (output and usual) or (output.text, output.tool_spans) != (usual.text, usual.tool_spans):
                return True
    return False


def _with(variant: Variant, key: str, value: Any) -> Variant:
    (name, _, override), edits = key.partition("."), variant.edits
    changed: dict[str, Any] = {name: {**edits.overrides, override: value} if override else value}
    if name == "system_prompt":
        changed["is_template"] = False
    return replace(variant, edits=replace(edits, **changed))
