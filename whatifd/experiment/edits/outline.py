"""A Python module as parts that can be compared, and that run or do not run by themselves."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from copy import copy, deepcopy
from functools import cached_property
from pathlib import PurePath
from typing import Literal, NamedTuple

from whatifd.experiment.edits.plain import bound_names, simplify
from whatifd.replay.workers.startup.blocks import (
    DEFINITIONS,
    FUNCTIONS,
    arms,
    block_starts,
    falls_back_from_change,
    functions,
    replace_arm,
    suites,
)

_NOT_IN_PRODUCTION = re.compile(r"__name__ == '__main__'|(typing\.)?TYPE_CHECKING")
FALLBACK = "the change sets nothing"
_FILE_NAME = re.compile(r"[\w-]+\.\w{1,8}")
_PLAIN_DECORATOR = re.compile("replayable|staticmethod|classmethod|property|cache")


class Part(NamedTuple):
    """One part of a module.

    A `body`, with the parameters, runs when its function is entered. A `name` is an import, a variable or a
    definition's heading, which matters to the code that uses it. `notes` are a definition's docstring and
    hints, which matter only if they are sent to the model. The `rest` runs on import.
    """

    kind: Literal["body", "name", "notes", "rest"]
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

    @property
    def is_handler(self) -> bool:
        return self.is_aside and bool(self.function)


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
        imports: Every word of every import, at any depth.
        attributes: The names that follow a dot.
        variables: Each function's own.
        computed: The names whose definition calls something, and so may matter though nothing uses them.
        headings: Each function's decorators, with the heading of its class if that makes it a tool.
    """

    def __init__(self, source: bytes) -> None:
        self.parts: defaultdict[Part, list[Step]] = defaultdict(list)
        self.uses: defaultdict[str, set[Place]] = defaultdict(set)
        self.imported: set[str] = set()
        self.computed: set[str] = set()
        self.headings: defaultdict[str, str] = defaultdict(str)
        self._module = module = ast.parse(source)
        self._notes = simplify(module)
        nodes = list(ast.walk(module))
        self.attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        self.imports = {word for node in nodes for word in _imported_words(node)}
        self.variables = {name: bound_names(function) for name, function in functions(module)}
        for name, function in functions(module):
            steps = [*self._expression_steps(function.args, Place(name), "")]
            self.parts[Part("body", name)] += [*steps, *self._suite(function, "body", Place(name), "")]
            self.headings[name] += " ".join(map(ast.unparse, function.decorator_list))
        self._add_statements(module.body[ast.get_docstring(module) is not None :], "")

    @cached_property
    def code(self) -> str:
        """Without comments, hints and plain log lines, and with each statement on one line."""
        return ast.unparse(self._module)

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
                    if alias.asname:
                        self.uses[alias.name].add(Place(defines=name))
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
        if isinstance(statement, DEFINITIONS):
            for note in self._notes[statement.name]:
                self.parts[Part("notes", name)] += self._expression_steps(note, Place(defines=name), "")
        elif any(isinstance(node, ast.Call) for node in ast.walk(statement)):
            self.computed.add(name)

    def _suite(self, node: ast.AST, field: str, place: Place, condition: str) -> Iterator[Step]:
        starts, suite = block_starts(node, field), getattr(node, field)
        for position, statement in enumerate(suite):
            if position in starts:
                place = place._replace(block=starts[position])
                before = f"after {_test_of(suite[position - 1])}" if position else ""
                condition = before or f"{field} of {_test_of(node)}"
            # A class's methods are parts of their own.
            if not (place.defines and isinstance(statement, FUNCTIONS)):
                yield from self._steps(statement, place, condition)

    def _steps(self, node: ast.AST, place: Place, condition: str) -> Iterator[Step]:
        if isinstance(node, ast.Pass):
            return
        heading, inner = copy(node), [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
        for field in (*suites(node), "handlers", "cases"):
            setattr(heading, field, [])
        if isinstance(node, FUNCTIONS):
            vars(heading)["args"] = None
        # Which errors a handler takes is tried only where one is raised.
        is_handler = isinstance(node, ast.ExceptHandler) and place.function
        taken = place._replace(block=block_starts(node, "body")[0], is_aside=True) if is_handler else place
        yield from self._expression_steps(heading, taken, condition)
        for field in () if isinstance(node, FUNCTIONS) else suites(node):
            is_if = field == "body" and isinstance(node, ast.If)
            is_script = is_if and _NOT_IN_PRODUCTION.fullmatch(ast.unparse(vars(node)["test"]))
            is_aside = bool(place.is_aside or is_script or isinstance(node, ast.ExceptHandler))
            yield from self._suite(node, field, place._replace(is_aside=is_aside), condition)
        for child in inner:
            yield from self._steps(child, place, condition)

    def _expression_steps(self, code: ast.AST, place: Place, condition: str) -> Iterator[Step]:
        """Each part that may be passed over, such as the body of a lambda, is a step of its own."""
        inner: list[tuple[ast.AST, Place, str]] = []
        if any(map(arms, ast.walk(code))):
            pending = [code := deepcopy(code)]
            for node in pending:
                test, fallback = _test_of(node), FALLBACK if falls_back_from_change(node) else ""
                for side, (label, arm) in enumerate(arms(node).items()):
                    inner.append((arm, place._replace(block=label), f"{side} {test}" if test else fallback))
                    replace_arm(node, arm, ast.Constant(...))
                pending += ast.iter_child_nodes(node)
        is_outside = isinstance(code, ast.arguments)  # Defaults are looked up outside the function.
        for name in _names_in(
            code, place, set() if is_outside else self.variables.get(place.function, set())
        ):
            self.uses[name].add(place)
        yield Step(ast.dump(code), condition, place)
        for each in inner:
            yield from self._expression_steps(*each)


def _test_of(node: ast.AST) -> str:
    if isinstance(node, ast.match_case):
        return ast.dump(node.pattern) + (ast.dump(node.guard) if node.guard else "")
    return ast.dump(node.test) if isinstance(node, ast.If | ast.IfExp) else ""


def imported_as(file: str) -> str:
    path = PurePath(file)
    return path.parent.name if path.stem == "__init__" else path.stem


def _imported_words(node: ast.AST) -> list[str]:
    match node:
        case ast.alias(name=name) | ast.ImportFrom(module=str(name)):
            return name.split(".")
    return []


def _names_in(code: ast.AST, place: Place, variables: set[str]) -> Iterator[str]:
    for node in ast.walk(code):
        match node:
            case ast.Name(id=name, ctx=ast.Load()) if name not in variables:
                yield name
            case ast.Attribute(attr=name, ctx=ast.Load()):
                yield name
            case ast.alias() | ast.ImportFrom() if place.function:
                yield from (word + end for word in _imported_words(node) for end in ("", ".py"))
            case ast.Constant(value=str(text)) if _FILE_NAME.fullmatch(file := text.rpartition("/")[2]):
                yield file


def _name_of(statement: ast.stmt) -> str | None:
    match statement:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return None
