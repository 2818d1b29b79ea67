"""Definitions that do nothing until they are used, in any common language."""

import re

from whatifd.experiment.edits.statements import Statement, is_name, outermost
from whatifd.experiment.edits.tokens import has_braces

_DEFINES = (["#", "define"], ["define", "("])
# How a string takes in a variable: $name, {name}, ${text:0:name} or $((name)).
_HOLE = r"(?:[$@]|\{[^{}]*|\$\(\([^)]*)"
_PASSES_ON = re.compile(r"export \{.*|module \. exports = \{[\w ,]*\} ?;?|.* \} = require \(.*")
_KEY = re.compile(r'[{\[(,] (?:: )?"?(\w+)"? (?::|=>?) ')
_LOOK_UPS = ("get", "getOrDefault", "getValue", "fetch", "dig", "GetValueOrDefault", "TryGetValue")
_ONE_LINE_FUNCTION = re.compile(
    r"(?:func \([^)]*\) |def self \. |[\w<>*\[\]]+ )*?(\w+) \([^()]*\)[\w :<>*?-]* (?:\{ .* \}$|=>? )"
    r"|def (?:self \. )?(\w+) = "
)


def constant_set_by(statement: Statement) -> str:
    """The name of a value or one-line function that is defined outside any function, or ""."""
    is_for_other_programs = statement.tokens[0] == "export" and not has_braces(statement.file)
    if is_for_other_programs or statement.children or not all(e.is_a_container for e in statement.above()):
        return ""
    return _name_set_by(statement)


def one_line_function(statement: Statement) -> str:
    """The name of a function whose body is on the line of its heading, or ""."""
    match = _ONE_LINE_FUNCTION.match(statement.text)
    return (match[1] or match[2]) if match else ""


def sets(statement: Statement, name: str) -> bool:
    is_its_own = "." not in statement.sides[0] and not _PASSES_ON.fullmatch(statement.text)
    return is_its_own and _name_set_by(statement) == name


def reads(statement: Statement, name: str) -> bool:
    """Neither the same word in a sentence counts, nor a list of exports or imports."""
    if _PASSES_ON.fullmatch(statement.text):
        return False
    strings = (token for token in statement.tokens if token.startswith('"'))
    return name in statement.tokens or any(re.search(rf"{_HOLE}\b{name}\b", each) for each in strings)


def picks_another(use: Statement, name: str, table: Statement, lead: str) -> bool:
    """Whether it takes one entry of a table, and does not name the entry in which `lead` ends."""
    members = "|".join((*_LOOK_UPS, *_KEY.findall(table.text)))
    picks = re.search(rf"\b{name} (?:\[|(?:\? )?\. (?:{members}) )", f"{use.text} ")
    return bool(picks) and not any(re.search(rf"\b{key}\b", use.text) for key in _KEY.findall(lead)[-1:])


def _name_set_by(statement: Statement) -> str:
    if statement.tokens[:2] in _DEFINES:
        targets = [token.strip('"') for token in statement.tokens[2:3]]
    else:
        function = statement.function or one_line_function(statement)
        targets = [function] if function else _declared(statement)
    return next(filter(is_name, reversed(targets)), "")


def _declared(statement: Statement) -> list[str]:
    """The words before the sign, of which the last is the name and not a type or a size."""
    left = statement.tokens[: len(statement.tokens) - len(statement.sides[1])]
    words = " ".join(token for _, token in outermost(left)).replace(" : : ", " ").partition(" : ")[0].split()
    return words[::-1] if statement.language.name_comes_first else words
