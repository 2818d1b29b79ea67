"""Finding out whether a runner applies a changed key, where its requests do not show it.

The key is given values that a runner cannot use without asking or answering differently, or failing. These
replays are never scored. An unchanged request gets the candidate's reply again, so the model adds no noise.
"""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any

from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.builds import try_files
from whatifd.experiment.checks.reactions import ORDER, doings, failed, is_steady, of_many_kinds, says_the_word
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

_VALUES = (UNUSABLE, ORDER, 0.123)
_OUT_OF_RANGE = -1000


async def try_canaries(session: Session, arms: Arms, results: Sequence[Pair]) -> None:
    """Leave in the candidate's `keys_read` only the keys that are shown to take effect.

    Edited files that may be missing from the running program are tried too.
    """
    await try_files(session, arms, results)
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
    for result in of_many_kinds(results):
        usual = result.candidate[0].replay
        assert usual
        async for value, replay in _canaries(session, variant, result, key):
            if usual.requests and belongs_in_a_request(key):
                if holds(replay.requests, value):
                    return True
                if shown is not Shown.PERHAPS:
                    continue
                # A runner that looks a name up fails on one that it lacks. Other values fail in a log too.
                reacted = failed(replay) and isinstance(value, str) and _is_text(variant, key)
            else:
                reacted = failed(replay) or says_the_word(replay, usual)
            differs = not failed(replay) and doings(replay) != doings(usual)
            if reacted or (differs and await is_steady(session, variant, result.case, usual)):
                return True
    return False


def _is_text(variant: Variant, key: str) -> bool:
    return isinstance(variant.edits.overrides.get(key.partition(".")[2], ""), str)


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
    return [_spoilt(own)] if kind == "exec" else _VALUES


def _spoilt(value: Any) -> Any:
    """Of the same shape and types."""
    if isinstance(value, dict):
        return {key: _spoilt(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_spoilt, value)) or [ORDER]
    if isinstance(value, bool):
        return not value
    return _OUT_OF_RANGE if isinstance(value, int | float) else ORDER


def _with(variant: Variant, key: str, value: Any) -> Variant:
    (name, _, override), edits = key.partition("."), variant.edits
    changed: dict[str, Any] = {name: {**edits.overrides, override: value} if override else value}
    if name == "system_prompt":
        changed["is_template"] = False
    return replace(variant, edits=replace(edits, **changed))
