"""A Python module as parts that can be compared, and that run or do not run by themselves."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from copy import copy, deepcopy
from typing import Literal, NamedTuple

from whatifd.replay.workers.startup.blocks import (
    DEFINITIONS,
    FUNCTIONS,
    arms,
    block_starts,
    body_start,
    functions,
    suites,
)

_NOT_IN_PRODUCTION = re.compile(r"__name__ == '__main__'|(typing\.)?TYPE_CHECKING")
_FILE_NAME = re.compile(r"[\w-]+\.\w{1,8}")
_PLAIN_DECORATOR = re.compile("replayable|staticmethod|classmethod|property|cache")


class Part(NamedTuple):
    """One part of a module.

    A `body` runs when its function is entered. A `name` is an import, a variable or a function's signature,
    which matters to the code that uses it. The `rest` runs on import.
    """

    kind: Literal["body", "name", "rest"]
    name: str = ""


class Place(NamedTuple):
    """Where some code is.

    Attributes:
        function: The function whose body holds it, or "" for the import.
        block: The label of the innermost block there, if any.
        is_aside: An ordinary turn does not come here: it is an `except` handler, or a script's own start.
        defines: The name whose definition it is, on import.
    """

    function: str = ""
    block: str = ""
    is_aside: bool = False
    defines: str = ""


class Step(NamedTuple):
    """One statement without those inside it. `condition` is the test that decides whether it runs."""

    text: str
    condition: str
    place: Place


class Outline:
    """Raises `SyntaxError` or `ValueError` for source that is not Python.

    Attributes:
        parts: The steps of each part.
        uses: The places that use each name, import each module inside a function, or name each file.
        imported: The names that imports bind, which mean nothing in another module.
        computed: The names whose definition calls something, and so may matter though nothing uses them.
        headings: Each function's decorators, with the heading of its class if that makes it a tool.
    """

    def __init__(self, source: bytes) -> None:
        self.parts: defaultdict[Part, list[Step]] = defaultdict(list)
        self.uses: defaultdict[str, set[Place]] = defaultdict(set)
        self.imported: set[str] = set()
        self.computed: set[str] = set()
        self.headings: defaultdict[str, str] = defaultdict(str)
        module = ast.parse(source)
        for name, function in functions(module):
            steps = list(self._suite(function, "body", Place(name), "", start=body_start(function)))
            self.parts[Part("body", name)] += steps
            self.headings[name] += " ".join(map(ast.unparse, function.decorator_list))
        self._add_statements(module.body[ast.get_docstring(module) is not None :], "")

    def _add_statements(self, statements: list[ast.stmt], prefix: str) -> None:
        for statement in statements:
            if isinstance(statement, ast.ClassDef):
                self._add_class(statement, prefix)
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                for alias in statement.names:
                    single, name = copy(statement), alias.asname or alias.name.partition(".")[0]
                    single.names = [alias]
                    self.imported.add(name)
                    self._define(name, single)
            elif bound := _name_of(statement):
                self._define(prefix + bound, statement)
                decorators = map(ast.unparse, getattr(statement, "decorator_list", ()))
                # A decorator such as `@agent.tool` puts a function to use without naming it.
                if not all(map(_PLAIN_DECORATOR.search, decorators)):
                    self.uses[bound].add(Place(is_aside=True))
            else:
                self.parts[Part("rest")] += self._steps(statement, Place(), "")

    def _add_class(self, node: ast.ClassDef, prefix: str) -> None:
        name = prefix + node.name
        self._define(name, node)
        methods: list[ast.stmt] = [child for child in node.body if isinstance(child, FUNCTIONS)]
        self._add_statements(methods, f"{name}.")
        if any(ast.unparse(base).endswith("Tool") for base in node.bases):
            for method in methods:
                self.headings[f"{name}.{_name_of(method)}"] += " tool"

    def _define(self, name: str, statement: ast.stmt) -> None:
        self.parts[Part("name", name)] += self._steps(statement, Place(defines=name), "")
        if not isinstance(statement, DEFINITIONS) and any(
            isinstance(n, ast.Call) for n in ast.walk(statement)
        ):
            self.computed.add(name)

    def _suite(
        self, node: ast.AST, field: str, place: Place, condition: str, start: int = 0
    ) -> Iterator[Step]:
        starts, suite = block_starts(node, field), getattr(node, field)
        for position, statement in enumerate(suite[start:], start):
            if position in starts:
                place = place._replace(block=starts[position])
                before = f"after {_test_of(suite[position - 1])}" if position else ""
                condition = before or f"{field} of {_test_of(node)}"
            # A class's methods are parts of their own.
            if not (place.defines and isinstance(statement, FUNCTIONS)):
                yield from self._steps(statement, place, condition)

    def _steps(self, node: ast.AST, place: Place, condition: str) -> Iterator[Step]:
        heading, inner = copy(node), [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
        for field in (*suites(node), "handlers", "cases"):
            setattr(heading, field, [])
        if isinstance(node, FUNCTIONS):  # A framework sends the docstring of a tool to the model.
            vars(heading)["body"] = node.body[: body_start(node)]
        yield from self._expression_steps(heading, place, condition)
        for field in () if isinstance(node, FUNCTIONS) else suites(node):
            is_script = field == "body" and _NOT_IN_PRODUCTION.fullmatch(_test_of(node))
            is_aside = bool(place.is_aside or is_script or isinstance(node, ast.ExceptHandler))
            yield from self._suite(node, field, place._replace(is_aside=is_aside), condition)
        for child in inner:
            yield from self._steps(child, place, condition)

    def _expression_steps(self, code: ast.AST, place: Place, condition: str) -> Iterator[Step]:
        """The body of a lambda and each side of a conditional expression are steps of their own."""
        inner: list[tuple[ast.AST, Place, str]] = []
        if any(map(arms, ast.walk(code))):
            pending = [code := deepcopy(code)]
            for node in pending:
                for field, label in arms(node).items():
                    inner.append(
                        (getattr(node, field), place._replace(block=label), f"{field} {_test_of(node)}")
                    )
                    setattr(node, field, None)
                pending += ast.iter_child_nodes(node)
        for name in _names_in(code, place):
            self.uses[name].add(place)
        yield Step(ast.dump(code), condition, place)
        for arm in inner:
            yield from self._expression_steps(*arm)


def _test_of(node: ast.AST) -> str:
    if isinstance(node, ast.match_case):
        return ast.unparse(node.pattern) + (ast.unparse(node.guard) if node.guard else "")
    return ast.unparse(node.test) if isinstance(node, ast.If | ast.IfExp) else ""


def _names_in(code: ast.AST, place: Place) -> Iterator[str]:
    for node in ast.walk(code):
        match node:
            case ast.Name(id=name, ctx=ast.Load()) | ast.Attribute(attr=name, ctx=ast.Load()):
                yield name
            case ast.alias(name=name) | ast.ImportFrom(module=str(name)) if place.function:
                yield from (f"{module}.py" for module in name.split("."))
            case ast.Constant(value=str(text)) if _FILE_NAME.fullmatch(file := text.rpartition("/")[2]):
                yield file


def _name_of(statement: ast.stmt) -> str | None:
    match statement:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return None
