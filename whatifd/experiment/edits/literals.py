"""The strings and numbers that an expression is made of, through the constants that it names."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from whatifd.experiment.edits.observed import SETTING
from whatifd.experiment.edits.statements import Statement, Tokens, is_setting

MOST_TOKENS = 200
# A field of this name in some class is not what `error.status` reads.
_OF_A_REPLY = ("status", "status_code", "statusCode", "code")

Constants = Mapping[tuple[Statement | None, str], Tokens]


def constants_of(statements: Sequence[Statement]) -> dict[tuple[Statement | None, str], Tokens]:
    """What each name is first set to, from the sign on, by its function."""
    return {(each.scope, each.sides[0][-1]): each.sides[1] for each in reversed(statements) if each.sides[0]}


def constants_by_file(statements: Sequence[Statement]) -> dict[str, Constants]:
    """A file's own come before those of other files. A number on `self` holds in every function."""
    own = defaultdict[str, dict[tuple[Statement | None, str], Tokens]](dict)
    for each in statements:
        constants, (target, value) = own[each.file], each.sides
        if target and target[-1] not in _OF_A_REPLY:
            is_an_attribute = target[0] in ("self", "this") and value[0] == "="
            is_shared = is_an_attribute and any(token[0].isdigit() for token in value)
            constants.setdefault((None if is_shared else each.scope, target[-1]), value)
    shared = {key: value for each in reversed(own.values()) for key, value in each.items()}
    return {file: ChainMap(each, shared) for file, each in own.items()}


def value_of(name: str, at: Statement, constants: Constants) -> Tokens:
    return constants.get((at.scope, name)) or constants.get((None, name), ())


def literal(tokens: Tokens, at: Statement, constants: Constants, depth: int = 2) -> str:
    """Its strings, numbers and switches, with those of the constants that it names."""
    text = ""
    for token, following in pairwise([*tokens[:MOST_TOKENS], ""]):
        if token.startswith('"') or is_setting(token):
            text += re.sub(r"\{\w+\}", "{}", token.strip('"'))
        elif depth and following not in (".", "[", "(", "="):
            value = value_of(token, at, constants)
            text += literal(value, at, constants, depth - 1) if value or not token.isupper() else token
    return text


def written_out(
    tokens: Tokens, at: Statement, constants: Constants, followed: set[str], depth: int = 3
) -> list[str]:
    """The tokens without wording, with each constant's in place of its name, which is added to `followed`."""
    written: list[str] = []
    for token, following in pairwise([*tokens[:MOST_TOKENS], ""]):
        value = value_of(token, at, constants)[1:] if depth and following not in ("(", ".", "=") else ()
        is_a_result = at.scope and (at.scope, token) in constants and "(" in value[1:]
        if value and not is_a_result and not _is_a_parameter(token, at, constants, written):
            followed.add(token)
            while written[-1:] == ["."]:  # As in `settings.RETRIES`.
                del written[-2:]
            written += written_out(value, at, constants, followed, depth - 1)
        elif following == "." and at.scope and (at.scope, token) in constants:
            written.append("local")  # So that `reply` in `reply.status` may be renamed.
        elif is_a_key(token) or not (token.startswith('"') or token in (";", "frozenset")):
            written.append(token)
    return written[:MOST_TOKENS]


def _is_a_parameter(name: str, at: Statement, constants: Constants, before: Tokens) -> bool:
    """One of the statement's function, which hides a constant of the same name."""
    if not at.scope or (at.scope, name) in constants or "." in before[-1:]:
        return False
    return any(token == name and previous in ("(", ",") for previous, token in pairwise(at.scope.tokens))


def is_a_key(token: str) -> bool:
    """Whether it is a string that is no wording, such as a model's name."""
    return bool(re.fullmatch(f'"{SETTING}"', token))
