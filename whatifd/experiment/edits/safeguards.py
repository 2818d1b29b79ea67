"""The parts of code that act only when something goes wrong, such as retries, timeouts and fallbacks."""

import re
from collections.abc import Iterator, Sequence, Set
from functools import lru_cache
from typing import NamedTuple

from whatifd.experiment.edits.branches import is_condition
from whatifd.experiment.edits.literals import MOST_TOKENS, Constants, constants_of, is_a_key, written_out
from whatifd.experiment.edits.retries import is_a_retry_loop
from whatifd.experiment.edits.statements import OPENERS, Statement, Tokens, items_at, key_of, outermost
from whatifd.experiment.edits.tokens import is_script

RETRY, CHECK, LIMIT = "retry", "check for errors", "lock or rate limit"
STATUS = re.compile(r"4\d\d|5[0-2]\d")

# By the words in the name of a call, a decorator, an option or a variable.
_NAMED = {
    RETRY: r"retry(ing|able)?|retries|retriable|attempts|tries|on exception|back ?off|delays|transient",
    "fallback": r"fall ?backs?|failover",
    "timeout": r"(?<!clear )time ?out|with deadline|wait for$|^signal$",
    CHECK: r"(raise|error) for status|ensure success|^check (call|output)$"
    r"|^(catch|suppress|assert|finally)$|on error|error handler|handle( \w+)* errors?|return exceptions",
    LIMIT: r"lock|mutex|semaphore|throttled?|limiter|rate ?limit(ed)?",
}
_PATTERNS = {kind: re.compile(rf"\b(?:{words})\b") for kind, words in _NAMED.items()}
# As a statement's tokens are spaced. Each has its kind, and a group for its value.
_FLAGS = {
    r"^set\b.*(?: - [a-z]*e[a-z]*\b|errexit)()": "set -e",
    r"^set\b.*(?: - [a-z]*u[a-z]*\b|nounset)()": "set -u",
    r"^set - .*pipefail()": "pipefail",
    r' - - (?:retry|tries) (- all - errors|(?:\$ )?\S+)| mount \( "http': RETRY,
    r"(?: - - (?:max - time|(?:connect - )?timeout)|(?:^|[(|] )timeout|\bcurl\b[^|;]* - m)"
    r' ([\d"]\S*|\$ \w+)': "timeout",
    r"(?:\bcurl\b[^|;]* - (?:- fail|[A-Za-z]*f[A-Za-z]*)\b|\|\| (?:exit|die)\b|^trap )()": CHECK,
    r"[(,] check = True\b()": CHECK,
}
_ANY_FLAG = re.compile("|".join(_FLAGS))
_ONLY_WAITS = re.compile(r"setTimeout \( (?:r|res|resolve) ,")
_OFF = ("0", "None", "null", "nil", "undefined", "False", "false", "[ ]", "number", "int", "")
_PASSED_OVER = ("import", "from", "use", "using", "catch")

_Part = tuple[str, Tokens, str]
"""A safeguard's kind and tokens, and the call that it is an option of."""


class Safeguard(NamedTuple):
    """One of them.

    Attributes:
        value: Its tokens without wording, with each constant's in place of its name.
        function: The one that holds it, or that it decorates.
        guards: For an option, the main call of its statement.
    """

    kind: str
    value: tuple[str, ...]
    function: str | None
    guards: str


class Found(NamedTuple):
    """`constants` are the names that its value was taken from."""

    safeguard: Safeguard
    statement: Statement
    constants: set[str]


def safeguards_in(statements: Sequence[Statement]) -> list[Found]:
    """A constant that another is made of is none by itself."""
    constants, loops = constants_of(statements), set(filter(_retries, statements))
    retrying = {loop.scope.function for loop in loops if loop.scope}
    found: list[Found] = []
    holder: Statement | None = None
    for statement in (each for each in reversed(statements) if each.tokens[0] not in _PASSED_OVER):
        is_a_decorator = statement.tokens[0] == "@"
        holder = holder if is_a_decorator else statement
        function = holder if is_a_decorator or statement.is_a_heading else statement.scope
        parts = [*_flags(statement), *_named_parts(statement, retrying)]
        if statement in loops:
            parts.append((RETRY, _from_the_bound(statement), ""))
        elif _is_a_test_of_errors(statement, constants):
            parts.append((CHECK, statement.tokens, ""))
        for kind, tokens, guards in parts:
            value = written_out(tokens, statement, constants, names := set[str]())
            if " ".join(value) not in _OFF:
                safeguard = Safeguard(kind, tuple(value), function.function if function else None, guards)
                found.append(Found(safeguard, statement, names))
    used = {name for each in found for name in each.constants}
    return [each for each in found if used.isdisjoint(each.statement.sides[0][-1:])]


