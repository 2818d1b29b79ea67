"""Seeing which of the project's files and functions a Python process uses.

Each of the project's functions and blocks gains one statement on import. Unlike a trace function, that
costs nothing inside libraries, where an agent spends its time.
"""
# It runs on every import and open, where pathlib is too slow.
# ruff: noqa: PTH100, PTH110, PTH118, PTH119, PTH120

from __future__ import annotations

import ast
import builtins
import filecmp
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from .barring import Bar
from .blocks import arms, block_starts, body_start, functions, replace_arm, suites
from .sitecustomize import is_installed

UNSEEN_CODE = "*"
_MOST_FILES_OF_A_FOLDER = 50
_INTERPRETER = re.compile(r"python[\d.]*|node|npx?|npm|uvx?|deno|bun")
# A function that is pickled by value may run in a process that lacks the name.
_MARK = "try: __whatifd_ran__({!r})\nexcept NameError: pass"
_ENTRY_MARK = _MARK.replace("ran", "entered")
_ARM_MARK = "(__import__('builtins').__dict__.get('__whatifd_ran__', ''.join)({!r}), None)[1]"
_COMPILERS = re.compile(r"jit|vectorize|cfunc")  # They compile a function's bytecode, and know no mark.


def watch_program(tree: str, folder: str, file: str) -> None:
    """Append each new mark of this process to a file at once, so that none is lost however it ends."""
    written: set[str] = set()

    def mark(name: str) -> None:
        if name not in written:
            written.add(name)
            with suppress(OSError), open(file, "ab", buffering=0) as marks:  # noqa: PTH123
                marks.write(os.fsencode(name) + b"\0")

    watcher = Watcher(tree, folder, mark)

    def run_script(event: str, arguments: tuple[Any, ...]) -> None:
        """Python compiles the script that it is given without a loader, so this runs it in Python's stead."""
        if event == "cpython.run_file":
            path = os.path.abspath(arguments[0])
            if code := watcher.marked_code(path):
                main = vars(sys.modules["__main__"])
                main.update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
                exec(code, main)
                raise SystemExit

    watcher.install()
    sys.addaudithook(run_script)


class Watcher:
    """Gives `mark` what is used of the files under `tree`, named by their path from `folder`."""

    def __init__(self, tree: str, folder: str, mark: Callable[[str], object]) -> None:
        self._tree, self._folder, self._mark = os.path.join(tree, ""), folder, mark
        self._opened: set[str] = set()
        self._bar = Bar()
        self._counts: Counter[str] = Counter()
        self._by_name: defaultdict[str, list[str]] = defaultdict(list)
        with suppress(OSError):
            command = ["git", "-C", tree, "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
            listing = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, check=False
            ).stdout
            for file in os.fsdecode(listing).split("\0"):
                self._by_name[os.path.basename(file)].append(self._tree + file)

    def install(self) -> None:
        get_code = SourceFileLoader.get_code

        def get_marked_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
            marked = self.marked_code(loader.path) if type(loader) is SourceFileLoader else None
            return marked or get_code(loader, fullname)

        vars(builtins).update(__whatifd_ran__=self._mark, __whatifd_entered__=self._enter)
        SourceFileLoader.get_code = get_marked_code  # type: ignore[method-assign, assignment]
        sys.addaudithook(self.audit)
        self._bar.install()

    def _enter(self, mark: str) -> None:
        self._bar.enter(mark)
        self._mark(mark)

    def marked_code(self, path: str) -> CodeType | None:
        """`None` for a file that is not the project's, or whose fault the ordinary import should report."""
        if name := self.name_of(path):
            with suppress(OSError, SyntaxError, ValueError, RecursionError):
                module = ast.parse(SourceFileLoader(name, path).get_data(path), path)
                self._add_marks(module, name)
                return compile(module, path, "exec", dont_inherit=True)
        return None

    def _add_marks(self, module: ast.Module, name: str) -> None:
        self._mark(f"{name}::")
        compiled: set[ast.AST] = set()
        places: list[tuple[ast.AST, list[ast.stmt], int, str]] = []
        for qualified, function in functions(module):
            if any(_COMPILERS.search(ast.unparse(decorator)) for decorator in function.decorator_list):
                compiled.update(ast.walk(function))
            places.append((function, function.body, body_start(function), qualified))
        entries = {label for *_, label in places}
        nodes = list(ast.walk(module))
        for node in nodes:
            for field, suite in suites(node).items():
                places += [(node, suite, *start) for start in block_starts(node, field).items()]
        for owner, suite, position, label in sorted(places, key=lambda place: -place[2]):
            if owner in compiled:
                self._mark(f"{name}::{label}")
            else:
                beside = suite[min(position, len(suite) - 1)]
                statement = _ENTRY_MARK if label in entries else _MARK
                suite.insert(position, _parsed(statement.format(f"{name}::{label}"), beside))
        for node, label, arm in [(each, *item) for each in nodes for item in arms(each).items()]:
            if node in compiled:
                self._mark(f"{name}::{label}")
            else:
                marked = _parsed(_ARM_MARK.format(f"{name}::{label}"), arm).value
                marked.value.elts[1] = arm
                replace_arm(node, arm, marked)

    def name_of(self, path: str) -> str | None:
        """`None` for a file that is not the project's."""
        source = self._source_of(path) if is_installed(path) else os.path.realpath(path)
        return os.path.relpath(source, self._folder) if source and source.startswith(self._tree) else None

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            self._note(getattr(arguments[0], "co_filename", None))
        elif event in ("sqlite3.connect", "ctypes.dlopen") or (
            event == "open" and arguments[2] & os.O_ACCMODE != os.O_WRONLY
        ):
            self._note(arguments[0])
        elif event == "import" and arguments[0] == "multiprocessing.popen_fork":
            self._mark(UNSEEN_CODE)
        elif event in ("subprocess.Popen", "os.system"):
            command = arguments[event == "subprocess.Popen"]
            if any(map(self._may_run_project, re.findall(r"[\w./-]+", str(command)))):
                self._mark(UNSEEN_CODE)

    def _may_run_project(self, word: str) -> bool:
        is_own_file = os.path.exists(word) and self.name_of(os.path.abspath(word))
        return bool(is_own_file or _INTERPRETER.fullmatch(os.path.basename(word)))

    def _note(self, file: object) -> None:
        if not isinstance(file, (str, bytes, os.PathLike)):
            return
        with suppress(OSError, ValueError):
            path = os.path.abspath(os.fsdecode(file))
            if path not in self._opened and os.path.exists(path):
                self._opened.add(path)
                if name := self.name_of(path):
                    folder = os.path.dirname(name) + "/"
                    self._counts[folder] += not name.endswith((".py", ".pyc"))
                    is_one_of_many = self._counts[folder] > _MOST_FILES_OF_A_FOLDER
                    self._mark(folder if is_one_of_many else name)

    def _source_of(self, installed: str) -> str | None:
        """The project's file that `pip install .` copied there."""
        _, found, tail = installed.rpartition("-packages" + os.sep)
        sources = self._by_name.get(os.path.basename(installed), []) if found else []
        with suppress(OSError):
            for source in sources:
                if source.endswith(os.sep + tail) and filecmp.cmp(installed, source, shallow=False):
                    return source
        return None


def _parsed(statement: str, beside: ast.AST) -> Any:
    [parsed] = ast.parse(statement).body
    for node in ast.walk(parsed):
        ast.copy_location(node, beside)
    return parsed
