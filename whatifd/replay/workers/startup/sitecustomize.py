"""Keeps a Python process to the base commit's code, and stops the run if it strays.

In a runner's own program it also starts the marks that show what ran.

Any interpreter that the runner starts runs this file, so it needs only the standard library of Python 3.9.
"""
# It runs on every import and open, where pathlib is too slow.
# ruff: noqa: PTH100, PTH105, PTH112, PTH113, PTH117, PTH118, PTH110, PTH120, PTH122, PTH123, PTH206
# ruff: noqa: PTH119, PTH202

from __future__ import annotations

import filecmp
import json
import os
import sys
from functools import cached_property
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from threading import get_ident
from typing import Any, NoReturn

STOP_VARIABLE = "WHATIFD_STOP_FILE"
TREE_VARIABLE = "WHATIFD_WORKING_TREE"
COPY_VARIABLE = "WHATIFD_BASE_TREE"
# A cluster's node works in a copy of the working tree, and may be able to reach the original too.
ORIGINAL_VARIABLE = "WHATIFD_ORIGINAL_TREE"
# A JSON list: the tree to watch, the folder that names start from, and the file for the marks.
MARKS_VARIABLE = "WHATIFD_MARKS"
# Names a file of JSON, which `BarredTools` writes and describes.
BARRED_VARIABLE = "WHATIFD_BARRED_TOOLS"

_HERE = os.path.dirname(os.path.realpath(__file__))
_WHATIFD = os.path.realpath(os.path.join(_HERE, "../../.."))
_OUTSIDE_PROJECT = (os.path.dirname(os.path.realpath(os.__file__)) + os.sep, _WHATIFD + os.sep)
_PACKAGE_FOLDERS = {"site-packages", "dist-packages", "node_modules"}


def stop_run(code: str, cause: str, fix: str) -> NoReturn:
    """Leave the reason for the main process and end at once, so that no `except` can swallow it."""
    try:
        print(cause, fix, file=sys.stderr, flush=True)
        leave_reason(code, cause, fix)
    finally:
        os._exit(70)


def leave_reason(code: str, cause: str, fix: str) -> None:
    """The main process stops the run when it finds it."""
    draft = f"{os.environ[STOP_VARIABLE]}.{os.getpid()}.{os.urandom(4).hex()}"
    with open(draft, "w", encoding="utf-8") as file:
        json.dump([code, cause, fix], file)
    os.replace(draft, os.environ[STOP_VARIABLE])


def is_installed(path: str) -> bool:
    """Whether a file belongs to Python, to whatifd or to an installed package."""
    return not _PACKAGE_FOLDERS.isdisjoint(path.split(os.sep)) or _real(path).startswith(_OUTSIDE_PROJECT)


def _real(path: str) -> str:
    """The path with its folders resolved. The last part may be a link to a file that both trees share."""
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(folder), name)


