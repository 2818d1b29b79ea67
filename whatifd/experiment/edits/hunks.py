"""The runs of lines in which two versions of a text differ."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher, get_close_matches

_MOST_AHEAD = 20


@dataclass(frozen=True, kw_only=True)
class Hunk:
    """One edit to a file. An insertion has no `old` text, and a deletion no `new`.

    Attributes:
        path: From the top of the repository.
        lines: The numbers of the new lines, from 1. `old_lines` are those at the base commit.
    """

    path: str
    lines: range
    old_lines: range
    old: str
    new: str


def lines_of(text: str) -> list[str]:
    """With their endings. Unlike `splitlines`, it counts lines as git does."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def hunks_between(path: str, old: str, new: str) -> Iterator[Hunk]:
    before, after = lines_of(old), lines_of(new)
    bare = [[line.rstrip("\r\n") for line in lines] for lines in (before, after)]
    for tag, old_start, old_end, start, end in SequenceMatcher(None, bare[0], bare[1]).get_opcodes():
        if tag != "equal":
            yield Hunk(
                path=path,
                lines=range(start + 1, end + 1),
                old_lines=range(old_start + 1, old_end + 1),
                old="".join(before[old_start:old_end]),
                new="".join(after[start:end]),
            )


def by_line(hunk: Hunk) -> Iterator[Hunk]:
    """Its lines one by one, each with the old line that it stands for. Neighbours may serve other ends."""
    old, new = lines_of(hunk.old), lines_of(hunk.new)
    before, after = hunk.old_lines.start, hunk.lines.start
    for was, now in paired(old, new):
        old_lines, lines = range(before, before + len(was)), range(after, after + len(now))
        before, after = old_lines.stop, lines.stop
        yield replace(hunk, lines=lines, old_lines=old_lines, old="".join(was), new="".join(now))


def paired(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[Sequence[str], Sequence[str]]]:
    """In order, each text with the one that is most like it, or with none."""
    if len(old) == len(new):
        yield from (([was], [now]) for was, now in zip(old, new, strict=True))
        return
    start = 0
    for was in old:
        if match := get_close_matches(was, ahead := new[start : start + _MOST_AHEAD], n=1):
            at = start + ahead.index(match[0])
            yield from (([], [now]) for now in new[start:at])
            start = at + 1
        yield [was], match
    yield from (([], [now]) for now in new[start:])
