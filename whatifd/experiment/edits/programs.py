"""A project's files of source, and the canaries that are put into a copy of them."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path

from whatifd.experiment.edits import kinds
from whatifd.experiment.edits.hunks import lines_of
from whatifd.experiment.edits.languages import language_named
from whatifd.experiment.edits.statements import Statement, statements_of
from whatifd.experiment.edits.tokens import has_braces

_SHEBANG = re.compile(r"#!(?:\S*env +)?\S*?(\w[\w.]*)(?:\s|$)")
_PYTHON = re.compile(r"(?m)^(from [\w.]+ import \w|def \w+\(.*:$)")
_GOES_ON = re.compile(r"(?:[\\|&,(=.]|(?<!\+)\+)\s*$")
_REMARK = re.compile(r"""\s(?://|#) [^"'`]*$""")
HANDLERS = ("catch", "except", "rescue")

Site = tuple[Path, int]
"""A file, and the number of a line before which a canary can stand."""


class Programs(dict[Path, "Program"]):
    """The project's files, each read when it is first asked for."""

    def __init__(self, read: Callable[[Path], str], holding: Callable[[str], Iterable[Path]]) -> None:
        super().__init__()
        self._read, self.holding = read, cache(lambda name: list(holding(name)))

    def __missing__(self, path: Path) -> "Program":
        self[path] = Program(path, self._read(path), self)
        return self[path]


class Program:
    """One file of source."""

    def __init__(self, path: Path, text: str, project: Programs) -> None:
        shebang, file = _SHEBANG.match(text), path.name
        kind = shebang[1] if shebang else path.suffix[1:]
        self.language = language_named(kind)
        if not self.language.canary and _PYTHON.search(text):
            self.language = language_named("py")
        self.is_code = bool(shebang) or not (kinds.is_data(Path(file)) or file.endswith(kinds.PROSE))
        self.file, self.lines = f"{file}.js" if kind == "node" else file, lines_of(text)
        self.path, self._text, self.project = path, text, project

    @cached_property
    def statements(self) -> list[Statement]:
        return statements_of(self.file, self._text)

    def with_canaries(self, files: Mapping[int, Path]) -> str:
        """The text in which reaching each site makes its file."""
        assert self.language.canary
        lines = list(self.lines)
        for site, file in files.items():
            line = lines[site - 1]
            canary = self.language.canary.replace("FILE", json.dumps(str(file), ensure_ascii=False))
            lines[site - 1] = f"{line[: len(line) - len(line.lstrip())]}{canary}\n{line}"
        return re.sub(*self.language.canary_import, "".join(lines), count=1)

    def before(self, statement: Statement) -> set[Site]:
        """No site where a canary would change what the program does."""
        site, parent = statement.lines.start, statement.parent
        earlier = next((line for line in reversed(self.lines[: site - 1]) if line.strip()), "")
        earlier = _REMARK.sub("", earlier)
        is_a_comment = earlier.lstrip().startswith(("#", "//", "*"))
        goes_on = not is_a_comment and _GOES_ON.search(earlier) and not (parent and parent.tokens[-1] == "|")
        is_bare = has_braces(self.file) and parent and parent.tokens[-1] not in ("{", ":", ";", "}", "->")
        is_tied = statement.tokens[0] in ("else", "elif", "elsif", *HANDLERS) or "$ ?" in statement.text
        return set() if goes_on or is_bare or is_tied else {(self.path, site)}
