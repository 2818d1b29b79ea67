"""Naming the functions of a module, in the same way for the worker and for the main process."""

import ast
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef


def functions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, Function]]:
    """Each function and method at any depth, the outer ones first, with a name such as `Shop.refund`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Function):
            yield prefix + child.name, child
        if isinstance(child, Function | ast.ClassDef):
            yield from functions(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from functions(child, prefix)


def body_start(function: Function) -> int:
    """The position of the first statement after the docstring."""
    return int(ast.get_docstring(function, clean=False) is not None)
