"""What is known of each language that has canaries. Patterns match tokens with a space between them."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath

_NEVER = "(?!)"


@dataclass(frozen=True, kw_only=True)
class Language:
    """One language. The defaults are what most have in common.

    Attributes:
        names: Its suffixes, the usual one first, and its interpreters as a `#!` line names them.
        canary: A statement that makes the file FILE, and may run any number of times.
        canary_import: A pattern for the place of what the canary needs, and its replacement.
        defers: What begins code that runs later or not at all: a closure, or an arm of a match.
        skips: What may skip the code after it, as `?.` does. It is also looked for in a string's holes.
        sets_up: A condition that only checks whether a call failed. Its group is the call, which always runs.
        label: The heading of one arm of a `switch` or the like.
        compares: The signs of a comparison.
        block_openers: The tokens that open a block at the end of any line.
        continuers: The tokens that carry a heading on to the next line.
        container_openers: The tokens that end the heading of a class or a group of constants.
        member: What stands between an object and its member.
        own_field: What stands before a field of the running object, where that is not a word.
        before_a_variable: What a statement must hold before a word for that to be a variable.
        word_list: What opens a list that has no commas.
        assignable: What may stand before the sign of an assignment.
        sets_the_environment: A line, as written, that sets what another program or the interpreter reads.
        default_signs: What stands between a parameter and its default value.
        assigning_declares: Whether assigning to a name in a function makes it local to that function.
        calls_without_brackets: Whether a function's name alone calls it.
        last_value_is_returned: Whether a block's last statement is its value, so that a lone string matters.
        falls_through: Whether one `case` runs on into the next.
        name_comes_first: Whether a declaration gives the name before the type, with no colon.
        has_symbols: Whether `:name` is a word, and not a variable.
    """

    names: str = _NEVER
    canary: str = ""
    canary_import: tuple[str, str] = (r"\A", "")
    defers: str = _NEVER
    skips: str = _NEVER
    sets_up: str = _NEVER
    label: str = r"(?:case|when) .*"
    compares: str = r" (?:[=!]==?|[<>]=?|= ~) "
    block_openers: tuple[str, ...] = ()
    continuers: tuple[str, ...] = ()
    container_openers: tuple[str, ...] = ("{",)
    member: str = r"\.|: :"
    own_field: str = _NEVER
    before_a_variable: str = ""
    word_list: str = _NEVER
    assignable: str = ".*"
    sets_the_environment: str = _NEVER
    default_signs: tuple[str, ...] = ("=",)
    assigning_declares: bool = False
    calls_without_brackets: bool = False
    last_value_is_returned: bool = False
    falls_through: bool = False
    name_comes_first: bool = False
    has_symbols: bool = False

    @property
    def suffix(self) -> str:
        return self.names.partition("|")[0]


_LANGUAGES = (
    Language(
        names="sh|bash|zsh|dash",
        canary=": > FILE",
        defers=r"\( \) \{|^trap ",
        skips=r"\$ ?\{ ?\d+ ?:? ?[-=]",
        sets_up=r"if (?:! (?!\[|\(|test )|(?=\w+ = ))((?:(?!\bgrep\b).)*) ; then",
        label=r"[^(]* \)",
        compares=r"^\[ |^test |\bgrep\b",
        member=_NEVER,
        before_a_variable=r"\$ (?:\{ .*)?$|\( \(|^(?:export|let) ",
        word_list=r"= \($",
        assignable=r"(?:(?:local|readonly|typeset|declare|export)(?: - \w+)* )?\w+(?: \[ .* \])?",
        sets_the_environment=(
            r"export |declare -\w*x|(?:PATH|IFS|LANG|LC_\w+|TZ)="
            r"""|\w+=(?:"[^"(]*"|'[^']*'|[^\s"'(`]*) +[^\s#;&|]"""
        ),
        calls_without_brackets=True,
    ),
    Language(
        names=r"py|python[\d.]*",
        canary='__import__("io").open(FILE, "w").close()',
        defers=r"\blambda\b",
        sets_the_environment=r"os\.environ\[",
        assigning_declares=True,
    ),
    Language(
        names="js|[cm]?[jt]sx?|node",
        canary='process.getBuiltinModule("fs").writeFileSync(FILE, "");',
        defers=r"=>|\bfunction\b",
        skips=r"\? ?\.",
        sets_the_environment=r"process\.env\b",
        falls_through=True,
    ),
    Language(
        names="rb|ruby",
        canary='File.write(FILE, "")',
        defers=r"\{ \||\bdo\b|->|[\w)] \{",
        skips=r"& ?\.",
        own_field="@ $",
        word_list=r"% [wi] [\[(]$",
        sets_the_environment=r"ENV\[",
        default_signs=("=", ":"),
        assigning_declares=True,
        calls_without_brackets=True,
        last_value_is_returned=True,
        has_symbols=True,
    ),
    Language(
        names="pl|pm|perl",
        canary='{ open(my $canary, ">", FILE); }',
        skips=r"(?<!: )/ /",
        member="->|: :",
        word_list=r"\bqw \($",
        sets_the_environment=r"(?:local )?\$(?:ENV\{|\W)",
        last_value_is_returned=True,
    ),
    Language(
        names="php",
        canary="touch(FILE);",
        defers=r"\b(?:fn|function|match) \(",
        skips=r"\? ->",
        member=r"->|: :(?: \$)?",
        falls_through=True,
        assigning_declares=True,
    ),
    Language(
        names="c|cc|cpp|h|hpp",
        canary='fclose(fopen(FILE, "w"));',
        canary_import=(r"(?m)^(?=#include)|\A(?![\s\S]*^#include)", "#include <stdio.h>\n"),
        defers=r"\] (?:\(.*\).* )?\{",
        member=r"\.|->|: :",
        falls_through=True,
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
        sets_up=r"if let Err \( \w+ \) = (.*) \{",
        label=r".* => \{",
        last_value_is_returned=True,
    ),
    Language(names="java", canary="new java.io.File(FILE).mkdir();", defers=r"->|\) \{", falls_through=True),
    Language(
        names="kt",
        canary="java.io.File(FILE).mkdir()",
        defers=r"->|\{",
        skips=r"\? ?\.",
        label=r".* -> \{",
        block_openers=("{", "->"),
        container_openers=("{", "("),
        last_value_is_returned=True,
    ),
    Language(
        names="cs",
        canary="System.IO.Directory.CreateDirectory(FILE);",
        defers="=>",
        skips=r"\? [.\[]",
    ),
)
_UNKNOWN = Language()


def language_named(name: str) -> Language:
    """By a suffix without its dot, or an interpreter. One that is unknown has no canary."""
    return next((each for each in _LANGUAGES if re.fullmatch(each.names, name)), _UNKNOWN)


@cache
def language_of(file: str) -> Language:
    return language_named(PurePath(file).suffix[1:])
