"""Following a value from where it is written to where a replay can be seen to use it.

A statement that only stores or hands on a value shows nothing of it. So the value is followed through
variables, fields, tables and the project's own functions, to a statement that acts on it or a branch that it
decides.
"""

import re

from whatifd.experiment.edits import branches, calls, definitions, scopes
from whatifd.experiment.edits.definitions import ANY, Target, is_outside_code, value_start
from whatifd.experiment.edits.programs import Program, Proof, both, either
from whatifd.experiment.edits.retries import counts_retries
from whatifd.experiment.edits.scopes import Mention
from whatifd.experiment.edits.statements import Statement
from whatifd.experiment.edits.tables import brackets_around, is_option, keys_left

Keys = tuple[str, ...]
"""What leads to the value inside the table that holds it, from the outside. Empty for a plain value."""

_MOST_STEPS = 20
_MOST_READERS = 32
_MOST_FOLLOWED = 200
_LOG = re.compile(
    r"^(?:\w+ \. )?_*(?:s?log|logger|logging) \.|^(?:warn|eprintln|error_log)\b|console \. (?:error|warn)"
    r"|System \. err|Console \. Error"
    r"|^(?:\w+ [.:] (?:: )?)?(?:\w*print\w* \(? ?)?(?:os \. |\$ )?(?:stderr|cerr)\b"
    r"|^(?:echo|printf) .* > & 2$",
    re.IGNORECASE,
)
# A call that gives only these was made for its effect.
_NOT_RESULTS = ("_", "err", "cancel")


