"""The names that a statement sets, declares or takes as parameters, in any common language."""

import re
from functools import lru_cache
from typing import NamedTuple

from whatifd.experiment.edits.statements import Statement, Tokens, is_name, items_at, outermost

ANY = "*"
"""The key of an entry that no use can name."""

SELF = ("self", "this", "Self", "static", "cls")
_DEFINES = (["#", "define"], ["define", "("])
_CONTROL = re.compile(
    r"(?:if|el[a-z]*if|else|unless|for|foreach|while|until|switch|when|match|using|return) "
)
_ONE_LINE_FUNCTION = re.compile(
    r"(?:func \([^)]*\) |def self \. |[\w<>*\[\]]+ )*?(\w+) \([^()]*\)[\w :<>*?-]* (?:\{(?= .* \}$)|=>?(?= ))"
    r"|def (?:self \. )?(\w+) =(?= )"
    r"|(?:\w+ )*(\w+) = (?:async )?(?:\([^()]*\)[\w :<>]*|\w+) =>"
)
_HEADING = re.compile(r"(?:def self \. |[\w<>\[\],?*&:]+ )+(\w+)(?: \(|$)")
_PLACE = re.compile(r"(?:\$ )?(@ )?(\w+(?: (?:\.|->) \w+)*)((?: (?:-> )?[\[{] [^\]}]*[\]}])*)(?: [.%/])?")
_BARE_DECLARATION = re.compile(
    r"(?:var|let|my|local) (?:mut |\$ )?(\w+)[^=(]*"
    r"|(?!(?:return|throw|echo|print|break|goto|yield) )(?:[\w<>\[\],?*]+ )+(?:\$ )?(\w+) ;"
)
_ADDS = re.compile(
    r"(\w+) (?:\. (?:append|Append|WriteString|push_str) \(|< <"
    r'|\. (put|push|add|Add|insert|set) \((?: "([^"]*)" ,)?) '
)
# What names the variables of a loop, a closure or a condition.
_BINDERS = re.compile(
    r"(?:do|[{(,=]|move) \| ([^|]*) \||\b(?:func|function|fn|catch) \(([^()]*)\)"
    r"|\(([^()]*)\)[\w :<>]* =>|(?<!\w )\(([^()]*)\) ->|(?<!\$ )\b(\w+) (?:=>|->$)|\bas ([^)]*)"
    r"|^for(?:each)? (.*?) (?:in|of|:=|:|=) |^(?:if|while|switch) (?:let (.*?) =|([\w ,]*) :=) "
)


class Target(NamedTuple):
    """What is assigned to: a variable or one of its object's own fields, then any members, then any keys."""

    name: str
    is_own_field: bool = False
    members: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()


@lru_cache(maxsize=2**16)
def value_start(statement: Statement) -> int:
    """The position of the value that it stores, or of a one-line function's body. Otherwise 0."""
    if statement.tokens[:2] in _DEFINES:
        return 3
    if function := _one_line_function(statement):
        return len(function[0].split())
    left = _left_of(statement)
    return len(left) + 1 if left else 0


def targets_of(statement: Statement, at: int) -> list[Target]:
    """What is given the value at that position."""
    tokens, start = statement.tokens, value_start(statement)
    if not start or statement.children:
        return []
    if tokens[:2] in _DEFINES:
        return [Target(tokens[2].strip('"'))]
    if name := one_line_function(statement):
        return [Target(name)]
    if place := _PLACE.fullmatch(" ".join(tokens[: start - 1])):
        return [_target_at(place)]
    commas = [n for n, token in outermost(tokens) if token == "," and n > start]
    if later := [tokens[n + 1] for n in commas if n < at and tokens[n + 2 : n + 3] == ["="]]:
        return [Target(later[-1])]
    names = _names_in(statement, tokens[: start - 1])
    is_paired = len(names) == len(commas) + 1
    return [Target(names[sum(n < at for n in commas)])] if is_paired else list(map(Target, names))


@lru_cache(maxsize=2**16)
def declared_by(statement: Statement) -> frozenset[str]:
    """The names that it brings into the block that holds it."""
    if name := function_begun_by(statement):
        return frozenset([name])
    if not (start := value_start(statement)):
        bare = _BARE_DECLARATION.fullmatch(statement.text)
        return frozenset(filter(None, bare.groups() if bare else ()))
    left, sign = statement.tokens[: start - 1], statement.tokens[start - 1]
    has_a_type = not re.fullmatch(r"[\w$@* ]?\w*(?: , \w+)*", " ".join(left)) and not _PLACE.fullmatch(
        " ".join(left)
    )
    is_implied = sign == "=" and (statement.language.assigning_declares or is_outside_code(statement))
    if not (has_a_type or is_implied or sign == ":="):
        return frozenset()
    targets = (*targets_of(statement, start), *targets_of(statement, len(statement.tokens)))
    return frozenset(each.name for each in targets if each == Target(each.name))


