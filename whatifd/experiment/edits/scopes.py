"""The places that read a variable, a constant or a field, without those that read a namesake."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from whatifd.experiment.edits.definitions import (
    SELF,
    Target,
    added_to,
    bound_by,
    declared_by,
    function_begun_by,
    targets_of,
    value_start,
)
from whatifd.experiment.edits.programs import Program
from whatifd.experiment.edits.statements import Statement

# How a string takes in a variable: $name, {name}, ${text:0:name} or $((name)).
_HOLE = r"(?:[$@]|\{[^{}]*|\$\(\([^)]*)"
IMPORT = re.compile(
    r'(?:import|package|# include) (?![-+:]?=).*|(?:from|use) [\w"].*|from [. \w]+ import .*'
    r'|require (?:\( )?"[^"]*"[ );]*|using (?!\(|\w+ \w+ =).*'
)
_IMPORTS = re.compile(rf"{IMPORT.pattern}|require_\w+ .*|.* = require \(.*")
_READS_NOTHING = re.compile(
    rf"{_IMPORTS.pattern}|export \{{.*|module \. exports = \{{[\w ,]*\}} ?;?|attr_\w+ .*|global .*"
    r"|(?:export |pub )?(?:type|struct|typedef) \w.*"
)


class Mention(NamedTuple):
    """A name in a statement. `before` and `after` are the tokens beside it, or the rest of its string."""

    program: Program
    statement: Statement
    at: int
    before: str
    after: str

    @property
    def owner(self) -> str:
        """The token of which it is a member, or ""."""
        language = self.statement.language
        if re.search(language.own_field, self.before):
            return "self"
        match = re.search(rf"(\w+|[)\]]) (?:[?&!] )*(?:{language.member}) $", self.before[-200:])
        return match[1] if match else ""


@lru_cache(maxsize=2**10)
def mentions(program: Program, name: str) -> list[Mention]:
    """Where it is read. It is not read as a key, as a word in a sentence, or where it is given a value."""
    return [each for statement in program.naming(name) for each in _mentions_in(program, statement, name)]


def _mentions_in(program: Program, statement: Statement, name: str) -> Iterator[Mention]:
    if _READS_NOTHING.fullmatch(statement.text) or (
        name in declared_by(statement) and not value_start(statement)
    ):
        return
    tokens = statement.tokens
    start = 0 if function_begun_by(statement) else value_start(statement)
    if added_to(statement) and is_declared_beside(program, statement, tokens[0]):
        start = 1
    for at, token in enumerate(tokens[start:], start):
        if token == name:
            before, after = (" ".join([*part, ""]) for part in (tokens[:at], tokens[at + 1 :]))
            is_a_key = re.search(r"(?<!\$ )[{(,] $", before) and re.match(r":(?! :)|= ", after)
            is_a_symbol = re.search(r"[\[(,] : $", before) and statement.language.has_symbols
            is_its_heading = at < value_start(statement) and function_begun_by(statement) == name
            if not (is_a_key or is_a_symbol or is_its_heading):
                yield Mention(program, statement, at, before, after)
        elif token.startswith('"'):
            for hole in re.finditer(rf"({_HOLE})\b{name}\b(?!\\?\"\s*:)", token):
                yield Mention(program, statement, at, _spaced(f"${hole[1]}"), _spaced(token[hole.end() :]))


def readers(program: Program, definition: Statement, target: Target) -> list[Mention]:
    """The mentions that may get the value which the definition gives."""
    name, home = target.name, home_of(definition, target.name)
    if function_begun_by(definition) == name:
        home = definition.parent
    if target.is_own_field or (home and home.is_a_container) or definition.text.startswith("func ("):
        return field_readers(program, definition, name, _class_of(definition))
    found = [
        each for each in variable_readers(program, home, name) if _may_follow(each.statement, definition)
    ]
    return found if home else [*found, *_readers_elsewhere(program, name)]


@lru_cache(maxsize=2**10)
def variable_readers(program: Program, home: Statement | None, name: str) -> list[Mention]:
    """In a shell, a variable is read only with its sign, which a function lacks."""
    is_a_function = any(function_begun_by(each) == name for each in program.naming(name))
    return [
        each
        for each in mentions(program, name)
        if home_of(each.statement, name) is home and not each.owner
        if is_a_function or re.search(program.language.before_a_variable, each.before)
    ]


def field_readers(
    program: Program, definition: Statement, name: str, owner: Statement | None
) -> list[Mention]:
    """Of a member of the class `owner`. If others have such a member, a reader must show whose it means."""
    programs = program.with_others_holding(name)
    is_unique = not any(
        _gives_a_field(each, name) and not (owner and _class_of(each) is owner)
        for other in programs
        for each in other.naming(name)
        if each.lines != definition.lines or other is not program
    )

    def reads_it(mention: Mention) -> bool:
        is_inside = owner in list(mention.statement.above())
        if mention.owner:
            is_named = owner and (is_inside if mention.owner in SELF else mention.owner in owner.tokens)
            return bool(is_named) or is_unique
        if home := home_of(mention.statement, name):
            return home is owner
        is_inherited = is_unique and name in declared_by(definition)
        return (is_inside or is_inherited) and not _declares_at_the_top(mention.program, name)

    return [each for other in programs for each in mentions(other, name) if reads_it(each)]


@lru_cache(maxsize=2**16)
def home_of(statement: Statement, name: str) -> Statement | None:
    """The heading of the innermost block that has a variable of that name. `None` stands for the file."""
    if name in bound_by(statement):
        return statement
    for block in statement.above():
        if block.is_a_container:
            own = [] if block.tokens[-1] == "(" else block.children
        elif statement.language.assigning_declares:
            own = list(block.within()) if function_begun_by(block) else []
        else:
            own = [each for each in block.children if each.lines.start <= statement.lines.start]
        if name in bound_by(block) or any(name in declared_by(each) for each in own):
            return block
    return None


def is_declared_beside(program: Program, statement: Statement, name: str) -> bool:
    """Whether the statement's own function declares the variable, so that no caller can be reading it."""
    home, function = home_of(statement, name), function_of(statement)
    return any(
        name in declared_by(each) and function_of(each) is function and home_of(each, name) is home
        for each in program.naming(name)
    )


