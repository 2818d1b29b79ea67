"""A Python module without what changes nothing when it runs: docstrings, type hints and plain log lines.

Each statement keeps its position, since the marks of a replay are named by position.
"""

import ast
import re

from whatifd.replay.workers.startup.blocks import DEFINITIONS, FUNCTIONS, Function, functions, suites

_LOG_CALL = re.compile(r"(self\.)?_*(log|logger|logging)\.(debug|info|warning|error|exception)", re.I)
_CONDITIONAL = (ast.BoolOp, ast.IfExp, ast.Lambda, ast.comprehension)
_LOG_OPTIONS = ("exc_info", "stack_info", "stacklevel")


def simplify(module: ast.Module) -> dict[str, list[ast.expr]]:
    """Change the module in place. Gives the docstring and hints of each definition, by its own name.

    A framework may send those to the model. The hints of a class's fields stay, since they may be enforced.
    """
    known = bound_names(module) | _attributes_set(module)
    _rewrite(module, known, {})
    for _, function in functions(module):
        first_bound = {name.arg: 0 for name in _parameters(function)}
        for node in _own_nodes(function):
            if name := _bound_by(node):
                first_bound[name] = min(line := vars(node)["lineno"], first_bound.get(name, line))
        _rewrite(function, known, first_bound)
    notes: dict[str, list[ast.expr]] = {}
    for node in ast.walk(module):
        if isinstance(node, DEFINITIONS):
            notes.setdefault(node.name, []).extend(_take_notes(node))
    return notes


def bound_names(scope: ast.Module | Function) -> set[str]:
    """The variables of a function, or the variables and imports of a module."""
    nodes = _own_nodes(scope)
    names = set(filter(None, map(_bound_by, nodes)))
    if isinstance(scope, ast.Module):
        return names | {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    shared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    return (names | {parameter.arg for parameter in _parameters(scope)}) - shared


def _own_nodes(scope: ast.Module | Function) -> list[ast.AST]:
    nodes: list[ast.AST] = list(scope.body)
    for node in nodes:
        nodes += () if isinstance(node, DEFINITIONS) else ast.iter_child_nodes(node)
    return nodes


def _bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.ExceptHandler(name=str(name)):
            return name
    return None


def _attributes_set(module: ast.Module) -> set[str]:
    attributes = (node for node in ast.walk(module) if isinstance(node, ast.Attribute))
    return {ast.unparse(node) for node in attributes if isinstance(node.ctx, ast.Store)}


def _parameters(function: Function) -> list[ast.arg]:
    return [node for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)]


def _rewrite(scope: ast.Module | Function, known: set[str], first_bound: dict[str, int]) -> None:
    owners = [node for node in _own_nodes(scope) if not isinstance(node, DEFINITIONS)]
    for suite in (suite for node in (scope, *owners) for suite in suites(node).values()):
        for position, statement in enumerate(suite):
            if isinstance(statement, ast.AnnAssign) and statement.value:
                suite[position] = ast.copy_location(
                    ast.Assign([statement.target], statement.value), statement
                )
            elif isinstance(statement, ast.Expr) and _is_plain_log(
                statement, known, first_bound, suite[max(position - 1, 0) : position + 2]
            ):
                suite[position] = ast.copy_location(ast.Pass(), statement)


def _is_plain_log(
    statement: ast.stmt, known: set[str], first_bound: dict[str, int], near: list[ast.stmt]
) -> bool:
    """A log line that only shows text, names that exist by then, and what a line beside it reads anyway.

    Anything more could raise.
    """

    def is_plain(value: ast.expr) -> bool:
        match value:
            case ast.JoinedStr(values=values):
                return all(map(is_plain, values))
            case ast.FormattedValue(value=inner, format_spec=None):
                return is_plain(inner)
            case ast.Name(id=name) if name in first_bound:
                return first_bound[name] < statement.lineno
            case ast.Attribute() | ast.Subscript() if any(
                _surely_reads(other, value) for other in near if other is not statement
            ):
                return True
        return isinstance(value, ast.Constant) or ast.unparse(value) in known

    match statement:
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=logger) as method) as call):
            values = [logger, *call.args, *(keyword.value for keyword in call.keywords)]
            is_accepted = "structlog" in known or all(each.arg in _LOG_OPTIONS for each in call.keywords)
            return (
                is_accepted and bool(_LOG_CALL.fullmatch(ast.unparse(method))) and all(map(is_plain, values))
            )
    return False


def _surely_reads(statement: ast.stmt, value: ast.expr) -> bool:
    """Whether it reads that attribute or item on every way through it, and sets nothing that it has."""
    nodes, own = list(ast.walk(statement)), list(ast.walk(value))
    names = {node.id for node in own if isinstance(node, ast.Name)}
    return (
        isinstance(statement, ast.Assign | ast.Expr | ast.Return)
        and not _LOG_CALL.match(ast.unparse(statement))
        and not any(isinstance(node, ast.Call) for node in own)
        and not any(isinstance(node, _CONDITIONAL) or _bound_by(node) in names for node in nodes)
        and ast.dump(value) in (ast.dump(node) for node in nodes if type(node) is type(value))
    )


def _take_notes(node: Function | ast.ClassDef) -> list[ast.expr]:
    notes: list[ast.expr | None] = []
    if (docstring := ast.get_docstring(node)) is not None:
        notes.append(ast.Constant(docstring))
        node.body = node.body[1:] or [ast.copy_location(ast.Pass(), node.body[0])]
    if isinstance(node, FUNCTIONS):
        notes += [node.returns, *(parameter.annotation for parameter in _parameters(node))]
        node.returns = None
        for parameter in _parameters(node):
            parameter.annotation = None
        for call in (each for each in ast.walk(node.args) if isinstance(each, ast.Call)):
            notes += [keyword.value for keyword in call.keywords if keyword.arg == "description"]
            call.keywords = [keyword for keyword in call.keywords if keyword.arg != "description"]
    return list(filter(None, notes))
