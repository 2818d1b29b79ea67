"""The runs of lines in which two versions of a text differ."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher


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