class BaseCode:
    """An import hook that turns imports from the working `tree` to its `copy` at the base commit."""

    def __init__(self, tree: str, copy: str) -> None:
        self.tree, self.copy = tree, copy
        self._both = (tree + os.sep, copy + os.sep)
        self._checked = {os.path.realpath(os.environ.get(BARRED_VARIABLE, ""))}
        self._comparing: set[int] = set()

    @classmethod
    def from_environment(cls) -> BaseCode:
        return cls(os.environ[TREE_VARIABLE], os.environ[COPY_VARIABLE])

    def moved(self, path: str) -> str:
        """The same place in the copy. A path that is not the project's comes back as it is."""
        real = os.path.realpath(path) if os.path.isdir(path) else _real(path)
        inside = (real + os.sep).startswith(self.tree + os.sep) and not real.startswith(self.copy)
        if not inside or is_installed(real) or self._in_environment(real):
            return path
        return self.copy + real[len(self.tree) :]

    def environment(self) -> dict[str, str]:
        """The variables to set for a new process, so that it and all that it starts keep to the copy."""

        def moved_if_there(path: str) -> str:
            return self.moved(path) if os.path.isabs(path) and os.path.lexists(self.moved(path)) else path

        env = {
            name: turned
            for name, value in os.environ.items()
            if (turned := os.pathsep.join(map(moved_if_there, value.split(os.pathsep)))) != value
        }
        import_path = [_HERE, env.get("PYTHONPATH") or os.getenv("PYTHONPATH")]
        return env | {
            "PYTHONPATH": os.pathsep.join(filter(None, import_path)),
            "UV_NO_SYNC": "1",  # uv run would point the shared environment at the copy.
            TREE_VARIABLE: self.tree,
            COPY_VARIABLE: self.copy,
        }

    def install(self) -> None:
        sys.path[:] = [self.moved(entry) if os.path.isabs(entry) else entry for entry in sys.path]
        sys.meta_path.insert(0, self)
        for module in list(sys.modules.values()):
            self._check_code(getattr(module, "__dict__", {}).get("__file__") or "<none>")
        sys.addaudithook(self.audit)
        if original := os.environ.get(ORIGINAL_VARIABLE):
            sys.addaudithook(BaseCode(original, self.copy).audit)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "whatifd":
            return PathFinder.find_spec(name, [os.path.dirname(_WHATIFD)])
        finders = [f for f in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(f, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None:
            return None
        if not (spec.has_location and spec.origin):
            return self._namespace(spec)
        if get_ident() in self._comparing:  # The comparison's own imports.
            return spec
        self._comparing.add(get_ident())  # What this thread now reads of the working tree is not run.
        try:
            source = self._source_of(name, spec.origin)
        finally:
            self._comparing.discard(get_ident())
        origin = self.moved(source)
        if origin == source:
            return spec
        # The module may have been a package at the base commit, or the other way round.
        stem = os.path.dirname(origin) if spec.submodule_search_locations else os.path.splitext(origin)[0]
        for file in (origin, os.path.join(stem, "__init__.py"), f"{stem}.py"):
            if os.path.isfile(file):
                return spec_from_file_location(name, file)
        raise ModuleNotFoundError(f"No module named {name!r} at the base commit", name=name)

    def _namespace(self, spec: ModuleSpec) -> ModuleSpec:
        places = list(spec.submodule_search_locations or ())
        moved = [self.moved(place) if os.path.isabs(place) else place for place in places]
        if moved != places:
            spec.submodule_search_locations = moved
        return spec

    def _source_of(self, name: str, origin: str) -> str:
        """The working tree's file that `pip install .` copied to `origin`, or else `origin`."""
        parts = origin.split(os.sep)
        in_packages = not _PACKAGE_FOLDERS.isdisjoint(parts)
        if not in_packages and (is_installed(origin) or _real(origin).startswith(self._both)):
            return origin
        tail = os.sep.join(parts[-name.count(".") - 1 - (parts[-1] == "__init__.py") :])
        for relative in self._modules.get(tail, ()):
            source = os.path.join(self.tree, relative)
            if not in_packages and origin.endswith(os.sep + relative):
                _stale(f"{name} is imported from {origin}, outside this repository")
            if in_packages and _is_copy(origin, source, parts[-1 - tail.count(os.sep)]):
                if not (_is_current(origin, source) or _is_current(origin, self.moved(source))):
                    _stale(f"The installed copy of {name} is not the working tree's")
                return source
        return origin

    @cached_property
    def _modules(self) -> dict[str, list[str]]:
        """The working tree's Python files, under each path that an import could know them by."""
        listing = self._git("ls-files", "-z", "--cached", "--others", "--exclude-standard", "*.py")
        files = set(listing.split("\0"))
        modules: dict[str, list[str]] = {}
        for file in sorted(files):
            parts = file.split("/")
            for start in range(len(parts)):
                if not start or "/".join([*parts[:start], "__init__.py"]) not in files:
                    modules.setdefault("/".join(parts[start:]), []).append(file)
        return modules

    def _in_environment(self, path: str) -> bool:
        while len(path) > len(self.tree):
            if any(os.path.exists(os.path.join(path, mark)) for mark in ("pyvenv.cfg", "conda-meta")):
                return True
            path = os.path.dirname(path)
        return False

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            self._check_code(getattr(arguments[0], "co_filename", "<none>"))
        elif event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_WRONLY:
            self._check_data(os.fsdecode(arguments[0]))

    def _check_code(self, path: str) -> None:
        if not path.startswith("<") and os.path.isabs(path) and self.moved(path) != path:
            self._stray("loaded", path)

    def _check_data(self, path: str) -> None:
        if (
            get_ident() in self._comparing
            or is_installed(path)
            or (real := os.path.realpath(path)) in self._checked
        ):
            return
        self._checked.add(real)
        at_base = self.moved(real)
        if at_base != real and os.path.isfile(real) and not _same(real, at_base) and not self._ignored(real):
            self._stray("read", real)

    def _ignored(self, path: str) -> bool:
        return path.endswith(".pyc") or bool(self._git("check-ignore", path))

    def _git(self, *arguments: str) -> str:
        import subprocess

        done = subprocess.run(["git", "-C", self.tree, *arguments], capture_output=True, check=False)
        return os.fsdecode(done.stdout)

    def _stray(self, verb: str, path: str) -> NoReturn:
        stop_run(
            "control_not_isolated",
            f"The base commit's code {verb} {os.path.relpath(_real(path), self.tree)} from the working "
            "tree, so the change would be compared with itself.",
            "Find the file from __file__ or the working directory, not by a fixed path.",
        )


def _same(one: str, other: str) -> bool:
    return os.path.isfile(one) and os.path.isfile(other) and filecmp.cmp(one, other, shallow=False)


def _comparisons(one: str, other: str) -> list[filecmp.dircmp[str]]:
    """Of two packages, folder by folder, given their `__init__.py`. Two plain modules have none."""
    is_package = os.path.basename(one) == "__init__.py"
    found = [filecmp.dircmp(os.path.dirname(one), os.path.dirname(other))] if is_package else []
    for comparison in found:
        found += comparison.subdirs.values()
    return found


def _is_current(installed: str, source: str) -> bool:
    return _same(installed, source) and not any(c.diff_files for c in _comparisons(installed, source))


def _is_copy(installed: str, source: str, top: str) -> bool:
    """Whether two modules of one name are the same project's. `top` is its entry in site-packages."""
    shared = sum(len(comparison.common_files) for comparison in _comparisons(installed, source))
    if _same(installed, source) and (os.path.getsize(source) or shared > 1):
        return True
    from importlib import metadata

    local = (d for d in metadata.distributions() if '"file:' in (d.read_text("direct_url.json") or ""))
    return any(file.parts[0] == top for distribution in local for file in distribution.files or ())


def _stale(cause: str) -> NoReturn:
    stop_run(
        "stale_install",
        f"{cause}, so the change would go untested.",
        "Install the project again from this checkout, best with pip install -e.",
    )


def _start_marks() -> None:
    """This folder is loaded as a package by itself, since the interpreter may be too old for whatifd."""
    package = ModuleSpec("_whatifd_startup", None, is_package=True)
    package.submodule_search_locations = [_HERE]
    sys.modules[package.name] = module_from_spec(package)
    import_module(f"{package.name}.marks").watch_program(*json.loads(os.environ[MARKS_VARIABLE]))


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != _HERE]
    if MARKS_VARIABLE in os.environ and sys.version_info >= (3, 9):
        _start_marks()
    if COPY_VARIABLE in os.environ:
        BaseCode.from_environment().install()
    if (_shadowed := PathFinder.find_spec(__name__)) and _shadowed.loader:
        _shadowed.loader.exec_module(module_from_spec(_shadowed))