def _flags(statement: Statement) -> Iterator[_Part]:
    if _ANY_FLAG.search(text := statement.text):
        for flag, kind in _FLAGS.items():
            yield from ((kind, ["-", *value.split()], "") for value in re.findall(flag, text))


def _named_parts(statement: Statement, retrying: Set[str | None]) -> Iterator[_Part]:
    """`retrying` are the functions that hold a retry loop. Their calls and their defaults set its bound."""
    for at, token in enumerate(statement.tokens):
        if token == statement.function:
            numbers = filter(str.isdigit, statement.tokens) if token in retrying else ()
            yield from ((RETRY, [number], "") for number in numbers)
        elif kind := RETRY if token in retrying else _kind_of(token):
            yield from ((kind, tokens, guards) for tokens, guards in _part_at(statement, at))


def _part_at(statement: Statement, at: int) -> Iterator[tuple[Tokens, str]]:
    """The call, decorator, variable or option that the name there stands for, if any."""
    tokens, name = statement.tokens, statement.tokens[at]
    before, sign = tokens[at - 1] if at else "", "".join(tokens[at + 1 : at + 2])
    following = items_at(["(", *tokens[at + 2 : at + MOST_TOKENS]], 0)[0]
    is_an_option = sign in ("=", ":") and before in (*OPENERS, ",")
    is_from_environment = name.isupper() and (name[0] == '"' or before == ".") and sign in (",", "?", "||")
    is_shorthand = is_script(statement.file) and before in ("{", ",") and sign in (",", "}")
    if sign == "(":
        if not _ONLY_WAITS.match(" ".join(tokens[at : at + 4])):
            settings = filter(_is_a_setting, following)
            yield [f"{name}()", *(token for item in settings for token in (*item, ","))], ""
    elif tokens[0] in ("@", "with", "assert", "finally") and (at == 0 or sign in ("", ":", "as")):
        yield [f"{name}()"], ""
    elif name in statement.sides[0][-1:]:
        value = statement.sides[1][1:]
        if any(token[0].isdigit() or token in ("[", "{", ",") or is_a_key(token) for token in value):
            yield value, ""
    elif is_an_option or is_from_environment:
        yield from ((value, _main_call(statement)) for value in following[:1])
    elif is_shorthand and "{" in tokens[:at]:
        yield [name], _main_call(statement)


def _is_a_test_of_errors(statement: Statement, constants: Constants) -> bool:
    """A condition on the number of the attempt, or on an HTTP status."""
    if not is_condition(statement) or statement.is_a_loop:
        return False
    code = re.sub(r'"[^"]*"', "", statement.text).lower()
    if "status" in code or "code" in code:
        return any(map(STATUS.fullmatch, written_out(statement.tokens, statement, constants, set())))
    return bool(re.search("retr[yi](?!ev)|attempt", code))


@lru_cache(maxsize=2**16)
def _kind_of(name: str) -> str | None:
    if " " in name:
        return None
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.search(words)), None)


def _retries(loop: Statement) -> bool:
    """A loop over items may sleep or catch errors too. It retries only if it stops at one that works."""
    if not is_a_retry_loop(loop):
        return False
    if not {"range", "seq", "while", "until", ";"}.isdisjoint(loop.tokens):
        return True
    stops = any(not {"return", "break", "exit"}.isdisjoint(each.tokens) for each in loop.within())
    return stops and not loop.calls


def _from_the_bound(loop: Statement) -> Tokens:
    tokens = loop.tokens
    return ["loop", *next((tokens[at + 1 :] for at, t in enumerate(tokens) if t in ("in", "of")), tokens)]


def _is_a_setting(argument: Tokens) -> bool:
    """As opposed to the work that a call such as `retry(ask, 3)` is to guard."""
    if key_of(argument) not in ("", "lambda") or argument[0] in ("[", "{"):
        return True
    if not {"lambda", "=>", "function", "func"}.isdisjoint(argument):
        return False
    return argument[0] == "(" or not (argument[-1] == ")" or argument[-1].islower())


def _main_call(statement: Statement) -> str:
    """The last that is in no brackets."""
    opened = [at for at, token in outermost(statement.tokens) if at and token == "("]
    return statement.tokens[opened[-1] - 1] if opened and not statement.is_a_heading else ""
