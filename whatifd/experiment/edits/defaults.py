"""Edited values on lines that run, which a replay still does not use: defaults, and counts of retries."""

import os
import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from whatifd.experiment.edits.branches import counts_retries
from whatifd.experiment.edits.statements import Statement, Tokens, is_setting, items_at
from whatifd.replay.workers import addresses

Files = Mapping[str, Sequence[Statement]]
Constants = Mapping[tuple[Statement | None, str], Tokens]

_SET = re.compile(r"(?m)^[ \t]*(?:export +)?(\w+) *=")
# As in os.getenv("NAME", default), os.getenv("NAME") or default, and ${NAME:-default}.
_READS = re.compile(
    r'(?i)(?:(?<!set)env[\w.():]{0,20}|\bconfig)\("(\w+)"(?:,|(?:,"")?\)or|\)\.unwrap_or(?:_else)?\()$'
)
_GO_READS = re.compile(r'\bOr\(os\.Getenv\("(\w+)"\),$')
_PREFIX = re.compile(r'\benv_prefix"? [=:] "(\w+)"')
_UNPACKS = re.compile(r"[{,](\w+)(?::\w+)?=$")  # As in `const { NAME = default } = process.env`.
_IN_A_SHELL = re.compile(r"\$ ?\{ ?(\w+) ?:? ?[-=]([^}]{0,500})\}")
# As in `max_retries: int = 3`, `stop_after_attempt(3)` and `attempt >= 3`.
_COUNT = re.compile(
    r"(?i)\b(\w*(?:retries|attempts|attempt(?= [(<>])|retry(?:_?(?:count|limit|max))?)|(?:\w*_|max)?tries)"
    r'(?:" [:,]| : [\w \[\]|]{1,30} =| [:(<>]| [<>=]?=) (?:Field \( )?(?:default = |total = )?"?(?=(\w+))'
)
_BOUND = re.compile(r"(?:range \( (?:\d , )?|(?:while|while \(|;) \w+ <=? |= (?=\w+ ; \w+ >))(\w+)")


def variables_set(folders: Iterable[Path]) -> set[str]:
    """Those that a replay has: from this environment, from a .env file, and for the relay."""
    files = (folder / name for folder in folders for name in (".env", ".env.local"))
    # Without its mark and its zeros, a name in UTF-16 is one in ASCII.
    texts = (file.read_text("ascii", "ignore").replace("\0", "") for file in files if file.is_file())
    names = {*os.environ, *addresses.VARIABLES, *(name for text in texts for name in _SET.findall(text))}
    return {*names, *map(str.upper, names)}  # pydantic takes a name in either case.


def edited_defaults(old: Files, new: Files) -> dict[str, tuple[str, str]]:
    """By environment variable, the default that was replaced and the new one."""
    was, now = Counter(_defaults(old)), Counter(_defaults(new))
    lost, gained = dict(list(was - now)), dict(list(now - was))
    return {variable: (lost[variable], gained[variable]) for variable in lost.keys() & gained.keys()}


def has_fewer_retries(old: Sequence[Statement], new: Sequence[Statement]) -> bool:
    """Whether a file's count of retries fell. The relay keeps most errors from a replay."""
    was, now = Counter(_counts(old)), Counter(_counts(new))
    lost, names = was - now, {name for name, _ in now}
    return any(
        (count == 0 and re.match(r"(?i)max|num", name))
        or any(count < before and (its_name == name or its_name not in names) for its_name, before in lost)
        for name, count in now - was
    )


def _counts(statements: Sequence[Statement]) -> Iterator[tuple[str, int]]:
    """Each with its name. A loop's bound has none."""
    constants = _constants(statements)
    for statement in statements:
        bounds = _BOUND.findall(statement.text) if statement.children and counts_retries(statement, 0) else []
        for name, value in (*_COUNT.findall(statement.text), *(("", bound) for bound in bounds)):
            if re.fullmatch(r"\d{1,9}", count := _literal([value], statement, constants)):
                yield name, int(count)


def _defaults(files: Files) -> Iterator[tuple[str, str]]:
    own = {file: _constants(statements) for file, statements in files.items()}
    shared = {key: value for each in own.values() for key, value in each.items()}
    for file, statement in ((name, each) for name in files for each in files[name]):
        tokens = statement.tokens
        for variable, text in _IN_A_SHELL.findall(statement.text):
            named = own[file].get((None, text.strip('${" ')), ())[1:] if "$" in text else ()
            yield variable, re.sub(r'[ "]', "", "".join(named) or text)
        constants = ChainMap(own[file], shared)
        if variable := _variable_of_a_setting(statement):
            yield variable, _literal(statement.sides[1], statement, constants)
        reads = _UNPACKS if "} = process . env" in statement.text else _READS
        for at in (at + 1 for at, token in enumerate(tokens) if token in (",", "or", "=", "(")):
            lead = "".join(tokens[max(at - 12, 0) : at])
            if read := reads.search(lead) or _GO_READS.search(lead):
                for default in items_at(["(", *tokens[at : at + 200]], 0)[0][:1]:
                    yield read[1], _literal(default, statement, constants)


def _variable_of_a_setting(field: Statement) -> str:
    """The one that pydantic reads for a field of a `BaseSettings` class, or ""."""
    if not (field.parent and "BaseSettings" in field.parent.tokens and field.sides[0]):
        return ""
    prefix = _PREFIX.search(" ".join(each.text for each in field.parent.within()))
    return f"{prefix[1] if prefix else ''}{field.sides[0][-1]}".upper()


def _constants(statements: Sequence[Statement]) -> dict[tuple[Statement | None, str], Tokens]:
    """What each name is first set to, by its function."""
    return {(each.scope, each.sides[0][-1]): each.sides[1] for each in reversed(statements) if each.sides[0]}


def _literal(tokens: Tokens, at: Statement, constants: Constants, depth: int = 2) -> str:
    """Its strings, numbers and switches, with those of the constants that it names."""
    text = ""
    for token, following in pairwise([*tokens[:200], ""]):
        if token.startswith('"') or is_setting(token):
            text += re.sub(r"\{\w+\}", "{}", token.strip('"'))
        elif depth and following not in (".", "[", "(", "="):
            value = constants.get((at.scope, token)) or constants.get((None, token), ())
            text += _literal(value, at, constants, depth - 1) if value or not token.isupper() else token
    return text
