"""The functions and branches of a module, named alike for the worker and for the main process."""

import ast
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef

_BRANCHES: dict[type, tuple[str, ...]] = {
    **dict.fromkeys((ast.If, ast.For, ast.AsyncFor, ast.While), ("body", "orelse")),
    **dict.fromkeys((ast.ExceptHandler, ast.match_case), ("body",)),
}


def functions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, Function]]:
    """Each function and method at any depth, the outer ones first, with a name such as `Shop.refund`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Function):
            yield prefix + child.name, child
        if isinstance(child, Function | ast.ClassDef):
            yield from functions(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from functions(child, prefix)


def branches(node: ast.AST) -> dict[str, list[ast.stmt]]:
    """The node's own blocks that may be passed over, by field. Each is known by its first line."""
    fields = _BRANCHES.get(type(node), ())
    return {field: block for field in fields if (block := getattr(node, field))}


def body_start(function: Function) -> int:
    """The position of the first statement after the docstring."""
    return int(ast.get_docstring(function, clean=False) is not None)
