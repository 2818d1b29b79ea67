"""Seeing which of the project's files and functions a runner uses.

Each of the project's functions and branches gains one statement on import. Unlike a trace function, that
costs nothing inside libraries, where an agent spends its time.
"""
# It runs on every import and open, where pathlib is too slow.
# ruff: noqa: PTH100, PTH110, PTH118, PTH119, PTH120

import ast
import builtins
import filecmp
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from whatifd.replay.case import UNSEEN_CODE
from whatifd.replay.workers.functions import body_start, branches, functions
from whatifd.replay.workers.startup.sitecustomize import is_installed

_MOST_FILES_OF_A_FOLDER = 50
_INTERPRETER = re.compile(r"python[\d.]*|node|npx?|npm|uvx?|deno|bun")
# A function that is pickled by value may run in a process that lacks the name.
_MARK = "try: __whatifd_ran__({!r})\nexcept NameError: pass"
_COMPILERS = re.compile(r"jit|vectorize|cfunc")  # They compile a function's bytecode, and know no mark.

_ran: set[str] = set()


def code_ran() -> list[str] | None:
    """All that this process has used so far, as `Replay.code_ran` has it."""
    if not hasattr(builtins, "__whatifd_ran__"):
        return None
    return sorted(_ran | ({UNSEEN_CODE} if "multiprocessing.popen_fork" in sys.modules else set()))


def install(tree: str, folder: str) -> None:
    """Watch the files under `tree`, and name them by their path from `folder`."""
    watcher, get_code = _Watcher(tree, folder), SourceFileLoader.get_code

    def get_marked_code(self: SourceFileLoader, fullname: str) -> CodeType | None:
        if type(self) is SourceFileLoader and (name := watcher.name_of(self.path)):
            with suppress(SyntaxError, ValueError, RecursionError):  # The ordinary import deals with these.
                return _marked(self.get_data(self.path), self.path, name)
        return get_code(self, fullname)

    vars(builtins)["__whatifd_ran__"] = _ran.add
    SourceFileLoader.get_code = get_marked_code  # type: ignore[method-assign, assignment]
    sys.addaudithook(watcher.audit)


def _marked(source: bytes, path: str, name: str) -> CodeType:
    module = ast.parse(source, path)
    _ran.add(f"{name}::")
    compiled: set[ast.AST] = set()
    places: list[tuple[ast.AST, list[ast.stmt], int, str]] = []
    for qualified, function in functions(module):
        if any(_COMPILERS.search(ast.unparse(decorator)) for decorator in function.decorator_list):
            compiled.update(ast.walk(function))
        places.append((function, function.body, body_start(function), qualified))
    for node in ast.walk(module):
        places += [(node, block, 0, str(block[0].lineno)) for block in branches(node).values()]
    for owner, block, position, label in places:
        if owner in compiled:
            _ran.add(f"{name}::{label}")
            continue
        [mark] = ast.parse(_MARK.format(f"{name}::{label}")).body
        for node in ast.walk(mark):
            ast.copy_location(node, block[0])
        block.insert(position, mark)
    return compile(module, path, "exec", dont_inherit=True)


class _Watcher:
    def __init__(self, tree: str, folder: str) -> None:
        self._tree, self._folder = os.path.join(tree, ""), folder
        self._opened: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._by_name: defaultdict[str, list[str]] = defaultdict(list)
        with suppress(OSError):
            command = ["git", "-C", tree, "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
            listing = subprocess.run(command, capture_output=True, check=False).stdout
            for file in os.fsdecode(listing).split("\0"):
                self._by_name[os.path.basename(file)].append(self._tree + file)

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
        elif event in ("subprocess.Popen", "os.system"):
            command = arguments[event == "subprocess.Popen"]
            if any(map(self._may_run_project, re.findall(r"[\w./-]+", str(command)))):
                _ran.add(UNSEEN_CODE)

    def _may_run_project(self, word: str) -> bool:
        is_own_file = os.path.exists(word) and self.name_of(os.path.abspath(word))
        return bool(is_own_file or _INTERPRETER.fullmatch(os.path.basename(word)))

    def _note(self, file: object) -> None:
        if not isinstance(file, str | bytes | os.PathLike):
            return
        with suppress(OSError, ValueError):
            path = os.path.abspath(os.fsdecode(file))
            if path not in self._opened and os.path.exists(path):
                self._opened.add(path)
                if name := self.name_of(path):
                    folder = os.path.dirname(name) + "/"
                    self._counts[folder] += not name.endswith((".py", ".pyc"))
                    is_one_of_many = self._counts[folder] > _MOST_FILES_OF_A_FOLDER
                    _ran.add(folder if is_one_of_many else name)

    def _source_of(self, installed: str) -> str | None:
        """The project's file that `pip install .` copied there."""
        _, found, tail = installed.rpartition("-packages" + os.sep)
        sources = self._by_name.get(os.path.basename(installed), []) if found else []
        with suppress(OSError):
            for source in sources:
                if source.endswith(os.sep + tail) and filecmp.cmp(installed, source, shallow=False):
                    return source
        return None
