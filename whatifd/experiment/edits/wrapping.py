"""Keeping a tool that one arm takes from the recording from really running in the other.

The control runs from a temporary copy, so its functions can be wrapped there. The working tree is not
ours to edit. The relay answers only the calls that a model asks for through it, and a runner may bypass it.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from tokenize import detect_encoding
from typing import NamedTuple

from whatifd import git
from whatifd.config import Config
from whatifd.errors import ConfigError
from whatifd.experiment.edits.kinds import is_prose, is_test
from whatifd.replay.workers.startup.blocks import Function, body_start, functions

_SERVING = ("replayable", ".lookup(")


class _Tool(NamedTuple):
    """A tool that is served from the recording. `name` is `None` where the code computes it."""

    file: Path
    function: str
    name: str | None


@dataclass(frozen=True)
class UnpairedTools:
    """The tools that each arm serves, or `None` for an arm that may serve any.

    `wrapped` are those that were wrapped in the control's copy.
    """

    control: set[str] | None
    candidate: set[str] | None
    wrapped: tuple[str, ...] = ()

    def check(self, called: Iterable[str]) -> None:
        """Raise `ConfigError` if production calls a tool that only one arm takes from the recording."""
        if self.control is None and self.candidate is None:
            return
        for name in sorted(set(called)):
            if self.control is not None and name not in self.control:
                if self.candidate is None or name in self.candidate:
                    raise _only_in_candidate(name if self.candidate else "a tool")
            elif self.control is None and name not in (self.candidate or ()):
                raise _only_in_control("a tool")


def pair_arms(config: Config, checkout: Path, changed: Sequence[Path]) -> UnpairedTools | None:
    """A command can neither wrap a tool nor look one up."""
    if config.target.kind == "python":
        return pair_tools(config.folder, checkout, changed, is_plain=_names_plain_function(config))
    return pair_exec_tools(config.folder, checkout, changed) if config.target.kind == "exec" else None


def _names_plain_function(config: Config) -> bool:
    _, module, name = config.target.runner.split(":", 2)
    modules = (_parse(folder / f"{module.replace('.', '/')}.py") for folder in config.folders)
    found = dict(functions(next(filter(None, modules), ast.Pass()))).get(name)
    return bool(found and len(found.args.args) == 1 and not found.args.vararg)


def pair_tools(
    folder: Path, checkout: Path, changed: Sequence[Path], *, is_plain: bool = False
) -> UnpairedTools | None:
    """Wrap in `checkout` what the working tree serves. Raises `ConfigError` for the other direction.

    A plain function must reach the relay, so only a tool that its code calls by name needs to stay wrapped.
    """
    root = git.repo_root(folder) or folder

    def modules(paths: Iterable[Path]) -> list[Path]:
        relative = {path.relative_to(root) for path in paths if path.suffix == ".py"}
        return sorted(path for path in relative if not is_test(path))

    if not any(path.suffix == ".py" for path in changed):
        return None
    files = {*modules(changed), *modules(git.files_holding(root, [*_SERVING]))}
    files |= {
        path.relative_to(root) for path in changed if _serves_tools(path, checkout / path.relative_to(root))
    }
    old, new = _Code(checkout, files), _Code(root, files)
    if old.tools == new.tools:
        return None
    definitions = [f"def {tool.function.rpartition('.')[2]}(" for tool in old.tools ^ new.tools]
    files |= {*modules(git.files_holding(root, definitions))}
    old, new = _Code(checkout, files), _Code(root, files)
    for tool in sorted(old.tools - new.tools, key=str):
        is_served = not new.calls(tool) if is_plain else tool.name and tool.name in new.looked_up
        if not is_served and new.unwrapped_twin(tool, old):
            raise _only_in_control(tool.name or tool.function)
    twins = {twin: tool for tool in new.tools - old.tools if (twin := old.unwrapped_twin(tool, new))}
    for (file, function), tool in sorted(twins.items(), key=lambda pair: -pair[0][1].lineno):
        if tool.name is None:
            raise _only_in_candidate(tool.function)
        _wrap(checkout / file, function, tool.name)
    wrapped = {tool.name for tool in twins.values() if tool.name}
    if is_plain:
        return UnpairedTools(None, None, tuple(sorted(wrapped)))
    return UnpairedTools(
        None if old.names is None else old.names | wrapped, new.names, tuple(sorted(wrapped))
    )


def pair_exec_tools(folder: Path, checkout: Path, changed: Sequence[Path]) -> UnpairedTools | None:
    """Code in another language shows only whether an arm looks up any tool at all."""
    root = git.repo_root(folder) or folder
    paths = {path.relative_to(root) for path in (*changed, *git.files_holding(root, ["tool_lookup"]))}
    code = [path for path in paths if not (is_prose(path) or is_test(path))]
    old, new = (any(_holds(top / path, "tool_lookup") for path in code) for top in (checkout, root))
    return None if old == new else UnpairedTools(None if old else set(), None if new else set())


class _Code:
    """Some modules of one arm, and the tools that they serve from the recording."""

    def __init__(self, root: Path, files: Iterable[Path]) -> None:
        self._root = root
        modules = {file: module for file in sorted(files) if (module := _parse(root / file))}
        self._functions = [(file, *found) for file, module in modules.items() for found in functions(module)]
        self._wrappers = {"replayable"} | {
            alias.asname
            for module in modules.values()
            for alias in ast.walk(module)
            if isinstance(alias, ast.alias) and alias.name == "replayable" and alias.asname
        }
        # The project's own decorators, which pass their argument on to `replayable`.
        self._wrappers |= {f.name for _, _, f in self._functions if self._wraps_its_argument(f)}
        self._wrapped = {tool for file, module in modules.items() for tool in self._wrapped_in(file, module)}
        lookups = {tool for file, module in modules.items() for tool in _lookups_in(file, module)}
        self.looked_up = {tool.name for tool in lookups}
        self.tools = self._wrapped | lookups

    @property
    def names(self) -> set[str] | None:
        """`None` where any tool may be served."""
        is_open = any(not (tool.name or tool.function) for tool in self.tools)
        return None if is_open else {tool.name or tool.function for tool in self.tools}

    def calls(self, tool: _Tool) -> bool:
        """Whether the project's code may call the tool by name, apart from defining it."""
        call = re.compile(rf"(?<!def )\b{re.escape(name := tool.function.rpartition('.')[2])}\(".encode())
        paths = (path for path in git.files_holding(self._root, [f"{name}("]) if path.suffix == ".py")
        return any(call.search(p.read_bytes()) for p in paths if not is_test(p.relative_to(self._root)))

    def unwrapped_twin(self, tool: _Tool, other: "_Code") -> tuple[Path, Function] | None:
        """The function here that is the `other` arm's tool, unless it is wrapped. It may have been moved."""
        short = tool.function.rpartition(".")[2]
        bodies = [_body(f) for file, name, f in other._functions if (file, name) == tool[:2]]
        theirs = {(file, name) for file, name, _ in other._functions}
        found = [entry for entry in self._functions if entry[:2] == tool[:2]]
        if not found and short and tool.name not in {known.name for known in self.tools if known.name}:
            gone = [entry for entry in self._functions if entry[:2] not in theirs]
            searches = (
                [entry for entry in gone if entry[2].name == short],
                [entry for entry in gone if _body(entry[2]) in bodies],
                [entry for entry in self._functions if entry[2].name in (short, tool.name)],
            )
            found = next((matches for matches in searches if len(matches) == 1), [])
        if not found:
            return None
        file, name, function = found[-1]
        is_wrapped = any(
            known[:2] == (file, name) or (known.function == function.name and not self._defines(known))
            for known in self._wrapped
        )
        return None if is_wrapped else (file, function)

    def _defines(self, tool: _Tool) -> bool:
        return any(entry[:2] == tool[:2] for entry in self._functions)

    def _is_wrapper(self, node: ast.expr) -> bool:
        return _last_name(node.func if isinstance(node, ast.Call) else node) in self._wrappers

    def _wrappings(self, code: ast.AST) -> Iterator[ast.Call]:
        """Calls such as `replayable(search)`."""
        calls = (node for node in ast.walk(code) if isinstance(node, ast.Call))
        return (call for call in calls if call.args and self._is_wrapper(call.func))

    def _wraps_its_argument(self, function: Function) -> bool:
        first = [argument.arg for argument in function.args.args[:1]]
        return any([_last_name(call.args[0])] == first for call in self._wrappings(function))

    def _wrapped_in(self, file: Path, module: ast.Module) -> Iterator[_Tool]:
        inside_wrappers: set[ast.AST] = set()
        for name, function in functions(module):
            if function.name in self._wrappers:
                inside_wrappers.update(self._wrappings(function))
            for decorator in filter(self._is_wrapper, function.decorator_list):
                yield _Tool(file, name, _tool_name(decorator, function.name, module))
        variables = _variables(module)
        for call in set(self._wrappings(module)) - inside_wrappers:
            for wrapped in variables.get(ast.unparse(call.args[0]), [call.args[0]]):
                name = _last_name(wrapped)
                yield _Tool(file, name, _tool_name(call, name, module) or None)
        for node in ast.walk(module):
            if isinstance(node, ast.Call) and "replayable" in map(_last_name, node.args):  # As with `map`.
                yield _Tool(file, "", None)


