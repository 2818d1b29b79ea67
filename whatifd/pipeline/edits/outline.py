"""A Python module as parts that can be compared, and that run or do not run by themselves."""

import ast
from collections import defaultdict
from copy import copy
from typing import Literal, NamedTuple

from whatifd.replay.worker.functions import Function, body_start, functions


class Part(NamedTuple):
    """One part of a module.

    A `body` runs when its function is entered. A `name` is an import, a variable or a function's signature,
    which matters to the code that uses it. The `rest` runs on import.
    """

    kind: Literal["body", "name", "rest"]
    name: str = ""


class Outline:
    """Raises `SyntaxError` or `ValueError` for source that is not Python.

    Attributes:
        parts: The code of each part, without comments or layout.
        uses: The names that each function's body uses, and under "" those that the import uses.
        imported: The names that imports bind, which mean nothing in another module.
        tools: The functions that are marked `@replayable`.
    """

    def __init__(self, source: bytes) -> None:
        self.parts: defaultdict[Part, list[str]] = defaultdict(list)
        self.uses: defaultdict[str, set[str]] = defaultdict(set)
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
                    self.uses[""].add(bound)
            else:
                self._add(Part("rest"), [statement])

    def _add(self, part: Part, statements: list[ast.stmt], *, user: str = "") -> None:
        self.parts[part] += map(ast.dump, statements)
        self.uses[user] |= {
            node.id if isinstance(node, ast.Name) else node.attr
            for statement in statements
            for node in ast.walk(statement)
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
        }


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
