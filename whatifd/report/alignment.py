"""Lining up the arms' tool calls, so that a call that only one arm made stands out."""

from difflib import SequenceMatcher

from whatifd.report.data import Evidence
from whatifd.verdict.outcome import Arm


def aligned_calls(evidence: Evidence) -> list[dict[Arm, int]]:
    """Rows of calls to one tool, each as its index in the arms that made it. Every arm keeps its order."""
    rows: list[dict[Arm, int]] = []
    known: list[tuple[str, str]] = []
    for name, arm in evidence.arms.items():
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
