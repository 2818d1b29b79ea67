"""The parts of code that act only when something goes wrong, such as retries, timeouts and fallbacks."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from whatifd.experiment.edits.branches import is_condition
from whatifd.experiment.edits.literals import MOST_TOKENS, Constants, constants_by_file, is_a_key, written_out
from whatifd.experiment.edits.retries import Parameters, is_a_retry_loop, name_of, retry_parameters
from whatifd.experiment.edits.statements import (
    OPENERS,
    Statement,
    Tokens,
    is_setting,
    items_at,
    key_of,
    outermost,
)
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
    LIMIT: r"locks?|mutex|semaphore|throttled?|limiter|rate ?limit(ed)?",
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
_TESTS_A_REPLY = re.compile(r"(?:\bnot|!) \w+ \. (?:ok|is_success)\b")
# What a call such as `completion_with_backoff` passes on.
_OF_A_REQUEST = ("model", "messages", "system", "tools", "temperature", "max_tokens")
_OFF = ("0", "None", "null", "nil", "undefined", "False", "false", "[ ]", "number", "int", "")
_PASSED_OVER = ("import", "from", "use", "using", "catch")

_Part = tuple[str, Tokens, str]
"""A safeguard's kind and tokens, and the call that it is an option of."""


class Safeguard(NamedTuple):
    """One of them.

    Attributes:
        value: Its tokens without wording, with each constant's in place of its name.
        function: The one that holds it, or that it decorates.
        guards: The call that it is an option of, or the function with a retry loop that it calls.
        variable: What its statement assigns to.
    """

    kind: str
    value: tuple[str, ...]
    function: str | None
    guards: str
    variable: str


class Found(NamedTuple):
    """`constants` are the names that its value was taken from."""

    safeguard: Safeguard
    statement: Statement
    constants: set[str]


def safeguards_in(statements: Sequence[Statement]) -> list[Found]:
    """A constant that another is made of is left out, unless its name is set twice."""
    by_file, loops = constants_by_file(statements), dict.fromkeys(filter(_retries, statements))
    retrying = retry_parameters(loops)
    found: list[Found] = []
    holder: Statement | None = None
    for statement in (each for each in reversed(statements) if each.tokens[0] not in _PASSED_OVER):
        constants, is_a_decorator = by_file[statement.file], statement.tokens[0] == "@"
        holder = holder if is_a_decorator else statement
        function = holder if is_a_decorator or statement.is_a_heading else statement.scope
        name = function.function if function else None
        variable = "".join(statement.sides[0][-1:])
        parts = [*_flags(statement), *_named_parts(statement, retrying)]
        if statement in loops:
            parts.append((RETRY, _from_the_bound(statement), ""))
        elif _is_a_test_of_errors(statement, constants):
            parts.append((CHECK, statement.tokens, ""))
        for kind, tokens, guards in parts:
            value = written_out(tokens, statement, constants, names := set[str]())
            if " ".join(value) not in _OFF:
                safeguard = Safeguard(kind, tuple(value), name, guards, variable)
                found.append(Found(safeguard, statement, names))
    times_set = Counter(name for each in statements for name in each.sides[0][-1:])
    used = {name for each in found for name in each.constants if times_set[name] == 1}
    return [each for each in found if used.isdisjoint(each.statement.sides[0][-1:])]


def _flags(statement: Statement) -> Iterator[_Part]:
    if _ANY_FLAG.search(text := statement.text):
        for flag, kind in _FLAGS.items():
            yield from ((kind, ["flag", *value.split()], "") for value in re.findall(flag, text))


def _named_parts(statement: Statement, retrying: Mapping[str, Parameters]) -> Iterator[_Part]:
    for at, token in enumerate(statement.tokens):
        if token in retrying and statement.tokens[at + 1 : at + 2] == ["("]:
            yield from _retry_settings(statement, at, retrying[token])
        elif token == statement.function:
            numbers = filter(str.isdigit, statement.tokens) if token in retrying else ()
            yield from ((RETRY, [number], "") for number in numbers)
        elif kind := _kind_of(token):
            yield from ((kind, tokens, guards) for tokens, guards in _part_at(statement, at, kind))


