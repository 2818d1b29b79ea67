"""Following a value from where it is written to where a replay can be seen to use it.

A statement that only stores or hands on a value shows nothing of it. So the value is followed through
variables, fields, tables and the project's own functions, to a statement that acts on it or a branch that it
decides.
"""

import re
from collections.abc import Iterable

from whatifd.experiment.edits import branches, definitions, scopes
from whatifd.experiment.edits.definitions import Target, function_begun_by, is_outside_code, value_start
from whatifd.experiment.edits.programs import Program, Proof, both, either
from whatifd.experiment.edits.scopes import Mention
from whatifd.experiment.edits.statements import Statement, items_at, key_of
from whatifd.experiment.edits.tables import ANY, Bracket, brackets_around, is_option, keys_left

Keys = tuple[str, ...]
"""What leads to the value inside the table that holds it, from the outside. Empty for a plain value."""

_MOST_STEPS = 20
_LOG = re.compile(
    r"^(?:\w+ \. )?_*(?:s?log|logger|logging) \.|^(?:warn|eprintln|error_log)\b|console \. (?:error|warn)"
    r"|System \. err|Console \. Error"
    r"|^(?:\w+ [.:] (?:: )?)?(?:\w*print\w* \(? ?)?(?:os \. |\$ )?(?:stderr|cerr)\b"
    r"|^(?:echo|printf) .* > & 2$",
    re.IGNORECASE,
)
_ERRORS = ("_", "err", "cancel")


class Uses:
    """Finds what would prove that values were used."""

    def __init__(self) -> None:
        self._known: dict[tuple[Statement, int, Keys], Proof] = {}
        self._steps = 0

    def of_token(self, program: Program, statement: Statement, at: int, keys: Keys = ()) -> Proof:
        if (statement, at, keys) not in self._known and self._steps < _MOST_STEPS:
            self._known[statement, at, keys] = set()  # A value that only leads back to itself has no use.
            self._steps += 1
            self._known[statement, at, keys] = self._follow(program, statement, at, keys)
            self._steps -= 1
        return self._known.get((statement, at, keys), set())

    def _follow(self, program: Program, statement: Statement, at: int, keys: Keys) -> Proof:
        if (index := _default_at(statement, at)) is not None:
            return self._of_default(program, statement, index, keys)
        if branches.is_set_up(statement, at):
            return program.reaching(statement)
        is_condition = branches.is_condition(statement)
        if is_condition:
            if branches.has_another_way_in(statement, at, program.statement_at(statement.lines.start - 1)):
                return set()
        elif branches.may_skip(statement, at):
            return set()
        if statement.children and not branches.subject_start(statement):
            ran = program.reaching(statement.children[0])
        else:
            ran = program.reaching(statement)
        is_a_test = is_condition or branches.is_compared(statement, at)
        is_written_here, as_a_field, in_callees = not keys, either([]), []
        for bracket in brackets_around(statement, at, value_start(statement)):
            if bracket.is_an_object:
                keys, readers = self._in_a_field(program, statement, bracket.key, keys)
                as_a_field |= both(_if_in_code(program, statement), readers)
            elif bracket.is_a_table:
                keys = (bracket.key or str(bracket.number), *keys)
            elif bracket.uses_every_entry:
                keys = ()
            elif bracket.is_a_call and not bracket.only_wraps:
                inside = self._in_the_callee(program, bracket, keys)
                if inside is not None and keys:
                    return as_a_field | both(ran, inside)
                if keys and not (any(map(is_option, keys)) or (is_written_here and not is_a_test)):
                    return as_a_field
                in_callees += [] if inside is None or is_condition else [inside]
                keys = ()
        if statement.children or branches.subject_start(statement):
            proof = set() if keys else ran
        else:
            proof = self._of_result(program, statement, at, keys, is_a_test=is_a_test)
        return as_a_field | both(proof, *in_callees)

    def _of_result(
        self, program: Program, statement: Statement, at: int, keys: Keys, *, is_a_test: bool
    ) -> Proof:
        """Of what the statement as a whole makes of the value."""
        targets = [] if program.acts_by_assigning(statement) else definitions.targets_of(statement, at)
        if keys and "{" in statement.tokens[: value_start(statement)]:  # The table is taken apart.
            return self._of_target(program, statement, Target(keys[0]), keys[1:])
        if kept := [each for each in targets if each.name not in _ERRORS]:
            return either(self._of_target(program, statement, each, keys) for each in kept)
        if not (keys or is_a_test):
            return program.reaching(statement)
        if not (function := _returning(statement)):
            return set()
        if not (calls := _calls_of(program, function)):
            return set() if is_a_test else program.reaching(statement)  # A library gets the table.
        return both(program.reaching(statement), self._of_results(calls, keys))

    def _of_target(self, program: Program, definition: Statement, target: Target, keys: Keys) -> Proof:
        ran, keys = _if_in_code(program, definition), (*target.keys, *keys)
        as_a_field: Proof = set()
        for member in reversed(target.members):
            keys, readers = self._in_a_field(program, definition, member, keys)
            as_a_field |= both(ran, readers)
        found = scopes.readers(program, definition, target)
        if function_begun_by(definition):
            return self._of_results([each for each in found if _is_a_call(each)], keys)
        if not found and not is_outside_code(definition) and "(" in definition.tokens and not keys:
            return ran  # The call was made for its effect.
        if target.members and not keys and not found:
            return program.reaching(definition)  # A setting of a library.
        proofs = [as_a_field]
        for each in _without_logs(found):
            if each.program is program and scopes.is_replaced(
                program, definition, target.name, each.statement
            ):
                continue
            comes_after = (
                definition.parent in list(each.statement.above())
                and each.statement.lines.start > definition.lines.start
            )
            proof = self._of_mention(each, keys)
            proofs.append(proof if comes_after else both(ran, proof))
        return either(proofs)

    def _of_mention(self, mention: Mention, keys: Keys) -> Proof:
        left = keys_left(mention.statement, mention.after, keys)
        return set() if left is None else self.of_token(mention.program, mention.statement, mention.at, left)

    def _of_results(self, calls: Iterable[Mention], keys: Keys) -> Proof:
        def past_the_arguments(call: Mention) -> Mention:
            tokens = call.statement.tokens
            if tokens[call.at + 1 : call.at + 2] != ["("]:
                return call
            return call._replace(after=" ".join([*tokens[items_at(tokens, call.at + 1)[1] :], ""]))

        return either(self._of_mention(past_the_arguments(each), keys) for each in calls)

    def _in_a_field(
        self, program: Program, statement: Statement, field: str, keys: Keys
    ) -> tuple[Keys, Proof]:
        """The keys from its object on, and the proof from the field's readers.

        A field that the project does not read is a library's, and is used when its object is.
        """
        named = (
            each for other in program.with_others_holding(field) for each in scopes.mentions(other, field)
        )
        if not any(each.owner and each.statement.lines != statement.lines for each in named):
            return (), set()
        readers = _without_logs(scopes.field_readers(program, statement, field, None))
        return (field, *keys), either(self._of_mention(each, keys) for each in readers)

    def _in_the_callee(self, program: Program, call: Bracket, keys: Keys) -> Proof | None:
        """`None` unless it goes to a known parameter of the project's only function of that name."""
        functions = [
            (other, each)
            for other in program.with_others_holding(call.callee)
            for each in other.naming(call.callee)
            if function_begun_by(each) == call.callee
        ]
        if len(functions) != 1:
            return None
        ((home, function),) = functions
        names = [definitions.parameter_name(function, each) for each in definitions.parameters_of(function)]
        name = call.key or "".join(names[call.number : call.number + 1])
        return self._of_parameter(home, function, name, keys) if name and name in names else None

    def _of_parameter(self, program: Program, function: Statement, name: str, keys: Keys) -> Proof | None:
        """`None` for one that nothing reads."""
        found = scopes.variable_readers(program, function, name)
        found = [
            each for each in found if each.statement is not function or 0 < value_start(function) <= each.at
        ]
        return either(self._of_mention(each, keys) for each in _without_logs(found)) if found else None

    def _of_default(self, program: Program, function: Statement, index: int, keys: Keys) -> Proof:
        """A call must leave the argument out, and the function must use the parameter."""
        parameter = definitions.parameters_of(function)[index]
        name = definitions.parameter_name(function, parameter)
        if any(token in ("{", "[") for token in parameter[definitions.default_start(function, parameter) :]):
            keys = (ANY,)
        function = program.statement_at(function.lines.start) or function  # It may be as it was at the base.
        calls = (
            each.program.reaching(each.statement)
            for each in _calls_of(program, function)
            if _leaves_out(each, index, name) and not branches.may_skip(each.statement, each.at)
        )
        return both(either(calls), (name and self._of_parameter(program, function, name, keys)) or set())


