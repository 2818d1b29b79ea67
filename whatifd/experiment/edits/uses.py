"""The statements that use a constant."""

from collections.abc import Iterator

from whatifd.experiment.edits.branches import is_idle, may_skip
from whatifd.experiment.edits.constants import constant_set_by, picks_another, reads, sets
from whatifd.experiment.edits.programs import Program
from whatifd.experiment.edits.statements import Statement


def uses_of(start: Program, statement: Statement, lead: str) -> Iterator[tuple[Program, Statement, str]]:
    """Of a constant, directly or through other constants, each with the name that it reads."""
    pending, seen = [(start, statement)], {statement}
    for home, definition in pending:
        name = constant_set_by(definition)
        for program, reader in _readers(home, name, definition) if name else ():
            if reader not in seen:
                seen.add(reader)
                may_miss = may_skip(reader, name) or picks_another(reader, name, statement, lead)
                if constant_set_by(reader) and not may_miss:
                    pending.append((program, reader))
                else:
                    yield program, reader, name


def _readers(home: Program, name: str, definition: Statement) -> list[tuple[Program, Statement]]:
    """In this file, or else in those of its language that have no such name of their own."""

    def within(program: Program) -> list[tuple[Program, Statement]]:
        others = (each for each in program.statements if each is not definition and not is_idle(each))
        return [(program, each) for each in others if reads(each, name)]

    if (own := within(home)) or "." in definition.sides[0]:
        return own
    holders = (home.project[path] for path in home.project.holding(name) if path != home.path)
    return [
        reader
        for program in holders
        if program.language == home.language and not any(sets(each, name) for each in program.statements)
        for reader in within(program)
    ]
