"""What code hands to a library, without what the requests show and what cannot bear on a tool loop."""

import re
from collections.abc import Callable, Iterable
from itertools import pairwise

from whatifd.experiment.edits.observed import Observed
from whatifd.experiment.edits.statements import (
    CLOSERS,
    OPENERS,
    Statement,
    Tokens,
    is_name,
    is_sentence,
    is_setting,
    items_at,
    key_of,
)
from whatifd.traces.values import plain_name

MESSAGE_KEYS = ("messages", "input", "prompt", "user_prompt", "task")
_SENT = re.compile(
    r"(model|llm)(name|id)?|messages|input|(system|user)?(prompt|message)|system|instructions?|task|content|text"
    r"|\w*description|parameters|(input|args)?schema|strict|max(output|completion)?tokens"
)
_FOR_PEOPLE = re.compile(r"verbose|debug|(run|workflow)?name|tags|metadata|\w*(trace|tracing|telemetry)\w*")
# Given to a whole agent, these would bound its loop.
_FOR_ONE_CALL = re.compile(r"timeout|maxretries|\w*headers|apikey|baseurl")
_LOGS = re.compile(
    r"(self \. |this \. )?_*(log|logger|logging) \. (?!Fatal|Panic)\w+ \("  # In Go, those two exit.
    r"|console \. (error|warn) \(|print \(.*stderr"
)
_COMPARES = {"==", "===", "!=", "!==", "in", "includes", "startswith", "startsWith", "endswith", "endsWith"}
_CLOCKS = ("time", "monotonic", "perf_counter", "now")
_CANNOT_FAIL = ("len", "str", "repr", "stringify", "get", *_CLOCKS)
_ADDRESS = re.compile(r"\w*headers|apikey|(base)?url")


def unshown(tokens: Tokens, seen: Observed, varies: Callable[[Tokens], bool], *, is_one_call: bool) -> Tokens:
    """`varies` says whether a value could be another in a later round, of which no request was seen."""

    def is_shown(key: str, value: Tokens) -> bool:
        if key == "toolchoice":  # The relay lets a forced model go, and the agent may not.
            return list(value) == ['"auto"']
        if _FOR_PEOPLE.fullmatch(key) or (is_one_call and _FOR_ONE_CALL.fullmatch(key)):
            return True
        return bool(key in seen.request_keys or _SENT.fullmatch(key)) and not varies(value)

    def kept(item: Tokens, opener: str) -> Tokens:
        key, value = (key_of(item), item[2:]) if key_of(item) else ("", item)
        if opener == "{" and len(item) == 1:
            key = item[0]
        is_a_model = len(value) == 1 and re.split("[:/]", value[0].strip('"'))[-1] in seen.models
        if is_a_model or is_shown(plain_name(key), value) or seen.names_only_a_changed_tool(item):
            return ()
        rest = pruned(item)
        is_emptied = 1 < len(rest) < len(item) and rest[-2] in OPENERS and (key or rest[0] in OPENERS)
        return () if is_emptied else rest

    def pruned(tokens: Tokens) -> Tokens:
        found: list[str] = []
        at = 0
        while at < len(tokens):
            found.append(opener := tokens[at])
            at += 1
            if opener in OPENERS and at < len(tokens):
                items, at = items_at(tokens, at - 1)
                left = [rest for item in items if (rest := kept(item, opener))]
                found += [token for item in left for token in (",", *item)][1:]
                found.append(CLOSERS[OPENERS.index(opener)])
        return found

    return pruned(tokens)


def without_wording(tokens: Iterable[str]) -> str:
    """As one text, in which only a sentence that is compared with something keeps its words."""
    padded = ["", "", *(token for token in tokens if token != ";"), ""]
    return "".join(
        '" "'
        if is_sentence(token) and _COMPARES.isdisjoint((*padded[at - 2 : at], padded[at + 1]))
        else token
        for at, token in enumerate(padded[2:-1], 2)
    )


def is_wording(statement: Statement) -> bool:
    """Whether it only gives a name to a text."""
    target, rest = statement.sides
    has_more = any(is_setting(token) or token in ("{", "=>") for token in rest)
    starts_as_text = len(rest) > 1 and rest[1][0] in '"(['
    return bool(target) and starts_as_text and any(map(is_sentence, rest)) and not has_more


def is_an_address(statement: Statement) -> bool:
    """Whether it names where a call goes, or its key, which each round uses as the first did."""
    names = list(filter(is_name, statement.sides[0]))
    return len(names) == 1 and bool(_ADDRESS.fullmatch(plain_name(names[0])))


def reads_the_clock(statement: Statement) -> bool:
    """Whether it only gives a variable the time, or the time since."""
    target, calls = statement.sides[0], {call.callee[-1] for call in statement.calls}
    return len(list(filter(is_name, target))) == 1 and "." not in target and set() < calls <= {*_CLOCKS}


def is_log_line(tokens: Tokens) -> bool:
    """One that reads no item and calls nothing that could fail on a reply without text."""
    calls = [name for name, after in pairwise(tokens) if after == "(" and name.isidentifier()]
    return bool(_LOGS.match(" ".join(tokens))) and "[" not in tokens and {*calls[1:]} <= {*_CANNOT_FAIL}