def function_of(statement: Statement) -> Statement | None:
    return next(filter(function_begun_by, statement.above()), None)


def is_replaced(program: Program, definition: Statement, name: str, use: Statement) -> bool:
    """Whether a statement between the two may give the variable a value that owes nothing to this one."""
    return any(
        targets_of(each, 0) == [Target(name)]
        and each.tokens[value_start(each) - 2 : value_start(each)] in ([name, "="], [name, ":="])
        and not any(_mentions_in(program, each, name))
        and function_of(each) is function_of(definition)
        and home_of(each, name) is home_of(definition, name)
        and definition.parent in (None, *each.above())
        and not (each.parent and each.parent.ends_in_an_exit and each.parent not in use.above())
        for each in program.naming_between(name, definition, use)
    )


def _may_follow(use: Statement, definition: Statement) -> bool:
    """In one function, an earlier statement can do so only in a loop."""
    is_earlier = use.lines == definition.lines or use.lines.start < definition.lines.start
    if not is_earlier or function_of(use) is not function_of(definition) or function_begun_by(use):
        return True
    return any(each.is_a_loop and each in (use, *use.above()) for each in definition.above())


def _readers_elsewhere(program: Program, name: str) -> Iterator[Mention]:
    """In files with no such name of their own. If a third has one, they must import this file."""
    others = program.with_others_holding(name)[1:]
    rivals = [each for each in others if _declares_at_the_top(each, name)]
    module = {program.path.stem, program.path.parent.name}
    for other in others:
        imports = {
            word
            for e in other.statements
            if _IMPORTS.fullmatch(e.text)
            for word in re.findall(r"\w+", e.text)
        }
        is_beside = other.path.parent == program.path.parent and all(
            e.path.parent != other.path.parent for e in rivals
        )
        if other not in rivals and (not rivals or is_beside or module & imports):
            yield from variable_readers(other, None, name)
            yield from (
                each for each in mentions(other, name) if each.owner and each.owner in module | imports
            )


def _declares_at_the_top(program: Program, name: str) -> bool:
    return any(
        name in declared_by(each) and not home_of(each, name) and not _IMPORTS.fullmatch(each.text)
        for each in program.naming(name)
    )


def _gives_a_field(statement: Statement, name: str) -> bool:
    is_a_member = name in declared_by(statement) and statement.parent and statement.parent.is_a_container
    is_set = re.search(rf"(?:[{{(,.@]|->) {name} [:=] (?!: )", statement.text)
    is_passed_on = re.search(rf"\b{name} [:=] (?:[\w$]+ (?:\.|->)? ?)*\b{name}\b", statement.text)
    return bool(is_a_member or (is_set and not is_passed_on and not function_begun_by(statement)))


def _class_of(statement: Statement) -> Statement | None:
    return next((each for each in statement.above() if each.is_a_container), None)


def _spaced(code: str) -> str:
    return "".join(f"{token} " for token in re.findall(r"""["']\w+["']|\w+|->|\S""", code)).replace("'", '"')
