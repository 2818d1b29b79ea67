"""Lining up the arms' tool calls and turns, so that what only one arm did stands out."""

import json
from collections.abc import Mapping
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import zip_longest

from whatifd.report.data import ArmEvidence, CallEvidence, Evidence, TurnEvidence
from whatifd.traces.messages import parse_structure
from whatifd.verdict.outcome import Arm


def in_key_order(evidence: Evidence) -> Evidence:
    """The evidence with JSON that differs only in key order or spacing written alike in every arm."""
    arms = evidence.arms
    calls = [(arm.tool_calls, [turn.tool_calls for turn in arm.turns]) for arm in arms.values()]
    if all(each == calls[0] for each in calls):
        return evidence
    results: dict[str, str] = {}

    def ordered(call: CallEvidence) -> CallEvidence:
        args, output = (
            _sorted(call.args),
            call.output and results.setdefault(_sorted(call.output), call.output),
        )
        is_same = (args, output) == (call.args, call.output)
        return call if is_same else call.model_copy(update={"args": args, "output": output})

    def of(part: ArmEvidence | TurnEvidence) -> dict[str, object]:
        return {"tool_calls": list(map(ordered, part.tool_calls))}

    return evidence.model_copy(
        update={
            name: arm.model_copy(update=of(arm) | {"turns": [t.model_copy(update=of(t)) for t in arm.turns]})
            for name, arm in arms.items()
        }
    )


@lru_cache(256)  # The arms of one case repeat each other.
def _sorted(text: str) -> str:
    if isinstance(value := parse_structure(text), str):
        return text
    written = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return written.encode(errors="backslashreplace").decode()  # Half of an emoji stays an escape.


def turn_rows(evidence: Evidence) -> list[dict[Arm, TurnEvidence]]:
    """Each turn of a whole conversation, in the arms that came to it."""
    arms = evidence.arms
    return [
        {name: arm.turns[index] for name, arm in arms.items() if index < len(arm.turns)}
        for index in range(max((len(arm.turns) for arm in arms.values()), default=0))
    ]


def parting_turn(evidence: Evidence) -> int | None:
    """The first turn in which the candidate's conversation differs from its reference, in words or calls."""

    def doings(turn: TurnEvidence) -> object:
        return turn.user.split(), turn.text.split(), [(c.name, _sorted(c.args)) for c in turn.tool_calls]

    arms = evidence.arms.get(evidence.reference), evidence.candidate
    before, after = (list(map(doings, arm.turns)) if arm else [] for arm in arms)
    differing = (index for index, (old, new) in enumerate(zip_longest(before, after)) if old != new)
    return next(differing, None) if before and after else None


def aligned_calls(arms: Mapping[Arm, ArmEvidence | TurnEvidence]) -> list[dict[Arm, int]]:
    """Rows of calls to one tool, each as its index in the arms that made it. Every arm keeps its order."""
    rows: list[dict[Arm, int]] = []
    known: list[tuple[str, str]] = []
    for name, arm in arms.items():
        calls = [(call.name, call.args) for call in arm.tool_calls]
        pairs = _pairs(known, calls)
        rows = [({} if i is None else rows[i]) | ({} if j is None else {name: j}) for i, j in pairs]
        known = [known[i or 0] if j is None else calls[j] for i, j in pairs]
    return rows


def _pairs(
    old: list[tuple[str, str]],
    new: list[tuple[str, str]],
    *,
    by_name: bool = False,
    at: tuple[int, int] = (0, 0),
) -> list[tuple[int | None, int | None]]:
    """Match equal calls first, then what lies between them by name alone."""
    left, right = at
    if old == new:
        return [(left + n, right + n) for n in range(len(old))]
    keys = [[call[:1] if by_name else call for call in calls] for calls in (old, new)]
    pairs: list[tuple[int | None, int | None]] = []
    for kind, i1, i2, j1, j2 in SequenceMatcher(None, keys[0], keys[1], autojunk=False).get_opcodes():
        olds, news = range(left + i1, left + i2), range(right + j1, right + j2)
        if kind == "equal":
            pairs += zip(olds, news, strict=True)
        elif kind == "replace" and not by_name:
            pairs += _pairs(old[i1:i2], new[j1:j2], by_name=True, at=(i1, j1))
        else:
            pairs += [*((i, None) for i in olds), *((None, j) for j in news)]
    return pairs
