"""Code that acts only when something goes wrong. A replay that meets no error does as well without it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from whatifd.experiment.edits.retries import is_a_retry_loop
from whatifd.experiment.edits.statements import OPENERS, Statement, is_sentence, items_at

# By the words in the name of a call, a decorator or an option.
_NAMED = {
    "retry": r"retry|retrying|retries|attempts|tries|on exception",
    "pause between retries": r"^wait$|back ?off",
    "fallback": r"fall ?backs?|failover",
    "timeout": r"time ?out|deadline|wait for$",
    "check for errors": r"(raise|error) for status|ensure success|^check( call| output)?$"
    r"|^(catch|suppress|finally|assert)$|on error|error handler|handle( \w+)* errors?",
    "lock or rate limit": r"lock|mutex|semaphore|throttled?|limiter|rate ?limit(ed)?",
}
_PATTERNS = {kind: re.compile(rf"\b(?:{words})\b") for kind, words in _NAMED.items()}
# As a shell script's tokens are spaced.
_FLAGS = {
    "set -e": re.compile(r"^set\b.*(?: - [a-z]*e[a-z]*\b|errexit)"),
    "set -u": re.compile(r"^set\b.*(?: - [a-z]*u[a-z]*\b|nounset)"),
    "pipefail": re.compile(r"^set - .*pipefail"),
    "retry": re.compile(r" - - (?:retry|tries)\b"),
    "timeout": re.compile(r" - - (?:max - time|(?:connect - )?timeout)\b|(?:^|[(|] )timeout \d"),
    "check for errors": re.compile(r"\bcurl\b.* - (?:- fail\b|[A-Za-z]*f[A-Za-z]*\b)|\|\| (?:exit|die)\b"),
}
_OFF = ("0", "None", "null", "nil", "undefined", "False", "false")


class _Safeguard(NamedTuple):
    """`callee` is what it is an option of, if anything."""

    kind: str
    function: str | None
    callee: str = ""


def lost_safeguards(old: Sequence[Statement], new: Sequence[Statement]) -> set[str]:
    """The kinds of which there are fewer, though what they guarded is still there."""
    was, now = Counter(_safeguards(old)), Counter(_safeguards(new))
    functions = [{each.function for each in side} for side in (old, new)]
    # Beside a new function, one that is gone may only have been renamed.
    gone = functions[0] - functions[1] if functions[1] <= functions[0] else set()
    calls = [Counter(call.callee[-1] for each in side for call in each.calls) for side in (old, new)]
    dropped, missing = calls[0] - calls[1], Counter[str]()
    for each, count in (was - now).items():
        missing[each.kind] += 0 if each.function in gone else max(count - dropped[each.callee], 0)
    missing.subtract(each.kind for each in (now - was).elements())
    return set(+missing)


def _safeguards(statements: Sequence[Statement]) -> Iterator[_Safeguard]:
    for index, statement in enumerate(statements):
        if statement.is_a_heading or statement.tokens[0] in ("import", "from", "use", "using"):
            continue
        below = (statements[at] for at in range(index, len(statements)) if statements[at].tokens[0] != "@")
        holder = next(below, None) if statement.tokens[0] == "@" else statement.scope
        found = {kind: "" for kind, flag in _FLAGS.items() if flag.search(statement.text)}
        found |= {"retry": ""} if is_a_retry_loop(statement) else {}
        for name, callee in _names_that_act(statement):
            words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
            found = {kind: callee for kind, pattern in _PATTERNS.items() if pattern.search(words)} | found
        function = holder.function if holder else None
        yield from (_Safeguard(kind, function, callee) for kind, callee in found.items())


def _names_that_act(statement: Statement) -> Iterator[tuple[str, str]]:
    """Those of its calls, decorators, options that are not off, and what it enters, each with its callee."""
    tokens = statement.tokens
    callees = [""]
    enters = tokens[0] in ("@", "with", "assert", "finally") or tokens[:2] == ["async", "with"]
    for at, (before, token) in enumerate(pairwise(["", *tokens])):
        if token in OPENERS:
            callees.append(before if token == "(" else callees[-1])
        elif token in ")]}" and len(callees) > 1:
            callees.pop()
        elif not is_sentence(token):
            sign, value = [*tokens[at + 1 : at + 3], "", ""][:2]
            is_an_option = before in ("(", "{", ",", ".") and sign in ("=", ":")
            is_empty = value == "[" and not items_at(tokens[at + 2 : at + 4], 0)[0]
            if is_an_option and value not in _OFF and not is_empty:
                yield token, callees[-1]
            elif sign == "(" or (enters and len(callees) == 1):
                yield token, ""
