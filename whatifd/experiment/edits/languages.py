"""What is known of each language that has canaries. Patterns match tokens with a space between them."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath

_NEVER = "(?!)"


@dataclass(frozen=True, kw_only=True)
class Language:
    """
    Attributes:
        names: Its suffixes, and its interpreters as a `#!` line names them.
        canary: A statement that makes the file FILE, and may run any number of times.
        canary_import: A pattern for the place of what the canary needs, and its replacement.
        defers: What begins code that runs later or not at all: a closure, or an arm of a match.
        sets_up: A condition that only checks whether a call failed. Its group is the call, which always runs.
        block_openers: The tokens that open a block at the end of any line.
        continuers: The tokens that carry a heading on to the next line.
        container_openers: The tokens that end the heading of a class or a group of constants.
        string_is_a_value: Whether a string that stands alone does something, as a block's value does.
        name_comes_first: Whether a declaration gives the name before the type, with no colon.
    """

    names: str = _NEVER
    canary: str = ""
    canary_import: tuple[str, str] = (r"\A", "")
    defers: str = _NEVER
    sets_up: str = _NEVER
    block_openers: tuple[str, ...] = ()
    continuers: tuple[str, ...] = ()
    container_openers: tuple[str, ...] = ("{",)
    string_is_a_value: bool = False
    name_comes_first: bool = False


_LANGUAGES = (
    Language(names="sh|bash|zsh|dash", canary=": > FILE", defers=r"\( \) \{|^trap "),
    Language(
        names=r"py|python[\d.]*", canary='__import__("io").open(FILE, "w").close()', defers=r"\blambda\b"
    ),
    Language(
        names="[cm]?[jt]sx?|node",
        canary='process.getBuiltinModule("fs").writeFileSync(FILE, "");',
        defers=r"=>|\bfunction\b",
    ),
    Language(
        names="rb|ruby",
        canary='File.write(FILE, "")',
        defers=r"\{ \||\bdo\b|->|[\w)] \{",
        string_is_a_value=True,
    ),
    Language(names="pl|pm|perl", canary='{ open(my $canary, ">", FILE); }', string_is_a_value=True),
    Language(names="php", canary="touch(FILE);", defers=r"\b(?:fn|function|match) \("),
    Language(
        names="c|cc|cpp|h|hpp",
        canary='fclose(fopen(FILE, "w"));',
        canary_import=(r"(?m)^(?=#include)|\A(?![\s\S]*^#include)", "#include <stdio.h>\n"),
        defers=r"\] (?:\(.*\).* )?\{",
    ),
    Language(
        names="go",
        canary="canaryos.WriteFile(FILE, nil, 0o600)",
        canary_import=(r"(?m)^package \w+", '\\g<0>; import canaryos "os"'),
        defers=r"\bfunc \(",
        sets_up=r"if (.*) ; err != nil \{",
        continuers=("&&", "||"),
        container_openers=("{", "("),
        name_comes_first=True,
    ),
    Language(
        names="rs",
        canary='let _ = std::fs::write(FILE, "");',
        defers=r"=>|[(,=] (?:move )?\|",
        string_is_a_value=True,
    ),
    Language(names="java", canary="new java.io.File(FILE).mkdir();", defers=r"->|\) \{"),
    Language(
        names="kt",
        canary="java.io.File(FILE).mkdir()",
        defers=r"->|\{",
        block_openers=("{", "->"),
        container_openers=("{", "("),
        string_is_a_value=True,
    ),
    Language(names="cs", canary="System.IO.Directory.CreateDirectory(FILE);", defers=r"=>|\bfunction\b"),
)
_UNKNOWN = Language()


def language_named(name: str) -> Language:
    """By a suffix without its dot, or an interpreter. One that is unknown has no canary."""
    return next((each for each in _LANGUAGES if re.fullmatch(each.names, name)), _UNKNOWN)


@cache
def language_of(file: str) -> Language:
    return language_named(PurePath(file).suffix[1:])
