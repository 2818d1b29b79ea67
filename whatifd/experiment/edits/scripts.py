"""Edits to code that is not Python, which is read as text: by its indentation, and by what Node ran of it."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import accumulate, takewhile
from operator import eq

from whatifd.experiment.edits.hunks import Hunk, lines_of
from whatifd.experiment.edits.observed import SETTING, WORST_FIRST, Edit, Observed, Standing, names_tool

_NO_CODE = re.compile(r"^\s*(//|/\*|\*[\s/]).*|\s//\s.*|\belse\b|[\s(){};,]", re.MULTILINE)
_CONSTANT = re.compile(r"(?:export )?(?:const|let|var) (\w+)[^=]*= *(?!async\b|function\b|\(.*=>|\w+ =>)\S")
_FUNCTION = re.compile(
    r"(?:export )?(?:(?:async )?function\*? +(\w+)|const (\w+) *= *(?:async\b|function\b|\(.*=>|\w+ =>))"
)
_LAZY_IMPORT = re.compile(r"\bimport\(|^[ \t].*\brequire\(", re.MULTILINE)
_EXITS = ("return", "throw", "continue", "break")
_LOG_LINE = re.compile(r"(?m)^[ \t]*(?:console|logger|log)\.(?:log|debug|info|warn|error)\([^;\n]*\);?\s*$")
_WORD_OR_SIGN = re.compile(r"\b(?!(?:const|let|var)\b)\w+|[!=<>]=|[<>!]|&&|\|\|")
_STRING = re.compile(r"""(["'`])(.*?)\1""")
_IMPORT = re.compile(r"import\b|export \{|module\.exports\b|const \{.*= require\(")
_CONDITION = re.compile(r"\s*(\} *)?(else )?if\b")
_CATCH = re.compile(r"\bcatch\b")
_CAUGHT = re.compile(r"\bcatch *\(([^)]*)\)|\brescue\b(.*)")
_ANY_ERROR = {"Exception", "Throwable", "StandardError"}
_OPENS_CODE = re.compile(r"\b(func?|fn|function|def|sub|case|when|if|public|private|static)\b|\) *\{|=>")


class Script:
    """A file that Node loaded, with the spans of it that one arm ran."""

    def __init__(self, file: str, text: str, marks: Set[str]) -> None:
        # V8 counts in UTF-16 units.
        self.text = re.sub("[\U00010000-\U0010ffff]", "??", text)
        self.lines = lines_of(self.text)
        self._starts = [0, *accumulate(map(len, self.lines))]
        self._ran = bytearray(len(self.text))
        for mark in marks:
            if span := re.fullmatch(rf"{re.escape(file)}::(\d+)-(\d+)", mark):
                start, end = map(int, span.groups())
                self._ran[start:end] = b"\1" * (end - start)

    def span(self, lines: range) -> range:
        return range(self._starts[lines.start - 1], self._starts[lines.stop - 1])

    def standing(self, lines: range, edited: range) -> Standing:
        """Of the characters `edited`, which are in those lines."""
        whole = self.span(lines)
        code = _NO_CODE.sub(lambda match: " " * len(match[0]), self.text[whole.start : whole.stop])
        missed = [at for at in edited if code[at - whole.start] != " " and not self._ran[at]]
        if not missed:
            return "ran"
        numbers = {bisect_right(self._starts, at) for at in missed}
        is_aside = all(any(map(_CATCH.search, enclosing(self.lines, number))) for number in numbers)
        return "untested" if is_aside else "unrun"

    def entered(self, lines: range) -> bool:
        """Whether any function that holds one of those lines was called."""
        functions = {self.function_at(number) for number in lines} - {None}
        inner = (n for n, line in enumerate(self.lines, 1) if line.strip() and indent(line))
        starts = (
            self._starts[n - 1] + indent(self.lines[n - 1]) for n in inner if self.function_at(n) in functions
        )
        return any(self._ran[start] for start in starts)

    def took(self, condition: range) -> Standing:
        """Of the branch whose condition ends in those lines, going by its first statement."""
        if not condition:
            return "unrun"
        last = condition[-1]
        is_whole = not self.lines[last - 1].rstrip().endswith(("{", ")"))
        lines = range(last, min(last + 1 if is_whole else last + 2, len(self.lines) + 1))
        return self.standing(lines, self.span(lines))

    def constant_at(self, number: int) -> str | None:
        """The top-level constant whose definition holds that line."""
        match = _CONSTANT.match(enclosing(self.lines, number)[-1])
        return match[1] if match else None

    def function_at(self, number: int) -> str | None:
        """The top-level function that holds that line."""
        is_end = self.lines[number - 1].startswith(("}", ")"))
        above = (line for line in reversed(self.lines[: number - is_end]) if line[:1].strip())
        match = _FUNCTION.match(next(above, ""))
        return match and (match[1] or match[2])

    def lines_using(self, name: str) -> Iterator[tuple[int, bool]]:
        """Each line's number, and whether the use ran. Imports and exports are no uses."""
        for number, line in enumerate(self.lines, 1):
            use = re.search(rf"\b{name}\b", line)
            if use and not _IMPORT.match(enclosing(self.lines, number)[-1]):
                yield number, bool(self._ran[self._starts[number - 1] + use.start()])


def enclosing(lines: Sequence[str], number: int) -> list[str]:
    """A line, and then each line before it that is indented less than the last."""
    found: list[str] = []
    for line in reversed(lines[:number]):
        if line.strip() and (not found or indent(line) < indent(found[-1])):
            found.append(line)
    return found or [""]


def indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def script_standings(
    hunks: Sequence[Hunk], old: Script | None, new: Script, loaded: Mapping[str, Script], seen: Observed
) -> Iterator[Edit]:
    """`old` is the script as the control ran it, if it did."""
    for hunk in hunks:
        before, after = old.span(hunk.old_lines) if old else range(0), new.span(hunk.lines)
        if old:
            texts = old.text[before.start : before.stop], new.text[after.start : after.stop]
            same_start = shared_start(*texts)
            same_end = shared_start(*(text[same_start:][::-1] for text in texts))
            before, after = (span[same_start : len(span) - same_end] for span in (before, after))
        standings = {new.standing(hunk.lines, after)}
        if old:
            standings.add(old.standing(hunk.old_lines, before))
        if hunk.lines and _CONDITION.match(new.lines[hunk.lines[-1] - 1]):
            standings.add("ran" if old and old.took(hunk.old_lines) == "ran" else new.took(hunk.lines))
        constants = filter(None, map(new.constant_at, hunk.lines))
        for constant in constants if standings == {"ran"} else ():
            uses = set(_final_uses(constant, loaded, set()))
            standings.add("unrun" if uses == {False} else "assumed" if False in uses else "ran")
        standing = min(standings, key=WORST_FIRST.index)
        if standing == "untested" and _alters_recovery(hunk):
            standing = "unrun"
        elif standing == "unrun" and _is_out_of_reach(hunk, new, loaded, seen):
            standing = "untested" if hunk.old else "inert"
        yield hunk_edit(hunk, standing)


def _alters_recovery(hunk: Hunk) -> bool:
    """Whether a `catch` handler lost a step or a value, or gained a way out or a part of a condition.

    New wording and other log lines do none of that.
    """
    codes = (_LOG_LINE.sub("", text) for text in (hunk.old, hunk.new))
    texts = (_STRING.sub(lambda m: m[2] if re.fullmatch(SETTING, m[2]) else "", code) for code in codes)
    was, now = (set(_WORD_OR_SIGN.findall(_NO_CODE.sub(" ", text))) for text in texts)
    turns = (*_EXITS, "!", "&&", "||") if "if" in was else _EXITS
    has_new_turn = not (now - was).isdisjoint(turns)
    return bool(was - now) or (has_new_turn and not _CATCH.search(hunk.new))


def _is_out_of_reach(hunk: Hunk, script: Script, loaded: Mapping[str, Script], seen: Observed) -> bool:
    """Whether it is in functions that are no tools, and that only other such functions name."""
    edited = [number for number in hunk.lines if _NO_CODE.sub("", script.lines[number - 1])]
    pending = list({script.function_at(number) for number in edited})
    if not pending or any(_LAZY_IMPORT.search(each.text) for each in loaded.values()):
        return False
    for name in pending:
        if not name or names_tool(name, seen.tools):
            return False
        for each in loaded.values():
            for number, ran in each.lines_using(name):
                user = each.function_at(number)
                if ran and not (user == name and _FUNCTION.match(each.lines[number - 1])):
                    return False
                pending += {user} - set(pending)
    return not script.entered(hunk.lines)


def shared_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def _final_uses(name: str, loaded: Mapping[str, Script], visited: set[str]) -> Iterator[bool]:
    visited.add(name)
    for script in loaded.values():
        for number, ran in script.lines_using(name):
            constant = script.constant_at(number)
            if not (ran and constant):
                yield ran
            elif constant not in visited:
                yield from _final_uses(constant, loaded, visited)


def tool_edits(hunks: Sequence[Hunk], text: str, seen: Observed) -> Iterator[Edit]:
    """In code that could not be watched, the edits inside a function or a branch that is named for a tool."""
    lines = lines_of(text)
    for hunk in hunks:
        edited = hunk.lines or [max(1, hunk.lines.start - 1)]
        headings = (without_sentences(line) for number in edited for line in enclosing(lines, number))
        if any(_OPENS_CODE.search(line) and names_tool(line, seen.tools) for line in headings):
            yield hunk_edit(hunk, "unrun")


def catches_less(hunk: Hunk) -> bool:
    """Whether a handler no longer takes a kind of error that it named. No ordinary turn would show that."""
    was, now = (
        {
            name
            for heading in _CAUGHT.findall(text)
            for name in re.findall(r"\b[A-Z]\w*", "".join(heading)) or _ANY_ERROR
        }
        for text in (hunk.old, hunk.new)
    )
    return bool(was - now) and now.isdisjoint(_ANY_ERROR)


def without_sentences(line: str) -> str:
    """The line without its strings of several words, in which a prompt may name a tool."""
    return _STRING.sub(lambda match: "" if " " in match[2] else match[0], line)


def hunk_edit(hunk: Hunk, standing: Standing) -> Edit:
    return Edit(f"line {hunk.lines.start} of {hunk.path}", standing, hunk.old, hunk.new)


def line_edit(line: Hunk, standing: Standing = "assumed") -> Edit:
    """For a part of a hunk, where a deleted line may have the number of a new one."""
    edit = hunk_edit(line, standing)
    return (
        edit if line.lines else edit._replace(name=f"the deleted line {line.old_lines.start} of {line.path}")
    )