def _retry_settings(statement: Statement, at: int, parameters: Parameters) -> Iterator[_Part]:
    """Of a function with a retry loop: the defaults in its heading, or a call with what it sets them to."""
    name, items = statement.tokens[at], items_at(statement.tokens, at + 1)[0]
    if name == statement.function:
        yield from ((RETRY, _default(item), "") for item in items if parameters.get(name_of(item)))
        return
    names = [*parameters, *[""] * len(items)]
    settings = (item for n, item in enumerate(items) if parameters.get(key_of(item) or names[n]))
    yield RETRY, _call(name, settings), name


def _call(name: str, settings: Iterator[Tokens]) -> Tokens:
    return [f"{name}()", *(token for item in settings for token in (*item, ","))]


def _default(parameter: Tokens) -> Tokens:
    return parameter[parameter.index("=") + 1 :] if "=" in parameter else ()


def _part_at(statement: Statement, at: int, kind: str) -> Iterator[tuple[Tokens, str]]:
    """The call, decorator, variable or option that the name there stands for, if any."""
    tokens, name = statement.tokens, statement.tokens[at]
    before, sign = tokens[at - 1] if at else "", "".join(tokens[at + 1 : at + 2])
    following = items_at(["(", *tokens[at + 2 : at + MOST_TOKENS]], 0)[0]
    is_an_option = sign in ("=", ":") and before in (*OPENERS, ",")
    is_from_environment = name.isupper() and (name[0] == '"' or before == ".") and sign in (",", "?", "||")
    is_shorthand = is_script(statement.file) and before in ("{", ",") and sign in (",", "}")
    if sign == "(":
        if not _ONLY_WAITS.match(" ".join(tokens[at : at + 4])):
            own = (item for item in following if kind != RETRY or key_of(item) not in _OF_A_REQUEST)
            yield _call(name, filter(_is_a_setting, own)), ""
    elif name == tokens[0] == "assert":
        yield tokens, ""
    elif tokens[0] in ("@", "with", "finally") and (at == 0 or sign in ("", ":", "as")):
        yield [f"{name}()", str(len(list(statement.within())))], ""  # No line may leave its block.
    elif name in statement.sides[0][-1:]:
        if _is_a_set_value(statement):
            yield statement.sides[1][1:], ""
    elif is_an_option and sign == ":" and statement.is_a_heading:  # A parameter with a type.
        yield from ((_default(typed), "") for typed in following[:1])
    elif is_an_option or is_from_environment:
        yield from ((value, _call_around(statement, at)) for value in following[:1])
    elif is_shorthand and "{" in tokens[:at]:
        yield [name], _call_around(statement, at)


def _is_a_set_value(assignment: Statement) -> bool:
    """As opposed to wording, or to what a function works out, such as a list of its attempts."""
    value = assignment.sides[1][1:]
    if not assignment.scope:
        return any(is_setting(token) or token in ("[", "{", ",") or is_a_key(token) for token in value)
    is_a_list = bool(value) and value[0] in OPENERS
    return "for" not in value and (is_a_list or any(token[0].isdigit() or is_a_key(token) for token in value))


def _is_a_test_of_errors(statement: Statement, constants: Constants) -> bool:
    """A condition on the number of the attempt, or on an HTTP status."""
    if not (is_condition(statement) or statement.tokens[0] == "if") or statement.is_a_loop:
        return False
    for clause in re.split(r" (?:and|or|&&|\|\|) ", re.sub(r'"[^"]*"', "", statement.text)):
        values = written_out(clause.split(), statement, constants, set())
        if re.search("(?i)status|code", clause) and any(map(STATUS.fullmatch, values)):
            return True
        if re.search("(?i)retr[yi](?!ev)|attempt", clause) or _TESTS_A_REPLY.search(clause):
            return True
    return False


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


def _call_around(statement: Statement, at: int) -> str:
    """The outermost call that holds the token there."""
    opened = [start for start in _outer_calls(statement) if start < at]
    return statement.tokens[opened[-1] - 1] if opened and not statement.is_a_heading else ""


@lru_cache(maxsize=1)  # A table may have thousands of options.
def _outer_calls(statement: Statement) -> list[int]:
    return [at for at, token in outermost(statement.tokens) if at and token == "("]