def _variables(module: ast.Module) -> dict[str, list[ast.expr]]:
    """What each loop variable stands for. That is unknown unless it runs over a plain list."""
    loops = (node for node in ast.walk(module) if isinstance(node, ast.For | ast.comprehension))
    return {
        name.id: loop.iter.elts if isinstance(loop.iter, ast.List | ast.Tuple) else [ast.Constant(None)]
        for loop in loops
        for name in ast.walk(loop.target)
        if isinstance(name, ast.Name)
    }


def _lookups_in(file: Path, module: ast.Module) -> Iterator[_Tool]:
    signatures = ([a.arg for a in function.args.args if a.arg != "self"] for _, function in functions(module))
    caches = {names[2] for names in signatures if len(names) >= 3}
    for node in ast.walk(module):
        match node:
            case ast.Call(func=ast.Attribute(value=value, attr="lookup"), args=args, keywords=keywords):
                given = [*args, *(k.value for k in sorted(keywords, key=lambda k: k.arg != "name"))]
                owner = _last_name(value).lstrip("_")
                name = _text(given[0], module) if given else None
                is_like_one = len(given) == 2 and (name or owner in caches or "cache" in owner.lower())
                if is_like_one or owner == "tool_cache":
                    yield _Tool(file, name or "", name)


def _tool_name(wrapper: ast.expr, default: str, module: ast.Module) -> str | None:
    calls = (node for node in (wrapper, getattr(wrapper, "func", None)) if isinstance(node, ast.Call))
    given = [keyword.value for call in calls for keyword in call.keywords if keyword.arg == "name"]
    return _text(given[0], module) if given else default


