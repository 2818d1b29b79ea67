"""Lining up the arms' tool calls and turns, so that what only one arm did stands out."""

import json
from collections.abc import Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import zip_longest

from whatifd.report.data import ArmEvidence, CallEvidence, Evidence, TurnEvidence
from whatifd.verdict.outcome import Arm


def in_key_order(evidence: Evidence) -> Evidence:
    """The evidence with JSON that differs only in key order or spacing written alike in every arm."""
    arms = evidence.arms
    calls = [(arm.tool_calls, [turn.tool_calls for turn in arm.turns]) for arm in arms.values()]
    if all(each == calls[0] for each in calls):
        return evidence
    args_of, result_of = _KeyOrder().write, _KeyOrder().write

    def ordered(call: CallEvidence) -> CallEvidence:
        args, output = args_of(call.args), call.output and result_of(call.output)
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


class _KeyOrder:
    """Writes JSON with its keys in the order in which they were first seen. Other text stays as it is."""

    def __init__(self) -> None:
        self._ranks: dict[str, int] = {}
        self._written: dict[str, str] = {}

    def write(self, text: str) -> str:
        if text not in self._written:
            self._written[text] = text
            with suppress(ValueError, RecursionError):
                value = json.loads(text, object_pairs_hook=self._ordered)
                # Half of an emoji stays an escape, since UTF-8 cannot hold it.
                written = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
                self._written[text] = written if isinstance(value, dict | list) else text
        return self._written[text]

    def _ordered(self, pairs: list[tuple[str, object]]) -> dict[str, object]:
        return dict(sorted(pairs, key=lambda pair: self._ranks.setdefault(pair[0], len(self._ranks))))


def turn_rows(evidence: Evidence) -> list[dict[Arm, TurnEvidence]]:
    """Each turn of a whole conversation, in the arms that came to it."""
    arms = evidence.arms
    return [
        {name: arm.turns[index] for name, arm in arms.items() if index < len(arm.turns)}
        for index in range(max((len(arm.turns) for arm in arms.values()), default=0))
    ]


def parting_turn(evidence: Evidence) -> int | None:
    """The first turn in which the candidate's conversation differs from its reference, in words or calls."""
    args_of = _KeyOrder().write

    def doings(turn: TurnEvidence) -> object:
        return turn.user.split(), turn.text.split(), [(c.name, args_of(c.args)) for c in turn.tool_calls]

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
