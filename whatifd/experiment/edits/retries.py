"""The loops and numbers by which code tries again."""

import re
from collections.abc import Iterable
from itertools import takewhile

from whatifd.experiment.edits.statements import Statement, Tokens, is_name, is_sentence, items_at, key_of

_RETRIES = re.compile(r"retry|retries|attempts?\b|(?:\b|_|max)tries\b", re.I)
_PAUSE = re.compile(r"delay|wait|pause|sleep|back_?off|interval|seconds|_ms\b|timeout|jitter|after\b", re.I)
_BRANCHES = ("if", "elif", "else", "unless", "except", "rescue")

Parameters = dict[str, bool]
"""A function's, in order, with whether each sets how it retries."""


def counts_retries(statement: Statement, at: int) -> bool:
    """Whether the token there is named for retries, or bounds a loop that retries."""
    if statement.children:
        return is_a_retry_loop(statement)
    near = statement.tokens[max(at - 2, 0) : at + 1]
    return any(_RETRIES.search(t) and not _PAUSE.search(t) for t in near if not is_sentence(t))


def retry_parameters(loops: Iterable[Statement]) -> dict[str, Parameters]:
    """By the function that holds each loop. The others, such as a prompt, are the work that it retries."""
    found: dict[str, Parameters] = {}
    for loop in loops:
        if not ((heading := loop.scope) and heading.function):
            continue
        steering, parameters = _steering(loop, heading), found.setdefault(heading.function, {})
        for item in (item for item in _parameters(heading) if item[0] not in ("self", "cls")):
            names = filter(is_name, takewhile(lambda token: token not in (":", "="), item))
            steers = any(name in steering or _RETRIES.search(name) or _PAUSE.search(name) for name in names)
            parameters[name_of(item)] = steers or parameters.get(name_of(item), False)
    return found


def _steering(loop: Statement, heading: Statement) -> set[str]:
    """The tokens of the loop's heading, conditions and pauses, and of the plain values that they use."""
    steps = (each for each in loop.within() if each.tokens[0] in _BRANCHES or "sleep" in each.tokens)
    tokens = {token for each in (loop, *steps) for token in each.tokens}
    for each in reversed(heading.children):
        is_plain = all(call.callee[-1] in ("int", "max", "min", "Number") for call in each.calls)
        if is_plain and tokens.intersection(each.sides[0][-1:]):
            tokens.update(each.sides[1])
    return tokens


def name_of(parameter: Tokens) -> str:
    """Or all of its tokens, where it does not begin with its name, as in `int times`."""
    return key_of(parameter) or " ".join(parameter)


def _parameters(heading: Statement) -> list[Tokens]:
    tokens = heading.tokens
    start = next((at for at, token in enumerate(tokens) if token == heading.function), 0)
    return items_at(tokens, tokens.index("(", start))[0] if "(" in tokens[start:] else []


def is_a_retry_loop(statement: Statement) -> bool:
    """One that is named for retries, or that sleeps or tries."""
    if not (statement.children and (statement.is_a_loop or "do" in statement.tokens)):
        return False
    sleeps = any(re.search(r"\b[Ss]leep\b", each.text) for each in statement.within())
    tries = statement.children[0].tokens[0] in ("try", "begin")
    return sleeps or tries or bool(_RETRIES.search(statement.text))