def _text(node: ast.expr, module: ast.Module) -> str | None:
    """A string, written out or as a constant of the module."""
    for statement in module.body if isinstance(node, ast.Name) else ():
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == ast.unparse(node):
            node = statement.value
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _last_name(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _body(function: Function) -> list[str]:
    return [ast.dump(statement) for statement in function.body[body_start(function) :]]


def _serves_tools(path: Path, at_base: Path) -> bool:
    """Whether either version of a module may. A runner may be kept among the tests."""
    is_module = path.suffix == ".py" and not re.fullmatch(r"test_.*|.*_test", path.stem)
    return is_module and any(_holds(file, text) for file in (path, at_base) for text in _SERVING)


def _holds(path: Path, text: str) -> bool:
    with suppress(OSError):
        return text.encode() in path.read_bytes()
    return False


def _parse(path: Path) -> ast.Module | None:
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        return ast.parse(path.read_bytes())
    return None


def _wrap(path: Path, function: Function, name: str) -> None:
    lines = decode_source(path.read_bytes()).split("\n")
    indent = lines[function.lineno - 1][: function.col_offset]
    lines.insert(function.lineno - 1, f'{indent}@__import__("whatifd").replayable(name={name!a})')
    with path.open("rb") as file:
        encoding = detect_encoding(file.readline)[0]
    path.unlink()  # It may be a link that leads out of the copy.
    path.write_text("\n".join(lines), encoding=encoding)


def _only_in_candidate(tool: str) -> ConfigError:
    return ConfigError(
        f"The working tree takes {tool} from the recording, but the base commit does not, and its function "
        "there could not be wrapped. The control would really run it, so nothing was replayed. Commit the "
        "wrapping by itself, and name that commit under control.ref until it is merged."
    )


def _only_in_control(tool: str) -> ConfigError:
    return ConfigError(
        f"The base commit takes {tool} from the recording, but the working tree does not. The candidate "
        "would really run it, so nothing was replayed. Mark it @whatifd.replayable, or look it up. To let it "
        "run, also give it on_miss: live under target.tools."
    )
