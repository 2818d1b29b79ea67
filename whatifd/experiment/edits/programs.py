"""A project's files of source, and the canaries that are put into a copy of them."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping, Set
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
_TIED = ("else", "elif", "elsif", "catch", "except", "rescue")

Site = tuple[Path, int]
"""A file, and the number of a line before which a canary can stand."""

Proof = set[frozenset[Site]]
"""The ways to show something. One is enough, and each of its sites must be reached. There may be none."""

_MOST_WAYS = 64


def is_met(proof: Proof, reached: Set[Site]) -> bool:
    return any(way <= reached for way in proof)


def either(proofs: Iterable[Proof]) -> Proof:
    return {way for proof in proofs for way in proof}


def both(first: Proof, *others: Proof) -> Proof:
    for other in others:
        ways = {one | two for one in first for two in other}
        first = set(sorted(ways, key=lambda way: (len(way), sorted(way)))[:_MOST_WAYS])
    return first


class Programs(dict[Path, "Program"]):
    """The project's files, each read when it is first asked for. `holding` finds those that hold a word."""

    def __init__(
        self,
        read: Callable[[Path], str],
        read_at_base: Callable[[Path], str],
        holding: Callable[[str], Iterable[Path]],
    ) -> None:
        super().__init__()
        self._read, self.read_at_base = read, read_at_base
        self.holding = cache(lambda name: list(holding(name)))

    def __missing__(self, path: Path) -> "Program":
        self[path] = Program(path, self._read(path), self)
        return self[path]


class Program:
    """One file of source."""

    def __init__(self, path: Path, text: str, project: Programs) -> None:
        shebang, file = _SHEBANG.match(text), path.name
        self.language = language_named(shebang[1] if shebang else path.suffix[1:])
        if not self.language.canary and _PYTHON.search(text):
            self.language = language_named("py")
        self.is_code = bool(shebang) or not (kinds.is_data(Path(file)) or file.endswith(kinds.PROSE))
        self.path, self._text, self._project = path, text, project
        self._file = f"{file}.{self.language.suffix}" if self.language.canary else file
        self._lines = lines_of(text)

    @cached_property
    def statements(self) -> list[Statement]:
        return statements_of(self._file, self._text)

    @cached_property
    def at_base(self) -> "Program":
        return Program(self.path, self._project.read_at_base(self.path), self._project)

    def statement_at(self, line: int) -> Statement | None:
        """The last that begins on that line or before it."""
        count = bisect_right(self.statements, line, key=lambda each: each.lines.start)
        return self.statements[count - 1] if count else None

    def naming(self, word: str) -> list[Statement]:
        """The statements that hold the word, in a string or out of one."""
        return self._by_word.get(word, [])

    def naming_between(self, word: str, first: Statement, last: Statement) -> list[Statement]:
        found = self.naming(word)
        start = bisect_right(found, first.lines.start, key=lambda each: each.lines.start)
        return found[start : bisect_left(found, last.lines.start, key=lambda each: each.lines.start)]

    @cached_property
    def _by_word(self) -> dict[str, list[Statement]]:
        found: dict[str, list[Statement]] = {}
        for statement in self.statements:
            for word in set(re.findall(r"\w+", statement.text)):
                found.setdefault(word, []).append(statement)
        return found

    def with_others_holding(self, word: str) -> list["Program"]:
        """This file, and then the others in its language that hold the word."""
        others = (self._project[path] for path in self._project.holding(word) if path != self.path)
        return [self, *(each for each in others if each.language is self.language)]

    def names_only_once(self, word: str) -> bool:
        """Whether one statement here is all in the project that holds the word."""
        others = (self._project[path] for path in self._project.holding(word) if path != self.path)
        return len(self.naming(word)) == 1 and not any(re.search(rf"\b{word}\b", e._text) for e in others)

    def acts_by_assigning(self, statement: Statement) -> bool:
        """Whether what it sets is read by another program, or by the interpreter."""
        return bool(
            re.match(self.language.sets_the_environment, self._lines[statement.lines.start - 1].strip())
        )

    def with_canaries(self, files: Mapping[int, Path]) -> str:
        """The text in which reaching each site makes its file."""
        assert self.language.canary
        lines = list(self._lines)
        for site, file in files.items():
            line = lines[site - 1]
            canary = self.language.canary.replace("FILE", json.dumps(str(file), ensure_ascii=False))
            lines[site - 1] = f"{line[: len(line) - len(line.lstrip())]}{canary}\n{line}"
        return re.sub(*self.language.canary_import, "".join(lines), count=1)

    def reaching(self, statement: Statement) -> Proof:
        """That a replay came to it. There is no proof where a canary would change what the program does."""
        site, parent = statement.lines.start, statement.parent
        earlier = next((line for line in reversed(self._lines[: site - 1]) if line.strip()), "")
        earlier = _REMARK.sub("", earlier)
        is_a_comment = earlier.lstrip().startswith(("#", "//", "*"))
        goes_on = not is_a_comment and _GOES_ON.search(earlier) and not (parent and parent.tokens[-1] == "|")
        is_bare = has_braces(self._file) and parent and parent.tokens[-1] not in ("{", ":", ";", "}", "->")
        is_tied = statement.tokens[0] in _TIED or "$ ?" in statement.text
        return set() if goes_on or is_bare or is_tied else {frozenset([(self.path, site)])}
