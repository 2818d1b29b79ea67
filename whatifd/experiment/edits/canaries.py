"""Statements that make a file, put into a copy of a program to see whether its edited lines run."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from whatifd.experiment.edits import kinds
from whatifd.experiment.edits.constants import constant_set_by, one_line_function, picks_another, reads, sets
from whatifd.experiment.edits.handed import is_log_line
from whatifd.experiment.edits.hunks import Hunk, lines_of
from whatifd.experiment.edits.scripts import shared_start
from whatifd.experiment.edits.statements import Statement, statements_of
from whatifd.experiment.edits.tokens import has_braces

# Each makes the file FILE, and may run any number of times.
_CANARIES = {
    "sh|bash|zsh|dash": ": > FILE",
    "py|python[\\d.]*": '__import__("io").open(FILE, "w").close()',
    "[cm]?[jt]sx?|node": 'process.getBuiltinModule("fs").writeFileSync(FILE, "");',
    "rb|ruby": 'File.write(FILE, "")',
    "pl|pm|perl": '{ open(my $canary, ">", FILE); }',
    "php": "touch(FILE);",
    "c|cc|cpp|h|hpp": 'fclose(fopen(FILE, "w"));',
    "go": "canaryos.WriteFile(FILE, nil, 0o600)",
    "rs": 'let _ = std::fs::write(FILE, "");',
    "java": "new java.io.File(FILE).mkdir();",
    "kt": "java.io.File(FILE).mkdir()",
    "cs": "System.IO.Directory.CreateDirectory(FILE);",
}
# What a canary needs, and where that goes.
_IMPORTS = {
    "fclose": (r"(?m)^(?=#include)|\A(?![\s\S]*^#include)", "#include <stdio.h>\n"),
    "canaryos": (r"(?m)^package \w+", '\\g<0>; import canaryos "os"'),
}
_SHEBANG = re.compile(r"#!(?:\S*env +)?\S*?(\w[\w.]*)(?:\s|$)")
_PYTHON = re.compile(r"(?m)^(from [\w.]+ import \w|def \w+\(.*:$)")
_BRANCH = re.compile(
    r"(?:^| )(?:if|ifn?def|unless|else|case|when|^default|for|foreach|while|until|(?<= )rescue"
    r"|&&|\|\||and|or|; ;|\? \?|\? (?![.;,)=>])(?:.* )?:)(?: |$)"
)
# What begins code that runs later or not at all: a closure, or an arm of a match.
_DEFERS = {
    "php": r"\b(?:fn|function|match) \(",
    "rb": r"\{ \||\bdo\b|->|[\w)] \{",
    "c|cc|cpp|h|hpp": r"\] (?:\(.*\).* )?\{",
    "go": r"\bfunc \(",
    "rs": r"=>|[(,=] (?:move )?\|",
    "kt": r"->|\{",
    "java": r"->|\) \{",
    "cs|[cm]?[jt]sx?": r"=>|\bfunction\b",
    "sh|bash": r"\( \) \{|^trap ",
    "py": r"\blambda\b",
}
_OR_FAILS = re.compile(r" (?:\|\||or) (?:exit|die|true|\"\")(?: .*)?$")
_ONLY_WORDS = re.compile(
    r"(?:import|from|use|package|# include|require) (?![-+:]?=).*|using (?!\(|\w+ \w+ =).*"
    r"|fi|done|esac|end|; ;"
    r'|(?:echo|printf) "[^"`(]*" > & 2|(?:fprintf \( stderr ,|print STDERR|warn) "[^"%]*"[ );]*'
)
_GOES_ON = re.compile(r"(?:[\\|&,(=.]|(?<!\+)\+)\s*$")
_REMARK = re.compile(r"""\s(?://|#) [^"'`]*$""")
_TESTS = ("if", "unless", "for", "foreach", "while", "until", "switch", "match")
_HANDLERS = ("catch", "except", "rescue")

Site = tuple[Path, int]
"""A file, and the number of a line before which a canary can stand."""


class Programs(dict[Path, "Program"]):
    """The project's files, each read when it is first asked for."""

    def __init__(self, read: Callable[[Path], str], holding: Callable[[str], Iterable[Path]]) -> None:
        super().__init__()
        self._read, self.holding = read, holding

    def __missing__(self, path: Path) -> "Program":
        self[path] = Program(path, self._read(path), self)
        return self[path]


class Program:
    """One file of source."""

    def __init__(self, path: Path, text: str, project: Programs) -> None:
        shebang, file = _SHEBANG.match(text), path.name
        kind = shebang[1] if shebang else path.suffix[1:]
        self._canary = _canary_for(kind) or (_canary_for("py") if _PYTHON.search(text) else None)
        self.is_code = bool(shebang) or not (kinds.is_data(Path(file)) or file.endswith(kinds.PROSE))
        self._file, self._lines = f"{file}.js" if kind == "node" else file, lines_of(text)
        self._path, self._text, self._project = path, text, project

    @cached_property
    def _statements(self) -> list[Statement]:
        return statements_of(self._file, self._text)

    def sites(self, hunk: Hunk) -> Iterator[set[Site]]:
        """For each statement that the hunk edits, the sites, if any, of which one must be reached."""
        old = [each for each in statements_of(self._file, hunk.old) if not _is_idle(each)]
        new = [each for each in self._statements if set(each.lines) & set(hunk.lines) and not _is_idle(each)]
        if not old and all(_is_in_a_handler(each) for each in new):
            return
        loses_a_branch = any(map(_branch_in, old)) and not any(each.children for each in new)
        if not self._canary or loses_a_branch:
            yield set()
        elif len(old) == len(new) == 1 and _sets_up(old[0], new[0]):
            yield self._before(new[0])
        elif new:
            yield from (self._sites_of(each, self._up_to_the_edit(each, hunk)) for each in new)
        else:
            before = [each for each in self._statements if each.lines.start < hunk.lines.start]
            beside = (*self._statements[len(before) :][:1], *(e for e in before[-1:] if not _branch_in(e)))
            yield set().union(*(self._before(each) for each in beside if each.indent == old[0].indent))

    def with_canaries(self, files: Mapping[int, Path]) -> str:
        """The text in which reaching each site makes its file."""
        assert self._canary
        lines = list(self._lines)
        for site, file in files.items():
            line = lines[site - 1]
            canary = self._canary.replace("FILE", json.dumps(str(file), ensure_ascii=False))
            lines[site - 1] = f"{line[: len(line) - len(line.lstrip())]}{canary}\n{line}"
        where, needed = next((v for k, v in _IMPORTS.items() if self._canary.startswith(k)), (r"\A", ""))
        return re.sub(where, needed, "".join(lines), count=1)

    def _up_to_the_edit(self, statement: Statement, hunk: Hunk) -> str:
        """Its tokens, as far as the last character that changed."""
        same = shared_start(hunk.old[::-1], hunk.new[::-1])
        text = "".join(self._lines[statement.lines.start - 1 : hunk.lines.stop - 1])
        return " ".join(each.text for each in statements_of(self._file, text[: len(text) - same]))

    def _defers(self, code: str) -> bool:
        kind = Path(self._file).suffix[1:]
        return any(re.fullmatch(names, kind) and re.search(start, code) for names, start in _DEFERS.items())

    def _sites_of(self, statement: Statement, lead: str) -> set[Site]:
        if statement.children:
            return self._before(_entry_of(statement))
        if _branch_in(statement):
            return set()  # Reaching the line does not show which way it went.
        if not (uses := list(self._uses(statement, lead))):
            return set() if self._defers(lead) or one_line_function(statement) else self._before(statement)
        return {
            site
            for program, use, name in uses
            if use.children or not (_may_skip(use, name) or program._defers(_lead_of(use, name)))
            if not picks_another(use, name, statement, lead)
            for site in program._before(_entry_of(use) if use.children and not _tests(use, name) else use)
        }

    def _uses(self, statement: Statement, lead: str) -> Iterator[tuple["Program", Statement, str]]:
        """Of a constant, directly or through other constants, each with the name that it reads."""
        pending, seen = [(self, statement)], {statement}
        for home, definition in pending:
            name = constant_set_by(definition)
            for program, reader in home._readers(name, definition) if name else ():
                if reader not in seen:
                    seen.add(reader)
                    may_miss = _may_skip(reader, name) or picks_another(reader, name, statement, lead)
                    if constant_set_by(reader) and not may_miss:
                        pending.append((program, reader))
                    else:
                        yield program, reader, name

    def _readers(self, name: str, definition: Statement) -> list[tuple["Program", Statement]]:
        """In this file, or else in those of its language that have no such name of their own."""

        def within(program: Program) -> list[tuple[Program, Statement]]:
            others = (each for each in program._statements if each is not definition and not _is_idle(each))
            return [(program, each) for each in others if reads(each, name)]

        if (own := within(self)) or "." in definition.sides[0]:
            return own
        holders = (self._project[path] for path in self._project.holding(name) if path != self._path)
        return [
            reader
            for program in holders
            if program._canary == self._canary and not any(sets(each, name) for each in program._statements)
            for reader in within(program)
        ]

    def _before(self, statement: Statement) -> set[Site]:
        """No site where a canary would change what the program does."""
        site, parent = statement.lines.start, statement.parent
        earlier = next((line for line in reversed(self._lines[: site - 1]) if line.strip()), "")
        earlier = _REMARK.sub("", earlier)
        is_a_comment = earlier.lstrip().startswith(("#", "//", "*"))
        goes_on = not is_a_comment and _GOES_ON.search(earlier) and not (parent and parent.tokens[-1] == "|")
        is_bare = has_braces(self._file) and parent and parent.tokens[-1] not in ("{", ":", ";", "}", "->")
        is_tied = statement.tokens[0] in ("else", "elif", "elsif", *_HANDLERS) or "$ ?" in statement.text
        return set() if goes_on or is_bare or is_tied else {(self._path, site)}


def _canary_for(kind: str) -> str | None:
    return next((code for names, code in _CANARIES.items() if re.fullmatch(names, kind)), None)


def _branch_in(statement: Statement) -> bool:
    return bool(_BRANCH.search(_OR_FAILS.sub("", statement.text)))


def _entry_of(heading: Statement) -> Statement:
    """What shows that it took effect: its block, or itself where the block holds only arms."""
    subject = re.fullmatch(
        r"(?:(?:let|val|var) [\w :<>]* = |return )?(?:match|switch|when) (.*)\{", heading.text
    )
    return heading if subject and not _BRANCH.search(subject[1]) else heading.children[0]


def _sets_up(old: Statement, new: Statement) -> bool:
    """Whether only the call in Go's `if err := call(); err != nil {` changed, which always runs."""
    was, now = (re.fullmatch(r"if (.*) ; err != nil \{", each.text) for each in (old, new))
    return bool(was and now and not re.search(r"&&|\|\||\bfunc\b", now[1]))


def _lead_of(statement: Statement, name: str) -> str:
    return re.split(rf"\b{name}\b", statement.text)[0]


def _tests(heading: Statement, name: str) -> bool:
    """Whether it is a condition or a loop that reads the name each time that it is reached."""
    first, _, rest = _lead_of(heading, name).partition(" ")
    return first in _TESTS and not _BRANCH.search(rest)


def _may_skip(statement: Statement, name: str) -> bool:
    """Whether it can run and not read the name. A branch in brackets without the name does not count."""
    groups: list[list[str]] = [[]]
    for token in statement.tokens:
        if token in ("(", "["):
            groups.append([])
        elif token in (")", "]") and len(groups) > 1:
            inner = groups.pop()
            groups[-1] += inner if re.search(rf"\b{name}\b", " ".join(inner)) else ["()"]
        else:
            groups[-1].append(token)
    return bool(_BRANCH.search(_OR_FAILS.sub("", " ".join(token for group in groups for token in group))))


def _is_idle(statement: Statement) -> bool:
    if len(statement.tokens) == 1 and statement.text.startswith('"'):
        return not statement.file.endswith((".rb", ".rs", ".kt", ".pl"))  # There it is a block's value.
    return bool(_ONLY_WORDS.fullmatch(statement.text)) or is_log_line(statement.tokens)


def _is_in_a_handler(statement: Statement) -> bool:
    return any(each.tokens[0] in _HANDLERS for each in (statement, *statement.above()))
