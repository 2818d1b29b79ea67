"""A Python module as parts that can be compared, and that run or do not run by themselves."""

import ast
from collections import defaultdict
from collections.abc import Callable
from copy import copy
from typing import Any, Literal, NamedTuple

from whatifd.replay.workers.functions import Function, body_start, branches, functions


class Part(NamedTuple):
    """One part of a module.

    A `body` runs when its function is entered. A `name` is an import, a variable or a function's signature,
    which matters to the code that uses it. The `rest` runs on import.
    """

    kind: Literal["body", "name", "rest"]
    name: str = ""


class Place(NamedTuple):
    """A function's body, or "" for the import, and the first line of the innermost branch there, or 0."""

    function: str
    branch: int = 0


class Outline:
    """Raises `SyntaxError` or `ValueError` for source that is not Python.

    Attributes:
        parts: The statements of each part.
        uses: The places that use each name.
        imported: The names that imports bind, which mean nothing in another module.
        tools: The functions that are marked `@replayable`.
    """

    def __init__(self, source: bytes) -> None:
        self.parts: defaultdict[Part, list[ast.stmt]] = defaultdict(list)
        self.uses: defaultdict[str, set[Place]] = defaultdict(set)
        self.imported: set[str] = set()
        self.tools: set[str] = set()
        module = ast.parse(source)
        found = list(functions(module))
        for name, function in reversed(found):  # Inner ones first, so that no outer one holds their code.
            start = body_start(function)
            self._add(Part("body", name), function.body[start:], user=name)
            decorators = [ast.unparse(decorator) for decorator in function.decorator_list]
            if any("replayable" in decorator for decorator in decorators):
                self.tools.add(name)
            # A framework sends the docstring of a tool to the model.
            function.body = function.body[:start] if decorators else []
        self._add_statements(module.body[ast.get_docstring(module) is not None :], "")

    def _add_statements(self, statements: list[ast.stmt], prefix: str) -> None:
        for statement in statements:
            if isinstance(statement, ast.ClassDef):
                header = copy(statement)
                header.body = [child for child in statement.body if not isinstance(child, Function)]
                self._add(Part("name", prefix + statement.name), [header])
                methods: list[ast.stmt] = [child for child in statement.body if isinstance(child, Function)]
                self._add_statements(methods, f"{prefix}{statement.name}.")
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                for alias in statement.names:
                    single, name = copy(statement), alias.asname or alias.name.partition(".")[0]
                    single.names = [alias]
                    self.imported.add(name)
                    self._add(Part("name", name), [single])
            elif bound := _name_of(statement):
                self._add(Part("name", prefix + bound), [statement])
                if isinstance(statement, Function) and _may_register(statement):
                    self.uses[bound].add(Place(""))
            else:
                self._add(Part("rest"), [statement])

    def _add(self, part: Part, statements: list[ast.stmt], *, user: str = "") -> None:
        self.parts[part] += statements
        pending: list[tuple[ast.AST, int]] = [(statement, 0) for statement in statements]
        while pending:
            node, branch = pending.pop()
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                self.uses[node.id if isinstance(node, ast.Name) else node.attr].add(Place(user, branch))
            inner: dict[ast.AST, int] = {
                child: block[0].lineno for block in branches(node).values() for child in block
            }
            pending += [(child, inner.get(child, branch)) for child in ast.iter_child_nodes(node)]


def differ(old: Any, new: Any, is_taken: Callable[[int], bool] = bool) -> bool:
    """Whether two pieces of syntax differ, outside the new one's branches that were not taken."""
    pending = [(old, new)]
    while pending:
        old, new = pending.pop()
        if type(old) is not type(new) or (isinstance(new, list) and len(old) != len(new)):
            return True
        if isinstance(new, list):
            pending += zip(old, new, strict=True)
        elif isinstance(new, ast.AST):
            passed = [field for field, block in branches(new).items() if not is_taken(block[0].lineno)]
            pending += [(getattr(old, f), value) for f, value in ast.iter_fields(new) if f not in passed]
        elif old != new:
            return True
    return False


def _name_of(statement: ast.stmt) -> str | None:
    match statement:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return None


def _may_register(function: Function) -> bool:
    """A decorator such as `@agent.tool` puts a function to use without naming it."""
    inert = ("replayable", "staticmethod", "classmethod", "property", "cache")
    return any(not any(word in ast.unparse(d) for word in inert) for d in function.decorator_list)
