"""Reading a recorded prompt as a rendering of the manifest's template."""

import re
from typing import NamedTuple

VARIABLE = re.compile(r"\{\{\s*[\w.]+(?:\s*\|[^{}\n]*)?\s*\}\}|\$?\{[A-Za-z_][\w.]*(?:[:!][^{}\s]*)?\}")
_SENTENCE_AFTER = re.compile(r"[.!?;]\s+\S+\s+\S+\s+\S|[。！？]\w")  # noqa: RUF001 (CJK full stops)
_MOST_WORDS, _MOST_CHARACTERS = 4, 40


class Unrendered(NamedTuple):
    """`hides_prose`: a variable stood for text that could as well be an instruction which was removed."""

    prompt: str
    hides_prose: bool = False


class Template:
    """A prompt with variables, written `{{name}}`, `{name}` or `${name}`.

    A variable alone on its line stands for any lines. Any other stands for part of one sentence, so
    that it cannot hide the removal of the sentence that follows.
    """

    def __init__(self, prompt: str) -> None:
        lines = prompt.split("\n")
        self._known = {line for line in lines if line and not VARIABLE.fullmatch(line.strip())}
        self._patterns = [
            (line, VARIABLE.split(line)) for line in lines if line in self._known and VARIABLE.search(line)
        ]
        self._patterns.sort(key=lambda pattern: -sum(map(len, pattern[1])))
        # The lines of variables between two other lines. The prompt's start and end are None.
        self._gaps = {(above, below): gap for above, gap, below in self._runs(lines) if any(gap)}

    def unrender(self, recorded: str) -> Unrendered:
        """The tidy recorded prompt, with each value that fits a variable turned back into it."""
        if not (self._patterns or self._gaps):
            return Unrendered(recorded)
        lines = recorded.split("\n")
        spare = [pattern for pattern in self._patterns if pattern[0] not in lines]
        values: list[str] = []
        for index, line in enumerate(lines):
            for pattern in spare if line and line not in self._known else ():
                if (found := _values(line, pattern[1])) and not any(map(_SENTENCE_AFTER.search, found)):
                    # Each template line accounts for one recorded line, or "- {item}" would hide any bullet.
                    spare.remove(pattern)
                    lines[index] = pattern[0]
                    values += found
                    break
        restored: list[str] = []
        for above, gap, below in self._runs(lines):
            variables = self._gaps.get((above, below), gap)
            if variables != gap:
                values.append("\n".join(gap))
            restored += [*variables, below or ""]
        return Unrendered("\n".join(restored).strip(), any(map(_may_be_prose, values)))

    def _runs(self, lines: list[str]) -> list[tuple[str | None, list[str], str | None]]:
        """Each run of lines that are not the template's own, with the template lines around it."""
        runs: list[tuple[str | None, list[str], str | None]] = []
        above: str | None = None
        gap: list[str] = []
        for line in lines:
            if line in self._known:
                runs.append((above, gap, line))
                above, gap = line, []
            else:
                gap.append(line)
        return [*runs, (above, gap, None)]


def _values(line: str, pieces: list[str]) -> list[str] | None:
    """What lies between these pieces, if the line is made of them. Unlike a regex, it cannot backtrack."""
    first, *middle, last = pieces
    line += " " if not last else ""  # An empty value at the end took the space before it away.
    if not line.startswith(first):
        return None
    values, position = [], len(first)
    for piece in middle:
        if (found := line.find(piece, position)) < 0:
            return None
        values.append(line[position:found])
        position = found + len(piece)
    return [*values, line[position:].removesuffix(last)] if line[position:].endswith(last) else None


def _may_be_prose(value: str) -> bool:
    """False for one word, such as an id, and for a few with no lower-case one, such as a name or a date."""
    words = value.split()
    if len(words) == 1 and value.isascii():
        return False
    is_long = len(words) > _MOST_WORDS or len(value.strip()) > _MOST_CHARACTERS
    return is_long or (len(words) > 1 and any(word.islower() for word in words))