def _if_in_code(program: Program, definition: Statement) -> Proof:
    """That it ran, which needs no proof if it runs on load."""
    return {frozenset()} if is_outside_code(definition) else program.reaching(definition)


def _without_logs(found: list[Mention]) -> list[Mention]:
    """A log line speaks only for a value that nothing else reads."""
    return [each for each in found if not _LOG.search(each.statement.text)] or found


def _default_at(function: Statement, at: int) -> int | None:
    """The number of the parameter whose default value holds that position."""
    if not function_begun_by(function) or 0 < value_start(function) <= at:
        return None
    parameters = definitions.parameters_of(function)
    for bracket in list(brackets_around(function, at, 0))[-1:]:
        index = bracket.number - (
            function.tokens[function.tokens.index("(") + 1 :][:1] in (["self"], ["cls"])
        )
        if 0 <= index < len(parameters) and definitions.default_start(function, parameters[index]) < len(
            parameters[index]
        ):
            return index
    return None


def _returning(statement: Statement) -> Statement | None:
    """The function whose result it may be."""
    is_last = statement.parent and statement.parent.children[-1].lines == statement.lines
    is_a_result = statement.tokens[0] == "return" or (is_last and statement.language.last_value_is_returned)
    return scopes.function_of(statement) if is_a_result else None


def _calls_of(program: Program, function: Statement) -> list[Mention]:
    return list(filter(_is_a_call, scopes.readers(program, function, Target(function_begun_by(function)))))


def _is_a_call(mention: Mention) -> bool:
    return mention.after.startswith("( ") or mention.statement.language.calls_without_brackets


def _leaves_out(call: Mention, index: int, name: str) -> bool:
    tokens = call.statement.tokens
    if tokens[call.at + 1 : call.at + 2] != ["("]:
        return call.statement.language.calls_without_brackets and call.after[:1] in ("", ")", ".", ",", "}")
    arguments = items_at(tokens, call.at + 1)[0]
    keys = [key_of(each) for each in arguments]
    return keys.count("") <= index and name not in keys and not any(each[0] in "*." for each in arguments)
