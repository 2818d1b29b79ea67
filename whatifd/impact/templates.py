"""Reading a recorded prompt as a rendering of the manifest's template."""

import re

VARIABLE = re.compile(r"\{\{\s*[\w.]+(?:\s*\|[^{}\n]*)?\s*\}\}|\$?\{[A-Za-z_][\w.]*(?:[:!][^{}\s]*)?\}")


class Template:
    """A prompt with variables, written `{{name}}`, `{name}` or `${name}`.

    A variable alone on its line stands for any lines. Any other stands for part of one line, so
    that it cannot hide the removal of the text that follows.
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

    def unrender(self, recorded: str) -> str:
        """The tidy recorded prompt, with each value that fits a variable turned back into it."""
        if not (self._patterns or self._gaps):
            return recorded
        lines = recorded.split("\n")
        spare = [pattern for pattern in self._patterns if pattern[0] not in lines]
        for index, line in enumerate(lines):
            if spare and line and line not in self._known:
                # Each template line accounts for one recorded line, or "- {item}" would hide any bullet.
                fitting = next((pattern for pattern in spare if _fits(line, pattern[1])), None)
                if fitting:
                    lines[index] = fitting[0]
                    spare.remove(fitting)
        restored: list[str] = []
        for above, gap, below in self._runs(lines):
            restored += [*self._gaps.get((above, below), gap), below or ""]
        return "\n".join(restored).strip()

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


def _fits(line: str, pieces: list[str]) -> bool:
    """Whether the line is these pieces with anything between them. Unlike a regex, it cannot backtrack."""
    first, *middle, last = pieces
    line += " " if not last else ""  # An empty value at the end took the space before it away.
    if not line.startswith(first):
        return False
    position = len(first)
    for piece in middle:
        if (found := line.find(piece, position)) < 0:
            return False
        position = found + len(piece)
    return line[position:].endswith(last)