@lru_cache(maxsize=2**16)
def bound_by(statement: Statement) -> frozenset[str]:
    """The names that it brings into its own block or closure."""
    code = " ".join('""' if token.startswith('"') else token for token in statement.tokens)
    texts = ["".join(groups) for groups in _BINDERS.findall(code)]
    if function_begun_by(statement):
        tokens = statement.tokens[: value_start(statement) or None]
        lists = (items_at(tokens, at)[0] for at, token in outermost(tokens) if token == "(")
        texts = [" ".join(item[: default_start(statement, item)]) for items in lists for item in items]
    return frozenset(word for text in texts for word in text.split() if is_name(word))


def added_to(statement: Statement) -> Target | None:
    """The text or table to which a call such as `limits.put("gold", 5)` adds."""
    match = _ADDS.match(statement.text)
    return match and Target(match[1], keys=(match[3] or ANY,) if match[2] else ())


def parameters_of(function: Statement) -> list[Tokens]:
    """In the order in which a call gives them."""
    name, tokens = function_begun_by(function), function.tokens
    starts = (at for at, token in outermost(tokens) if token == "(" and name in tokens[:at])
    items = items_at(tokens, start)[0] if (start := next(starts, 0)) else []
    return [item for item in items if item[-1] not in SELF]


def parameter_name(function: Statement, parameter: Tokens) -> str:
    """Empty for one that is taken apart, or that gathers several arguments."""
    is_plain = not re.search(r"^[{\[*]|\. \. \.", " ".join(parameter))
    names = _names_in(function, parameter[: default_start(function, parameter)]) if is_plain else []
    return names[0] if names else ""


def default_start(function: Statement, parameter: Tokens) -> int:
    """The position of the sign before its default value, or its length."""
    signs = function.language.default_signs
    return next((at for at, token in enumerate(parameter) if token in signs), len(parameter))


@lru_cache(maxsize=2**16)
def function_begun_by(statement: Statement) -> str:
    """The name of the function of which it is the heading, or the whole."""
    if statement.is_a_container or _CONTROL.match(statement.text):
        return ""
    if not statement.children:
        return one_line_function(statement)
    is_a_heading = statement.tokens[-1] == "{" or statement.tokens[0] == "def"
    heading = _HEADING.match(statement.text) if is_a_heading else None
    return heading[1] if heading and is_name(heading[1]) else statement.function or ""


def one_line_function(statement: Statement) -> str:
    """The name of a function whose body is on the line of its heading, or ""."""
    match = _one_line_function(statement)
    return next(filter(None, match.groups())) if match else ""


def is_outside_code(statement: Statement) -> bool:
    """Whether it is at the top of a file or a class, and so runs on load."""
    return all(each.is_a_container for each in statement.above())


@lru_cache(maxsize=2**16)
def _one_line_function(statement: Statement) -> re.Match[str] | None:
    if statement.children or _CONTROL.match(statement.text):
        return None
    return _ONE_LINE_FUNCTION.match(" ".join(token.replace(" ", "") for token in statement.tokens))


def _left_of(statement: Statement) -> Tokens:
    left = statement.tokens[: len(statement.tokens) - len(statement.sides[1])]
    return left if re.fullmatch(statement.language.assignable, " ".join(left)) else []


def _target_at(place: re.Match[str]) -> Target:
    names = re.findall(r"\w+", place[2])
    keys = tuple(re.findall(r"[\[{] (?:: )?\"?([^\]}]*?)\"? ?[\]}]", place[3]))
    if names[0] in SELF and len(names) > 1:
        return Target(names[1], True, tuple(names[2:]), keys)
    return Target(names[0], bool(place[1]), tuple(names[1:]), keys)


def _names_in(statement: Statement, left: Tokens) -> list[str]:
    """Those that a declaration gives, without types and sizes."""
    text = " ".join(left)
    if pattern := re.fullmatch(r"(?:(?:export|const|let|var|val|my|auto|list) )*[(\[{] (.*) [)\]}]", text):
        return [words[-1] for item in pattern[1].split(",") if (words := re.findall(r"\w+", item))]
    text = " ".join(token for _, token in outermost(left)).replace(" : : ", " ").partition(" : ")[0]
    items = [list(filter(is_name, item.split())) for item in re.sub("<.*>", "", text).split(",")]
    return [words[0 if statement.language.name_comes_first else -1] for words in items if words]
