"""The functions and blocks of a module, named alike where it runs and in the main process."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Union

Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]  # noqa: UP007

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
_BRANCHING = {"If", "For", "AsyncFor", "While", "ExceptHandler", "match_case"}
_JUMPS = (ast.Return, ast.Break, ast.Continue, ast.Raise)
_ARMS: dict[type, list[str]] = {
    ast.Lambda: ["body"],
    ast.IfExp: ["body", "orelse"],
    ast.ListComp: ["elt"],
    ast.SetComp: ["elt"],
    ast.GeneratorExp: ["elt"],
    ast.DictComp: ["key", "value"],
}


def functions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, Function]]:
    """Each function and method at any depth, the outer ones first, with a name such as `Shop.refund`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, FUNCTIONS):
            yield prefix + child.name, child
        if isinstance(child, DEFINITIONS):
            yield from functions(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from functions(child, prefix)


def body_start(function: Function) -> int:
    """The position of the first statement after the docstring."""
    return int(ast.get_docstring(function, clean=False) is not None)


def suites(node: ast.AST) -> dict[str, list[ast.stmt]]:
    """The node's own lists of statements, by field."""
    found = {field: getattr(node, field, None) for field in ("body", "orelse", "finalbody")}
    return {field: suite for field, suite in found.items() if suite and isinstance(suite, list)}


def block_starts(node: ast.AST, field: str) -> dict[int, str]:
    """The label of each block in a suite, by its position.

    A block is code that may be passed over: a branch, or what follows a statement that may jump away.
    """
    suite: list[ast.stmt] = getattr(node, field)
    starts = [0] if type(node).__name__ in _BRANCHING or field == "orelse" else []
    starts += [position for position, statement in enumerate(suite[:-1], 1) if _may_jump(statement)]
    return {start: f"{suite[start].lineno}.{suite[start].col_offset}" for start in starts}


def arms(node: ast.AST) -> dict[str, ast.expr]:
    """Each part of an expression that may be passed over, by its label."""
    found: list[ast.expr] = []
    if isinstance(node, ast.BoolOp):
        found = [] if _is_default(node) else node.values[1:]
    elif type(node) in _ARMS:
        found = [getattr(node, field) for field in _ARMS[type(node)]]
    return {f"{arm.lineno}.{arm.col_offset}-{arm.end_lineno}.{arm.end_col_offset}": arm for arm in found}


def replace_arm(node: ast.AST, arm: ast.expr, new: ast.expr) -> None:
    for field, value in ast.iter_fields(node):
        if value is arm:
            setattr(node, field, new)
        elif isinstance(value, list) and arm in value:
            value[value.index(arm)] = new


def falls_back_from_change(node: ast.AST) -> bool:
    """As in `config.model or "gpt-4o"`. Production uses the second, and a replay may not."""
    is_or = isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or)
    return is_or and getattr(vars(node)["values"][0], "attr", "") in ("system_prompt", "model")


def _is_default(node: ast.BoolOp) -> bool:
    """As in `text or ""`."""
    _, second, *rest = node.values
    is_literal = not rest and (isinstance(second, ast.Constant) or ast.unparse(second) in ("[]", "{}"))
    return isinstance(node.op, ast.Or) and is_literal and not falls_back_from_change(node)


def _may_jump(statement: ast.stmt) -> bool:
    is_compound = hasattr(statement, "cases") or hasattr(statement, "body")
    if isinstance(statement, DEFINITIONS) or not is_compound:
        return isinstance(statement, _JUMPS)
    return any(isinstance(node, _JUMPS) for node in ast.walk(statement))
