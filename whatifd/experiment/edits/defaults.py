"""Edits to environment variables and their defaults, which the replays' own environment hides."""

import os
import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from whatifd.experiment.edits.literals import constants_of, literal
from whatifd.experiment.edits.observed import Observed, changed_terms, terms_of
from whatifd.experiment.edits.statements import Statement, Tokens, items_at, key_of
from whatifd.replay.workers import addresses

Files = Mapping[str, Sequence[Statement]]

_SET = re.compile(r"(?m)^[ \t]*(?:export +)?(\w+) *=[ \t\"']*([^\s\"'#]*)")
# As in os.getenv("NAME", default), os.getenv("NAME") or default, and ${NAME:-default}.
_READS = re.compile(
    r'(?i)(?:(?<!set)env[\w.():]{0,20}|\bconfig)\("(\w+)"(?:,|(?:,"")?\)or|\)\.unwrap_or(?:_else)?\()$'
)
_GO_READS = re.compile(r'\bOr\(os\.Getenv\("(\w+)"\),$')
_NODE_READS = re.compile(r"\benv\.(\w+)(?:\?\?|\|\|)$")
_ALIAS = re.compile(r'alias = "(\w+)"')
_SETTINGS = re.compile(r"class \w+ \( .*Settings\b")
_NAMED = re.compile(r'(?i)(?:(?<!dot)env(?:iron)?(?: \. \w+)? [(\[] "|process \. env \. )(\w+)')
_PREFIX = re.compile(r'\benv_prefix"? [=:] "(\w+)"')
_UNPACKS = re.compile(r"[{,](\w+)(?::\w+)?=$")  # As in `const { NAME = default } = process.env`.
_IN_A_SHELL = re.compile(r"\$ ?\{ ?(\w+) ?:? ?[-=]([^}]{0,500})\}")


def unused_defaults(old: Files, new: Files, folder: Path, seen: Observed) -> Iterator[tuple[str, str]]:
    """Each with its file. `old` has the edited files, and `new` all of the agent's."""
    defaults = edited_defaults({**new, **old}, new)
    for file in old if defaults else ():
        variables = variables_set(_folders(folder, file))
        own = edited_defaults({**new, file: old[file]}, new)
        for variable in sorted(defaults.keys() & own.keys() & variables.keys()):
            was, now = defaults[variable]
            terms = changed_terms(was, now).keys()
            is_shown = bool(terms) and terms <= seen.asked_terms.keys()
            is_given = terms_of(now) in map(terms_of, (*seen.given, variables[variable]))
            if not (now and (is_shown or is_given)):
                yield file, f"the default of {variable}"


def renamed_variables(old: Files, new: Files, folder: Path) -> Iterator[tuple[str, str]]:
    """Each that gave way to another, with its file. A replay that has neither cannot tell a misspelling."""
    was, now = ({file: _names(files[file]) for file in old} for files in (old, new))
    before, after = (sum(each.values(), Counter[str]()) for each in (was, now))
    for file in old:
        lost, gained = (was[file] - now[file]).keys() & (before - after), now[file].keys() - before.keys()
        variables = variables_set(_folders(folder, file)).keys() if lost and gained else set[str]()
        if gained - variables:
            yield from ((file, f"the variable that replaces {name}") for name in sorted(lost - variables))


def _names(statements: Sequence[Statement]) -> Counter[str]:
    return Counter(name for each in statements for name in _NAMED.findall(each.text))


def _folders(top: Path, file: str) -> list[Path]:
    return [top, *(each for each in (top / file).parents if top in each.parents)]


def variables_set(folders: Iterable[Path]) -> dict[str, str]:
    """Those that a replay has, with their values: from this environment, a .env file, and for the relay."""
    files = (folder / name for folder in folders for name in (".env", ".env.local"))
    # Without its mark and its zeros, a name in UTF-16 is one in ASCII.
    texts = (file.read_text("ascii", "ignore").replace("\0", "") for file in files if file.is_file())
    values = dict(each for text in texts for each in _SET.findall(text))
    values |= {**os.environ, **dict.fromkeys(addresses.VARIABLES, "")}
    return {name.upper(): value for name, value in values.items()} | values  # pydantic takes either case.


def edited_defaults(old: Files, new: Files) -> dict[str, tuple[str, str]]:
    """By environment variable, the default that was replaced and the new one. Either may be "" for none."""
    was, now = Counter(_defaults(old)), Counter(_defaults(new))
    lost, gained = dict(list(was - now)), dict(list(now - was))
    found = {variable: (lost[variable], gained[variable]) for variable in lost.keys() & gained.keys()}
    for variable in lost.keys() - dict(list(now)).keys():
        # An SDK reads the model's address unasked.
        if lost[variable] and (variable in addresses.VARIABLES or _holds(new, variable)):
            found[variable] = lost[variable], ""
    for variable in gained.keys() - dict(list(was)).keys():
        if gained[variable] and not _holds(old, gained[variable]):
            found[variable] = "", gained[variable]
    return found


def _holds(files: Files, text: str) -> bool:
    """Whether it is a whole name or value somewhere."""
    whole = re.compile(rf"(?<![\w-]){re.escape(text)}(?![\w-])", re.IGNORECASE)
    return any(whole.search(each.text) for statements in files.values() for each in statements)


def _defaults(files: Files) -> Iterator[tuple[str, str]]:
    own = {file: constants_of(statements) for file, statements in files.items()}
    shared = {key: value for each in own.values() for key, value in each.items()}
    for file, statement in ((name, each) for name in files for each in files[name]):
        tokens = statement.tokens
        for variable, text in _IN_A_SHELL.findall(statement.text):
            named = own[file].get((None, text.strip('${" ')), ())[1:] if "$" in text else ()
            yield variable, re.sub(r'[ "]', "", "".join(named) or text)
        constants = ChainMap(own[file], shared)
        if variable := _variable_of_a_setting(statement):
            yield variable, literal(_default_of_a_setting(statement), statement, constants)
        reads = _UNPACKS if "} = process . env" in statement.text else _READS
        for at in (at + 1 for at, token in enumerate(tokens) if token in (",", "or", "=", "(", "?", "||")):
            lead = "".join(tokens[max(at - 12, 0) : at])
            if read := reads.search(lead) or _GO_READS.search(lead) or _NODE_READS.search(lead):
                for default in items_at(["(", *tokens[at : at + 200]], 0)[0][:1]:
                    yield read[1], literal(default, statement, constants)


def _default_of_a_setting(field: Statement) -> Tokens:
    """Without the description and the constraints that a `Field` has beside it."""
    call = next((call for call in field.calls if call.callee[-1] == "Field"), None)
    if not call:
        return field.sides[1]
    return next((item for item in call.items if key_of(item) in ("", "default", "default_factory")), ())


def _variable_of_a_setting(field: Statement) -> str:
    """The one that pydantic reads for a field of a `BaseSettings` class, or ""."""
    if not (field.parent and _SETTINGS.match(field.parent.text) and field.sides[0]):
        return ""
    if alias := _ALIAS.search(field.text):
        return alias[1].upper()
    prefix = _PREFIX.search(" ".join(each.text for each in field.parent.within()))
    return f"{prefix[1] if prefix else ''}{field.sides[0][-1]}".upper()