class Uses:
    """Finds what would prove that a value was used. No replay shows that fewer retries are enough."""

    def __init__(self, *, is_lowered: bool) -> None:
        self._is_lowered = is_lowered
        self._known: dict[tuple[Statement, int, Keys], Proof] = {}
        self._steps = 0

    def of_token(self, program: Program, statement: Statement, at: int, keys: Keys = ()) -> Proof:
        may_go_on = self._steps < _MOST_STEPS and len(self._known) < _MOST_FOLLOWED
        if (statement, at, keys) not in self._known and may_go_on:
            self._known[statement, at, keys] = set()  # A value that only leads back to itself has no use.
            self._steps += 1
            self._known[statement, at, keys] = self._follow(program, statement, at, keys)
            self._steps -= 1
        return self._known.get((statement, at, keys), set())

    def _follow(self, program: Program, statement: Statement, at: int, keys: Keys) -> Proof:
        """Outwards through the brackets around the token, and then to what the statement does."""
        if self._is_lowered and counts_retries(statement, at):
            return set()
        if (number := calls.default_at(statement, at)) is not None:
            return self._of_default(program, statement, number, keys)
        if branches.is_set_up(statement, at):
            return program.reaching(statement)
        if branches.is_in_doubt(statement, at, program.statement_at(statement.lines.start - 1)):
            return set()
        ran = _taking_effect(program, statement)
        is_a_test = branches.is_condition(statement) or branches.is_compared(statement, at)
        # A table that is written out in a call to a library is that call's options.
        may_be_options = not (keys or is_a_test)
        by_fields: Proof = set()
        in_callees: list[Proof] = []
        for bracket in brackets_around(statement, at, value_start(statement)):
            if bracket.is_an_object:
                keys, proof = self._in_a_field(program, statement, bracket.key, keys)
                by_fields |= proof
            elif bracket.is_a_table:
                keys = (bracket.key or str(bracket.number), *keys)
            elif bracket.uses_every_entry:
                keys = ()
            elif bracket.is_a_call and not bracket.only_wraps:
                if readers := calls.readers_of_argument(program, bracket):
                    in_callees.append(self._of_mentions(readers, keys))
                if keys and readers:
                    return by_fields | both(ran, *in_callees)
                if keys and not (may_be_options or any(map(is_option, keys))):
                    return by_fields
                keys = ()
        if statement.children or branches.subject_start(statement):
            return by_fields if keys else by_fields | both(ran, *in_callees)
        proof = self._of_result(program, statement, at, keys, is_a_test=is_a_test)
        return by_fields | both(proof, *in_callees)

    def _of_result(
        self, program: Program, statement: Statement, at: int, keys: Keys, *, is_a_test: bool
    ) -> Proof:
        """Of what the statement stores, returns or acts on. A table or a comparison is never acted on."""
        if definitions.one_line_function(statement):
            return self._of_mentions(calls.calls_of(program, statement), keys)
        if keys and "{" in statement.tokens[: value_start(statement)]:  # The table is taken apart.
            return self._of_target(program, statement, Target(keys[0]), keys[1:])
        if targets := _stores(program, statement, at):
            return either(self._of_target(program, statement, each, keys) for each in targets)
        ran, function = program.reaching(statement), calls.function_returning(statement)
        callers = calls.calls_of(program, function) if function else []
        only_store_it = all(_stores(each.program, each.statement, each.at) for each in callers)
        if callers and (keys or is_a_test or only_store_it):
            return both(ran, self._of_mentions(callers, keys))
        return set() if is_a_test or (keys and not function) else ran

    def _of_target(self, program: Program, definition: Statement, target: Target, keys: Keys) -> Proof:
        ran, keys = _if_in_code(program, definition), (*target.keys, *keys)
        proofs = []
        for member in reversed(target.members):
            keys, proof = self._in_a_field(program, definition, member, keys)
            proofs.append(proof)
        found = scopes.readers(program, definition, target)
        is_for_effect = target.members or ("(" in definition.tokens and not is_outside_code(definition))
        if is_for_effect and not (found or keys):
            return program.reaching(definition)
        for each in _without_logs(found):
            use, proof = each.statement, self._of_mention(each, keys)
            may_be_replaced = proof and each.program is program
            if not (may_be_replaced and scopes.is_replaced(program, definition, target.name, use)):
                is_later_in_its_block = definition.parent in list(use.above()) and _is_after(use, definition)
                proofs.append(proof if is_later_in_its_block else both(ran, proof))
        return either(proofs)

    def _of_mentions(self, found: list[Mention], keys: Keys) -> Proof:
        return either(self._of_mention(each, keys) for each in _without_logs(found))

    def _of_mention(self, mention: Mention, keys: Keys) -> Proof:
        left = keys_left(mention.statement, mention.after, keys)
        return set() if left is None else self.of_token(mention.program, mention.statement, mention.at, left)

    def _in_a_field(self, program: Program, setter: Statement, field: str, keys: Keys) -> tuple[Keys, Proof]:
        """The keys from its object on, and the proof from the field's readers.

        A field that the project does not read is a library's, and is used when its object is.
        """
        named = (e for other in program.with_others_holding(field) for e in scopes.mentions(other, field))
        if not any(each.owner and each.statement.lines != setter.lines for each in named):
            return (), set()
        proof = self._of_mentions(scopes.field_readers(program, setter, field, None), keys)
        return (field, *keys), both(_if_in_code(program, setter), proof)

    def _of_default(self, program: Program, function: Statement, number: int, keys: Keys) -> Proof:
        """A call must leave the argument out, and the function must use the parameter."""
        parameter = definitions.parameters_of(function)[number]
        name = definitions.parameter_name(function, parameter)
        if {"{", "["} & {*parameter[definitions.default_start(function, parameter) :]}:
            keys = (ANY,)
        function = program.statement_at(function.lines.start) or function  # It may be as it was at the base.
        without_it = either(
            each.program.reaching(each.statement)
            for each in calls.calls_of(program, function)
            if calls.leaves_out(each, number, name) and not branches.may_skip(each.statement, each.at)
        )
        return both(without_it, self._of_mentions(calls.readers_of_parameter(program, function, name), keys))


def _taking_effect(program: Program, statement: Statement) -> Proof:
    """A heading takes effect in its block, and a condition also in what runs when it does not hold."""
    if not statement.children or branches.subject_start(statement):
        return program.reaching(statement)
    entered = program.reaching(statement.children[0])
    others = branches.otherwise(statement, program.statements)
    return both(entered, either(map(program.reaching, others))) if others else entered


def _stores(program: Program, statement: Statement, at: int) -> list[Target]:
    if program.acts_by_assigning(statement):
        return []
    if (target := definitions.added_to(statement)) and scopes.is_declared_beside(
        program, statement, target.name
    ):
        return [target]
    return [each for each in definitions.targets_of(statement, at) if each.name not in _NOT_RESULTS]


def _if_in_code(program: Program, definition: Statement) -> Proof:
    """That it ran, which needs no proof if it runs on load."""
    return {frozenset()} if is_outside_code(definition) else program.reaching(definition)


def _is_after(statement: Statement, other: Statement) -> bool:
    return statement.lines.start > other.lines.start


def _without_logs(found: list[Mention]) -> list[Mention]:
    """A log line speaks only for a value that nothing else reads."""
    return ([each for each in found if not _LOG.search(each.statement.text)] or found)[:_MOST_READERS]
