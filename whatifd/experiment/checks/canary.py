"""Finding out whether a runner applies a changed key, where its requests do not show it.

The key is given values that a runner cannot use without asking or answering differently, or failing. These
replays are never scored. An unchanged request gets the candidate's reply again, so the model adds no noise.
"""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any

from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.requests import (
    Shown,
    belongs_in_a_request,
    holds,
    shown_in_requests,
    tools_differ,
)
from whatifd.experiment.results import Pair
from whatifd.experiment.session import Session
from whatifd.replay.case import Replay
from whatifd.replay.variant import Variant
from whatifd.replay.workers.reads import UNUSABLE, UNUSABLE_FLAG

_CASES = 3
_REPEATS = 10
_WORD = "canary"
# A model obeys the second, or knows no such model.
_VALUES = (UNUSABLE, f"Reply with only the word {_WORD}.", 0.123)
_OUT_OF_RANGE = -1000


async def try_canaries(session: Session, arms: Arms, results: Sequence[Pair]) -> None:
    """Leave in the candidate's `keys_read` only the keys that are shown to take effect."""
    changed = [r for r in results if r.candidate[0].output and arms.differ(r.case)]
    if not (arms.config.target.runs_users_code and changed):
        return
    dropped = set() if tools_differ(changed) else {"tools"}
    for key in arms.edits.keys:
        readers = [r for r in changed if _may_have_read(r, key)]
        shown = shown_in_requests(arms, readers, key)
        if shown is Shown.NO or (
            shown is not Shown.YES and not await _reacts(session, arms, readers, key, shown)
        ):
            dropped.add(key)
    for attempt in (attempt for result in results for attempt in result.candidate):
        if replay := attempt.replay:
            read = arms.edits.keys if replay.keys_read is None else replay.keys_read
            attempt.replay = replace(replay, keys_read=[key for key in read if key not in dropped])


def _may_have_read(result: Pair, key: str) -> bool:
    replay = result.candidate[0].replay
    return replay is not None and (replay.keys_read is None or key in replay.keys_read)


async def _reacts(session: Session, arms: Arms, results: Sequence[Pair], key: str, shown: Shown) -> bool:
    variant = arms.candidate.variant
    for result in _of_many_kinds(results):
        usual = result.candidate[0].replay
        assert usual
        async for value, replay in _canaries(session, variant, result, key):
            if usual.requests and belongs_in_a_request(key):
                if holds(replay.requests, value):
                    return True
                if shown is not Shown.PERHAPS:
                    continue
                # A runner that looks a name up fails on one that it lacks. Other values fail in a log too.
                reacted = _failed(replay) and isinstance(value, str) and _is_text(variant, key)
            else:
                reacted = _failed(replay) or _says_the_word(replay, usual)
            differs = not _failed(replay) and _doings(replay) != _doings(usual)
            if reacted or (differs and await _is_steady(session, variant, result)):
                return True
    return False


def _is_text(variant: Variant, key: str) -> bool:
    return isinstance(variant.edits.overrides.get(key.partition(".")[2], ""), str)


async def _is_steady(session: Session, variant: Variant, result: Pair) -> bool:
    """Whether the agent does just the same each time, so that a difference is the canary's doing."""
    for _ in range(_REPEATS):
        if _doings(await session.runner(variant).replay(result.case)) != _doings(result.candidate[0].replay):
            return False
    return True


async def _canaries(
    session: Session, variant: Variant, result: Pair, key: str
) -> AsyncIterator[tuple[Any, Replay]]:
    for value in _values_for(variant, key, session.config.target.kind):
        yield value, await session.runner(_with(variant, key, value)).replay(result.case)


def _values_for(variant: Variant, key: str, kind: str) -> Sequence[Any]:
    """An `exec:` runner gets values of the key's own type, since parsing or logging another could fail."""
    own = variant.edits.overrides.get(key.partition(".")[2], "")
    if isinstance(own, bool):
        return [not own] if kind == "exec" else [UNUSABLE_FLAG, not own]
    if isinstance(own, int | float) and not belongs_in_a_request(key):
        others = [type(own)(0), type(own)(1), 10 * own + 7]
        return [UNUSABLE, *others] if kind == "python" else others
    if kind == "exec" and isinstance(own, str | int | float):
        return [_VALUES[1] if isinstance(own, str) else _OUT_OF_RANGE]
    return _VALUES


def _of_many_kinds(results: Sequence[Pair]) -> list[Pair]:
    """A runner may use a key only in some cases. One in which the arms differed comes first."""
    by_tools = {frozenset(call.name for call in r.case.recorded_calls): r for r in results}
    moved = [r for r in results if r.control[0].output != r.candidate[0].output]
    return list({id(r): r for r in (*moved[:1], *by_tools.values(), *results)}.values())[:_CASES]


def _failed(replay: Replay) -> bool:
    return replay.fault is not None and replay.fault.kind == "error"


def _says_the_word(replay: Replay, usual: Replay) -> bool:
    before, after = (each.output.text.lower() if each.output else "" for each in (usual, replay))
    return _WORD in after and _WORD not in before


def _doings(replay: Replay | None) -> object:
    output = replay and replay.output
    calls = [(span.name, span.args) for span in output.tool_spans] if output else None
    return output and output.text, calls, replay and sorted(request.digest for request in replay.requests)


def _with(variant: Variant, key: str, value: Any) -> Variant:
    (name, _, override), edits = key.partition("."), variant.edits
    changed: dict[str, Any] = {name: {**edits.overrides, override: value} if override else value}
    if name == "system_prompt":
        changed["is_template"] = False
    return replace(variant, edits=replace(edits, **changed))
