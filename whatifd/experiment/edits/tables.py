"""Values inside tables, lists and objects: the keys that lead to one, and what a use picks."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from whatifd.experiment.edits.definitions import ANY
from whatifd.experiment.edits.statements import (
    CLOSERS,
    OPENERS,
    Statement,
    Tokens,
    is_name,
    items_at,
    outermost,
)

_LOOK_UP = r"(?:get|getOrDefault|getValue|fetch|dig|GetValueOrDefault|TryGetValue|at)"
_KEY = r'(?:: |& )?("[^"]*"|\w+)'
_SERIALISER = re.compile(
    r"marshal\w*|(?:json_?)?encode(?:_json)?|stringify|(?:pretty_)?generate|dumps?|to_?json|serialize|json"
    r"|writeValueAsString|join(?:ToString)?|implode",
    re.IGNORECASE,
)
_LIST_MAKER = re.compile(r"of|\w+Of|asList|array|dict|qw")
_WRAPPER = re.compile(r"freeze|from|Set|Map|unmodifiable\w+|MustCompile|compile|RegExp")
# What a library reads from its options on each call.
_OPTION = re.compile(
    r".*(?:timeout|deadline).*|headers|authorization|accept|content-type|user-agent|x-.*", re.I
)


class Bracket(NamedTuple):
    """One around a value, which is in its item at `number`.

    Attributes:
        callee: The name before it, or the class of which it makes an object.
        key: The item's name, or "".
    """

    callee: str
    number: int
    key: str
    is_a_table: bool
    is_an_object: bool
    is_a_call: bool

    @property
    def uses_every_entry(self) -> bool:
        return self.is_a_call and any(map(_SERIALISER.fullmatch, (self.callee, self.key)))

    @property
    def only_wraps(self) -> bool:
        return bool(_WRAPPER.fullmatch(self.callee))


def brackets_around(statement: Statement, at: int, start: int) -> Iterator[Bracket]:
    """From the innermost, as far back as the position `start`."""
    tokens, depth = statement.tokens, 0
    for opener in range(at - 1, start - 1, -1):
        depth += (tokens[opener] in CLOSERS) - (tokens[opener] in OPENERS)
        if depth < 0:
            depth = 0
            yield _bracket(statement, opener, at)


def is_option(key: str) -> bool:
    return bool(_OPTION.fullmatch(key))


def keys_left(statement: Statement, after: str, keys: tuple[str, ...]) -> tuple[str, ...] | None:
    """After the picks that follow a table's name. `None` if they take another entry, or one by a variable."""
    dot = rf"(?:[?&!] )*(?:{statement.language.member}) "
    while keys:
        if after.startswith("[ @ ] ") and not statement.is_a_loop:
            return ()
        by_key = re.match(
            rf"(?:{dot})?(?:{_LOOK_UP} \(|\[|\{{(?= \S+ \}})) (?:{_KEY} (?:[\])}}]|, [^)]*\)) )?", after
        )
        if not (pick := by_key or re.match(rf"{dot}(\w+) ", after)):
            break
        if not by_key and _SERIALISER.fullmatch(pick[1]):
            return ()
        if (pick[1] or "").strip('"') != keys[0]:
            return None
        after, keys = after[pick.end() :], keys[1:]
    return keys


def _bracket(statement: Statement, opener: int, at: int) -> Bracket:
    tokens = statement.tokens
    items, _ = items_at(tokens, opener)
    index = sum(token == "," for _, token in outermost(tokens[opener + 1 : at]))
    item, sign = items[index] if index < len(items) else [], tokens[opener]
    before = tokens[opener - 1] if opener else ""
    callee = tokens[opener - 3] if before == "new" and opener > 2 else before if is_name(before) else ""
    if sign == "(" and before == "of" and tokens[opener - 2] == ".":
        callee = before
    key, lead = _key_of(item, sign), " ".join(tokens[max(opener - 12, 0) : opener])
    is_a_collection = bool(re.search(r"(?:map \[[^\]]*\]|Dictionary <)[\w .*<>,{}]*$", lead))
    is_an_object = bool(key) and (
        (sign == "{" and bool(callee) and not is_a_collection)
        or (sign == "(" and callee[:1].isupper() and not _LIST_MAKER.fullmatch(callee))
    )
    if re.search(statement.language.word_list, f"{lead} {sign}"):
        return Bracket("", index, ANY, True, False, False)
    if sign == "(":
        is_a_table = bool(_LIST_MAKER.fullmatch(callee)) or (before in ("=", "return") and len(items) > 1)
    else:
        is_an_index = sign == "[" and (bool(callee) or before in CLOSERS)
        is_a_table = not is_an_index and before not in ("$", "#")
    is_a_call = sign == "(" and bool(callee) and not (is_a_table or is_an_object)
    return Bracket(callee, index, key, is_a_table and (bool(key) or len(items) > 1), is_an_object, is_a_call)


def _key_of(item: Tokens, sign: str) -> str:
    if match := re.match(r'(?:[:.\[] )?("[^"]*"|\w+) (?:\] )?(?::(?! :)|=>?|to) ', " ".join([*item[:6], ""])):
        return "" if sign == "[" and "=" in item[:2] else match[1].strip('"')
    return item[0] if sign == "{" and len(item) == 1 and is_name(item[0]) else ""
