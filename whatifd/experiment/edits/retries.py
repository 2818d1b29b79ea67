"""How often code tries again, on which errors, and with what in reserve."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from whatifd.experiment.edits.literals import Constants, constants_of, literal, value_of
from whatifd.experiment.edits.observed import SETTING
from whatifd.experiment.edits.statements import (
    OPENERS,
    Statement,
    Tokens,
    is_name,
    is_sentence,
    items_at,
    key_of,
)

_RETRIES = re.compile(r"retry|retries|attempts?\b|(?:\b|_|max)tries\b", re.I)
_PAUSE = re.compile(r"delay|wait|sleep|back_?off|interval|seconds|_ms\b|timeout|jitter|after\b", re.I)
_IN_RESERVE = re.compile(r"retry|retriable|forcelist|transient|fall_?back|failover", re.I)
_TAKES_ERRORS = re.compile(r"(?i)\b(retry\w*|on_exception|suppress) \(")
_ERROR = re.compile(r"(?:[A-Z]\w*)?(?:Error|Exception)|[A-Z]\w*Timeout")
# As in `max_retries: int = 3`, `stop_after_attempt(3)` and `attempt >= 3`.
_COUNT = re.compile(
    r"(?i)\b(\w*(?:retries|attempts|attempt(?= [(<>])|retry(?:_?(?:count|limit|max))?)|(?:\w*_|max)?tries"
    r"|stop_after_delay|max_time)"
    r'(?:" [:,]| : [\w \[\]|]{1,30} =| [:(<>]| [<>=]?=| \? \?| \|\|)'
    r' (?:Field \( )?(?:default = |total = )?"?(?=(\w+))'
)
_BOUND = re.compile(r"(?:range \( (?:\d , )?|(?:while|while \(|;) \w+ <=? |= (?=\w+ ; \w+ >))(\w+)")
_RANGE = re.compile(r"range \( (?:(\d) , )?\w+(?: ([-+]) (\d))? \)")


def counts_retries(statement: Statement, at: int) -> bool:
    """Whether the token there is named for retries, or bounds a loop that retries."""
    if statement.children:
        return is_a_retry_loop(statement)
    near = statement.tokens[max(at - 2, 0) : at + 1]
    return any(_RETRIES.search(t) and not _PAUSE.search(t) for t in near if not is_sentence(t))


def is_a_retry_loop(statement: Statement) -> bool:
    """One that is named for retries, or that sleeps or tries."""
    if not (statement.children and (statement.is_a_loop or "do" in statement.tokens)):
        return False
    sleeps = any(re.search(r"\b[Ss]leep\b", each.text) for each in statement.within())
    tries = statement.children[0].tokens[0] in ("try", "begin")
    return sleeps or tries or bool(_RETRIES.search(statement.text))


def has_fewer_retries(old: Sequence[Statement], new: Sequence[Statement]) -> bool:
    was, now = Counter(_counts(old)), Counter(_counts(new))
    lost, names = was - now, {name for name, _ in now}
    return any(
        (count == 0 and re.match(r"(?i)max|num", name))
        or any(count < before and (its_name == name or its_name not in names) for its_name, before in lost)
        for name, count in now - was
    )


def reserves(statements: Sequence[Statement]) -> Iterator[tuple[str, str, str]]:
    """The errors that are retried and the models to fall back on, each after its file and its setting."""
    constants = constants_of(statements)
    for statement in statements:
        for name, tokens in _settings(statement):
            if _IN_RESERVE.search(name) and not _PAUSE.search(name):
                value = value_of(tokens[0], statement, constants)[1:] or tokens
                value = value[1:] if value[0] in ("frozenset", "set", "tuple") and value[1:] else value
                if value[0] in OPENERS or value[0].startswith('"'):
                    end = items_at(value, 0)[1] if value[0] in OPENERS else 1
                    entries = _entries(value[:end], statement, constants)
                    yield from ((statement.file, name, entry) for entry in entries)
        if statement.tokens[0] in ("@", "with", "for") and (call := _TAKES_ERRORS.search(statement.text)):
            errors = filter(_ERROR.fullmatch, _entries(statement.tokens, statement, constants, keyed=True))
            yield from ((statement.file, call[1], error) for error in errors)


def _entries(
    tokens: Tokens, at: Statement, constants: Constants, *, keyed: bool = False, depth: int = 2
) -> Iterator[str]:
    """Its strings that are no wording, and its names and numbers, through the constants that it names.

    A name or a number that has a key is a tuning, such as a count, and is left out unless `keyed`.
    """
    for before, token, following in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if following in ("(", ".", "=", ":"):
            continue
        is_entry = keyed or before not in ("=", ":")
        if depth and before != "." and (value := value_of(token, at, constants)[1:200]):
            inner = _entries(value, at, constants, keyed=keyed, depth=depth - 1)
            yield from (each for each in inner if is_entry or each.startswith('"'))
        elif re.fullmatch(f'"{SETTING}"', token) or (is_entry and (is_name(token) or token.isdigit())):
            yield token


def _counts(statements: Sequence[Statement]) -> Iterator[tuple[str, int]]:
    """Each with its name. A loop's bound has none."""
    constants, loops = constants_of(statements), list(filter(is_a_retry_loop, statements))
    bounds = {loop: _BOUND.findall(loop.text) for loop in loops}
    passed = _passed_bounds(statements, bounds)
    for statement in statements:
        unnamed = (("", value) for value in (*bounds.get(statement, ()), *passed.get(statement, ())))
        for name, value in (*_COUNT.findall(statement.text), *unnamed):
            if re.fullmatch(r"\d{1,9}", count := literal([value], statement, constants)):
                yield name, int(count) + (0 if name else _rounds_added(statement))
        for name, tokens in _settings(statement):
            if _PAUSE.search(name) and tokens[0] in "[(" and "," in tokens:
                yield name, len(items_at(tokens, 0)[0])
    yield from (("", len(pauses)) for loop in loops if (pauses := _numbers_looped_over(loop, constants)))


