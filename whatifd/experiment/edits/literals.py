"""The strings and numbers that an expression is made of, through the constants that it names."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from whatifd.experiment.edits.statements import Statement, Tokens, is_setting

Constants = Mapping[tuple[Statement | None, str], Tokens]


def constants_of(statements: Sequence[Statement]) -> dict[tuple[Statement | None, str], Tokens]:
    """What each name is first set to, from the sign on, by its function."""
    return {(each.scope, each.sides[0][-1]): each.sides[1] for each in reversed(statements) if each.sides[0]}


def value_of(name: str, at: Statement, constants: Constants) -> Tokens:
    return constants.get((at.scope, name)) or constants.get((None, name), ())


def literal(tokens: Tokens, at: Statement, constants: Constants, depth: int = 2) -> str:
    """Its strings, numbers and switches, with those of the constants that it names."""
    text = ""
    for token, following in pairwise([*tokens[:200], ""]):
        if token.startswith('"') or is_setting(token):
            text += re.sub(r"\{\w+\}", "{}", token.strip('"'))
        elif depth and following not in (".", "[", "(", "="):
            value = value_of(token, at, constants)
            text += literal(value, at, constants, depth - 1) if value or not token.isupper() else token
    return text
