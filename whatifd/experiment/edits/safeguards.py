"""Code that acts only when something goes wrong. A replay that meets no error does as well without it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from whatifd.experiment.edits.retries import is_a_retry_loop
from whatifd.experiment.edits.statements import CLOSERS, OPENERS, Statement, is_name, is_sentence, outermost
from whatifd.experiment.edits.tokens import is_script

# By the words in the name of a call, a decorator or an option.
_NAMED = {
    "retry": r"retry|retrying|retries|attempts|tries|on exception",
    "pause between retries": r"^wait$|back ?off",
    "fallback": r"fall ?backs?|failover",
    "timeout": r"(?<!clear )time ?out|deadline|wait for$",
    "check for errors": r"(raise|error) for status|ensure success|^check( call| output)?$"
    r"|^(catch|suppress|assert)$|on error|error handler|handle( \w+)* errors?|return exceptions",
    "clean-up": r"^finally$",
    "lock or rate limit": r"lock|mutex|semaphore|throttled?|limiter|rate ?limit(ed)?",
}
_PATTERNS = {kind: re.compile(rf"\b(?:{words})\b") for kind, words in _NAMED.items()}
# As a statement's tokens are spaced.
_FLAGS = {
    "set -e": re.compile(r"^set\b.*(?: - [a-z]*e[a-z]*\b|errexit)"),
    "set -u": re.compile(r"^set\b.*(?: - [a-z]*u[a-z]*\b|nounset)"),
    "pipefail": re.compile(r"^set - .*pipefail"),
    "retry": re.compile(r' - - (?:retry|tries)\b| mount \( "http'),
    "timeout": re.compile(
        r' - - (?:max - time|(?:connect - )?timeout)\b|(?:^|[(|] )timeout (?:\d|"?\$)|\bcurl\b[^|;]* - m\b'
    ),
    "check for errors": re.compile(r"\bcurl\b[^|;]* - (?:- fail|[A-Za-z]*f[A-Za-z]*)\b|\|\| (?:exit|die)\b"),
}
# Calls that only wait, whatever their names say.
_WAITS = re.compile(r"wait \(|setTimeout \( (?:r|res|resolve) ,")
_MAKES = re.compile(r"\b(\w+) = (?:new |\w+ \. )?[A-Z]\w* \(|\) as (\w+) :$")
_OFF = ("0", "None", "null", "nil", "undefined", "False", "false")


class _Safeguard(NamedTuple):
    """An option has the calls that it `guards`. `client` is the object that it was given to, or ""."""

    kind: str
    function: str | None
    guards: tuple[str, ...]
    client: str


def lost_safeguards(old: Sequence[Statement], new: Sequence[Statement]) -> set[str]:
    """The kinds of which there are fewer, though what they guarded is still there."""
    was, now = Counter(_safeguards(old)), Counter(_safeguards(new))
    functions = [{each.function for each in side} for side in (old, new)]
    # Beside a new function, one that is gone may only have been renamed.
    gone = functions[0] - functions[1] if functions[1] <= functions[0] else set()
    before, after = Counter(_uses(old)), Counter(_uses(new))
    names = [Counter(name for _, name in side.elements()) for side in (before, after)]
    dropped, added = names[0] - names[1], after - before
    with_new_uses = {function for function, _ in added}
    brought = defaultdict[str | None, set[str]](set, {"with": {"clean-up"}})
    for each in now:
        brought[each.function].add(each.kind)
        brought[each.client].add(each.kind)
    missing = Counter[tuple[str | None, str]]()
    for each, count in (was - now).items():
        # The last call of its name may have given way to another, or have set up retries for others.
        is_last = not all(names[1][call] for call in each.guards)
        is_needed = is_last and (each.function in with_new_uses or each.kind == "retry")
        spared = 0 if is_needed else min((dropped[call] for call in each.guards), default=0)
        missing[each.function, each.kind] += 0 if each.function in gone else max(count - spared, 0)
    for (function, name), count in added.items():  # Each use of a helper or a client has its safeguards.
        missing.subtract({(function, kind): count for kind in brought[name]})
    lost = Counter(kind for _, kind in missing.elements())
    return set(lost - Counter(each.kind for each in (now - was).elements()))


def _uses(statements: Sequence[Statement]) -> Iterator[tuple[str | None, str]]:
    """Each name that is called or has a member read, and each `with`, by the function that holds it."""
    for statement in (each for each in statements if not each.is_a_heading):
        for token, following in pairwise(statement.tokens):
            if token == "with" or (following in ("(", ".") and is_name(token)):
                yield statement.scope.function if statement.scope else None, token


def _safeguards(statements: Sequence[Statement]) -> Iterator[_Safeguard]:
    for index, statement in enumerate(statements):
        if statement.is_a_heading or statement.tokens[0] in ("import", "from", "use", "using"):
            continue
        below = (statements[at] for at in range(index, len(statements)) if statements[at].tokens[0] != "@")
        heading = next(below, None) if statement.tokens[0] == "@" else statement.scope
        found: dict[str, tuple[str, ...]] = {
            kind: () for kind, flag in _FLAGS.items() if flag.search(statement.text)
        }
        found |= {"retry": ()} if is_a_retry_loop(statement) and _stops_at_success(statement) else {}
        for name, guards in _names_that_act(statement):
            words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
            found = {kind: guards for kind, pattern in _PATTERNS.items() if pattern.search(words)} | found
        function = heading.function if heading else None
        made = _MAKES.search(statement.text) if found else None
        client = made[1] or made[2] if made else ""
        yield from (_Safeguard(kind, function, guards, client) for kind, guards in found.items())


def _stops_at_success(loop: Statement) -> bool:
    """A loop that goes through all of its items does not retry, though it may sleep or catch errors."""
    exits = {"while", "until", "return", "break", "exit", "attempt"}
    return any(not exits.isdisjoint(each.tokens) for each in (loop, *loop.within()))


def _names_that_act(statement: Statement) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Those of its calls, decorators, options that are not off, and what it enters.

    An option comes with its own call and the statement's main call, the last that is in no brackets.
    """
    tokens = statement.tokens
    outer = dict(outermost(tokens))
    main = next((tokens[at - 1] for at in reversed(outer) if at and outer[at] == "("), "")
    enters = tokens[0] in ("@", "with", "assert", "finally") or tokens[:2] == ["async", "with"]
    has_shorthand, opened = bool(main) and is_script(statement.file), [("", "")]
    for at, (before, token) in enumerate(pairwise(["", *tokens])):
        if token in OPENERS:
            opened.append((token, before if token == "(" else opened[-1][1]))
        elif token in CLOSERS and len(opened) > 1:
            opened.pop()
        elif not (is_sentence(token) or _WAITS.match(" ".join(tokens[at : at + 4]))):
            sign, value, following = [*tokens[at + 1 : at + 4], "", "", ""][:3]
            is_set = sign in ("=", ":") and value not in _OFF and (value, following) != ("[", "]")
            is_shorthand = has_shorthand and opened[-1][0] == "{" and before != "." and sign in (",", "}")
            if before in ("(", "{", ",", ".") and (is_set or is_shorthand):
                yield token, (opened[-1][1], main) if opened[-1][1] else ()
            elif sign == "(" or (enters and at in outer):
                yield token, ()
