"""Two versions of a prompt as spans: its paragraphs and list items, and the sentences of long ones."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise

from whatifd.changes.spans import Span
from whatifd.experiment.probes.prompt_diff import (
    HEADING,
    MOST_SENTENCES,
    SENTENCE_END,
    likeness,
    paragraphs_of,
)

_REWORDED = 0.4
_FARTHEST_PARTNER = 8
_NUMBER = re.compile(r"^\s*\d+[.)](?=\s)")
_SENTENCE_END = re.compile(rf"(?<!^\d\.)(?<!^\d\d\.)(?:{SENTENCE_END.pattern})")

_Pair = tuple[str, str]
_likeness = lru_cache(4096)(likeness)  # The prompts of different traces share most of their text.


def prose_spans(old: str, new: str) -> list[Span]:
    """The key of an edit with new text does not depend on `old`, so it names that edit for any trace."""
    before, after = _paragraphs(old), _paragraphs(new)
    if len(before) == len(after) == 1:
        pairs = list(_aligned(_sentences(before[0]), _sentences(after[0])))
    else:
        pairs = [finer for pair in _aligned(before, after) for finer in _by_sentence(*pair)]
    spans, heading, offset = [], None, 0
    line = next((number for number, _ in paragraphs_of(new)), 1)
    last_line = max(len(new.splitlines()), 1)
    for was, now in pairs:
        if HEADING.fullmatch(now.strip()):
            heading = now.strip().strip("#*<>: ")
        key = "" if _bare(was) == _bare(now) else f"+{offset}" if now else f"-{_bare(was)}"
        spans.append(Span(was, now, key, min(line, last_line), heading))
        line, offset = line + now.count("\n"), offset + len(now)
    return _with_moves(spans)


def mixed_prose(spans: Sequence[Span], dropped: Container[str], *, ending: str) -> str:
    """The new text, with the old one where those edits are. `ending` is the space that it ends with."""
    texts: list[str] = []
    gaps: list[str] = []
    for span, following in zip(spans, [*spans[1:], Span("", "")], strict=True):
        is_dropped = span.key in dropped
        if text := span.old if is_dropped else span.new:
            restores_next = following.key in dropped and span.old and not following.new
            texts.append(text.rstrip())
            gaps.append(gap_of(span.old if restores_next else text))
        elif gaps and span.new:  # The last item of a list takes its blank line with it.
            gaps[-1] = max(gaps[-1], gap_of(span.new), key=lambda gap: gap.count("\n"))
    return "".join(text + gap for text, gap in zip(texts, gaps, strict=True)).rstrip() + ending


def gap_of(text: str) -> str:
    """The space that it ends with."""
    return text[len(text.rstrip()) :]


def _paragraphs(text: str) -> list[str]:
    """Each with the space that follows it. A fenced block is one."""
    lines, starts, is_fenced = text.splitlines(keepends=True), [], False
    for number, paragraph in paragraphs_of(text):
        if not is_fenced:
            starts.append(number - 1)
        is_fenced ^= paragraph.count("```") % 2 == 1
    pieces = ["".join(lines[start:end]) for start, end in pairwise([*starts, len(lines)])]
    if pieces:
        pieces[-1] = pieces[-1].rstrip() + (gap_of(pieces[-2]) if len(pieces) > 1 else "\n")
    return pieces


def _sentences(paragraph: str) -> list[str]:
    ends = [match.end() for match in _SENTENCE_END.finditer(paragraph.rstrip())]
    starts = [0, *(end for end in ends if paragraph[end:].strip())]
    return [paragraph[start:end] for start, end in pairwise([*starts, len(paragraph)])]


def _by_sentence(old: str, new: str) -> Iterator[_Pair]:
    if old and new and _bare(old) != _bare(new):
        before, after = _sentences(old), _sentences(new)
        if max(len(before), len(after)) > MOST_SENTENCES and "```" not in old + new:
            yield from _aligned(before, after)
            return
    yield old, new


def _aligned(old: list[str], new: list[str]) -> Iterator[_Pair]:
    """Each old piece with what it became. One side is empty for a piece that came or went."""
    matcher = SequenceMatcher(None, list(map(_bare, old)), list(map(_bare, new)), autojunk=False)
    for tag, old_start, old_end, start, end in matcher.get_opcodes():
        before, after = old[old_start:old_end], new[start:end]
        if tag == "equal" or len(old) == len(new) == 1:
            yield from zip(before, after, strict=True)
        else:
            yield from _reworded(before, after)


def _reworded(old: list[str], new: list[str]) -> Iterator[_Pair]:
    """The likest pieces are partners, as long as that keeps their order."""
    near = (
        (_likeness(was, new[j]), -i, -j)
        for i, was in enumerate(old)
        for j in range(max(i - _FARTHEST_PARTNER, 0), min(i + _FARTHEST_PARTNER + 1, len(new)))
    )
    partners: list[tuple[int, int]] = []
    for share, i, j in sorted(near, reverse=True):
        if share > _REWORDED and all((-i - a) * (-j - b) > 0 for a, b in partners):
            partners.append((-i, -j))
    for (a, b), (i, j) in pairwise([(-1, -1), *sorted(partners), (len(old), len(new))]):
        yield from ((was, "") for was in old[a + 1 : i])
        yield from (("", now) for now in new[b + 1 : j])
        yield from zip(old[i : i + 1], new[j : j + 1], strict=True)


def _with_moves(spans: list[Span]) -> list[Span]:
    """Text that moved is one edit, since half of it would be a removal that nobody made."""
    added = {_bare(span.new): span.key for span in spans if span.key and not span.old}
    return [span if span.new else replace(span, key=added.pop(_bare(span.old), span.key)) for span in spans]


def _bare(piece: str) -> str:
    """Without its spacing, or the number that an item above it can change."""
    return " ".join(_NUMBER.sub("1.", piece).split())
