"""The project's own functions: where they are called, and which parameter gets which argument."""

from whatifd.experiment.edits import scopes
from whatifd.experiment.edits.definitions import (
    Target,
    default_start,
    function_begun_by,
    parameter_name,
    parameters_of,
    value_start,
)
from whatifd.experiment.edits.programs import Program
from whatifd.experiment.edits.scopes import Mention
from whatifd.experiment.edits.statements import Statement, items_at, key_of
from whatifd.experiment.edits.tables import Bracket, brackets_around


def calls_of(program: Program, function: Statement) -> list[Mention]:
    """In each, `after` begins past the arguments. A function that is only passed on is not called."""
    found = []
    for each in scopes.readers(program, function, Target(function_begun_by(function))):
        if _has_arguments(each):
            tokens = each.statement.tokens
            found.append(each._replace(after=" ".join([*tokens[items_at(tokens, each.at + 1)[1] :], ""])))
        elif each.after.startswith("( ") or each.statement.language.calls_without_brackets:
            found.append(each)
    return found


def leaves_out(call: Mention, number: int, name: str) -> bool:
    """Whether it surely gives no argument for the parameter of that number and name."""
    if not _has_arguments(call):
        return call.after[:1] in ("", ")", ".", ",", "}")
    arguments = items_at(call.statement.tokens, call.at + 1)[0]
    keys = [key_of(each) for each in arguments]
    is_spread = any(each[0] in ("*", ".") for each in arguments)
    return keys.count("") <= number and name not in keys and not is_spread


def readers_of_argument(program: Program, call: Bracket) -> list[Mention]:
    """Empty unless it goes to a plain parameter of the project's only function of that name."""
    functions = [
        (other, each)
        for other in program.with_others_holding(call.callee)
        for each in other.naming(call.callee)
        if function_begun_by(each) == call.callee
    ]
    if len(functions) != 1:
        return []
    ((home, function),) = functions
    names = [parameter_name(function, each) for each in parameters_of(function)]
    name = call.key or "".join(names[call.number : call.number + 1])
    return readers_of_parameter(home, function, name) if name in names else []


def readers_of_parameter(program: Program, function: Statement, name: str) -> list[Mention]:
    found = scopes.variable_readers(program, function, name)
    return [each for each in found if each.statement is not function or _is_in_the_body(function, each.at)]


def default_at(function: Statement, at: int) -> int | None:
    """The number of the parameter that holds that position, if it has a default value."""
    if not function_begun_by(function) or _is_in_the_body(function, at):
        return None
    if not (brackets := list(brackets_around(function, at, 0))):
        return None
    number = brackets[-1].number - any(f"( {word} ," in function.text for word in ("self", "cls"))
    parameter = next((each for n, each in enumerate(parameters_of(function)) if n == number), [])
    return number if default_start(function, parameter) < len(parameter) else None


def function_returning(statement: Statement) -> Statement | None:
    """The function whose result it may be."""
    is_last = statement.parent and statement.parent.children[-1].lines == statement.lines
    is_a_result = statement.tokens[0] == "return" or (is_last and statement.language.last_value_is_returned)
    return scopes.function_of(statement) if is_a_result else None


def _has_arguments(call: Mention) -> bool:
    return call.statement.tokens[call.at + 1 : call.at + 2] == ["("]


def _is_in_the_body(function: Statement, at: int) -> bool:
    """Only a one-line function has a body among its own tokens."""
    return 0 < value_start(function) <= at
