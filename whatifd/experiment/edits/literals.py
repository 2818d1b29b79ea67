"""The strings and numbers that an expression is made of, through the constants that it names."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from whatifd.experiment.edits.observed import SETTING
from whatifd.experiment.edits.statements import Statement, Tokens, is_setting

MOST_TOKENS = 200

Constants = Mapping[tuple[Statement | None, str], Tokens]


def constants_of(statements: Sequence[Statement]) -> dict[tuple[Statement | None, str], Tokens]:
    """What each name is first set to, from the sign on, by its function."""
    return {(each.scope, each.sides[0][-1]): each.sides[1] for each in reversed(statements) if each.sides[0]}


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
        if value and not is_a_result:
            followed.add(token)
            while written[-1:] == ["."]:  # As in `settings.RETRIES`.
                del written[-2:]
            written += written_out(value, at, constants, followed, depth - 1)
        elif is_a_key(token) or not (token.startswith('"') or token in (";", "frozenset")):
            written.append(token)
    return written[:MOST_TOKENS]


def is_a_key(token: str) -> bool:
    """Whether it is a string that is no wording, such as a model's name."""
    return bool(re.fullmatch(f'"{SETTING}"', token))