def _rounds_added(loop: Statement) -> int:
    """To its bound, as in `range(1, 4)` and `range(most + 1)`."""
    start, sign, added = match.groups("0") if (match := _RANGE.search(loop.text)) else "000"
    return int(sign + added) - int(start)


def _passed_bounds(
    statements: Sequence[Statement], bounds: dict[Statement, list[str]]
) -> dict[Statement, list[str]]:
    """The defaults and arguments of parameters that bound a loop, as `times` in `again(ask, times=3)`."""
    found: dict[Statement, list[str]] = {}
    for function, bound in ((loop.scope, name) for loop, names in bounds.items() for name in names):
        if not (function and "(" in function.tokens):
            continue
        listed = items_at(function.tokens, function.tokens.index("("))[0]
        parameters = [each for each in listed if each[0] not in ("self", "cls")]
        for number in (number for number, each in enumerate(parameters) if each[0] == bound):
            found.setdefault(function, []).append(parameters[number][-1])
            callers = (each for each in statements if function.function in each.tokens)
            for statement, call in ((each, call) for each in callers for call in each.calls):
                if call.callee[-1] == function.function:
                    named = (item for item in call.items if key_of(item) == bound)
                    placed = (item for item in call.items[number : number + 1] if not key_of(item))
                    found.setdefault(statement, []).extend(item[-1] for item in (*named, *placed))
    return found


def _numbers_looped_over(loop: Statement, constants: Constants) -> list[Tokens]:
    """As in `for pause in (1, 2, 4)`."""
    rest = next((loop.tokens[at + 1 :] for at, token in enumerate(loop.tokens) if token in ("in", "of")), [])
    listed = (value_of(rest[0], loop, constants)[1:] if rest else ()) or rest
    items = items_at(listed, 0)[0] if listed and listed[0] in OPENERS else []
    return items if all(item[0][0].isdigit() for item in items) else []


def _settings(statement: Statement) -> Iterator[tuple[str, Tokens]]:
    """What it assigns, and each argument or field that it names, with the tokens from the value on."""
    (target, value), tokens = statement.sides, statement.tokens
    if target and value[1:]:
        yield target[-1], value[1:]
    for at in range(1, len(tokens) - 2):
        is_named = tokens[at - 1] in (*OPENERS, ",") and tokens[at + 1] in ("=", ":")
        if is_named or (tokens[at + 1] == "(" and tokens[at + 2] in OPENERS):
            yield tokens[at].strip('"'), tokens[at + 2 : at + 200]
