"""Keeps a Python process of the control arm to the base commit's code, and stops the run if it strays.

Any interpreter that the runner starts runs this file, so it needs only the standard library of Python 3.9.
"""
# It runs on every import and open, where pathlib is too slow.
# ruff: noqa: PTH100, PTH105, PTH112, PTH113, PTH117, PTH118, PTH110, PTH120, PTH122, PTH123, PTH206

from __future__ import annotations

import filecmp
import json
import os
import sys
from functools import cached_property
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any, NoReturn

STOP_VARIABLE = "WHATIFD_STOP_FILE"
TREE_VARIABLE = "WHATIFD_WORKING_TREE"
COPY_VARIABLE = "WHATIFD_BASE_TREE"

_HERE = os.path.dirname(os.path.realpath(__file__))
_WHATIFD = os.path.realpath(os.path.join(_HERE, "../../.."))
_OUTSIDE_PROJECT = (os.path.dirname(os.path.realpath(os.__file__)) + os.sep, _WHATIFD + os.sep)
_PACKAGE_FOLDERS = {"site-packages", "dist-packages", "node_modules"}
_PROJECT_FILES = {"pyproject.toml", "setup.py", "setup.cfg"}


def stop_run(code: str, cause: str, fix: str) -> NoReturn:
    """Leave the reason for the main process and end at once, so that no `except` can swallow it."""
    try:
        print(cause, fix, file=sys.stderr, flush=True)
        draft = f"{os.environ[STOP_VARIABLE]}.{os.getpid()}.{os.urandom(4).hex()}"
        with open(draft, "w", encoding="utf-8") as file:
            json.dump([code, cause, fix], file)
        os.replace(draft, os.environ[STOP_VARIABLE])
    finally:
        os._exit(70)


def is_installed(path: str) -> bool:
    """Whether a file belongs to Python, to whatifd or to an installed package."""
    return not _PACKAGE_FOLDERS.isdisjoint(path.split(os.sep)) or _real(path).startswith(_OUTSIDE_PROJECT)


def _real(path: str) -> str:
    """The path with its folders resolved. The last part may be a link to a file that both arms share."""
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(folder), name)


class BaseCode:
    """An import hook that turns imports from the working `tree` to its `copy` at the base commit."""

    def __init__(self, tree: str, copy: str) -> None:
        self.tree, self.copy = tree, copy
        self._checked: set[str] = set()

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

    def install(self) -> None:
        sys.path[:] = [self.moved(entry) for entry in sys.path]
        sys.meta_path.insert(0, self)
        for module in list(sys.modules.values()):
            self._check_code(getattr(module, "__dict__", {}).get("__file__") or "<none>")
        sys.addaudithook(self._audit)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "whatifd":
            return PathFinder.find_spec(name, [os.path.dirname(_WHATIFD)])
        finders = [f for f in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(f, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None:
            return None
        if not (spec.has_location and spec.origin):
            return self._namespace(spec)
        if is_installed(spec.origin):
            return (None if path else self._in_place_of_installed(name, spec.origin)) or spec
        origin = self.moved(spec.origin)
        if origin == spec.origin:
            if not path and not _real(origin).startswith(self.copy):
                self._check_clone(name, origin)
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

    def _in_place_of_installed(self, name: str, origin: str) -> ModuleSpec | None:
        """`pip install .` puts a copy of today's code among the installed packages."""
        spec = PathFinder.find_spec(name, self._source_folders)
        if not (spec and spec.origin and _PACKAGE_FOLDERS & set(origin.split(os.sep))):
            return None
        today = self.tree + spec.origin[len(self.copy) :]
        if not (_same(origin, today) or _installed_by_path(name)):
            return None
        if not _same(origin, today) or (spec.submodule_search_locations and _differ(origin, today)):
            stop_run(
                "stale_install",
                f"The installed copy of {name} is not the working tree's, so the change would go untested.",
                "Install the project again, or install it with pip install -e.",
            )
        return spec

    def _check_clone(self, name: str, origin: str) -> None:
        """An editable install may point at another clone or worktree, which both arms would then run."""
        if (own := PathFinder.find_spec(name, self._source_folders)) and own.origin:
            stop_run(
                "stale_install",
                f"{name} is imported from {origin}, outside this repository, so the change is not tested.",
                "Install the project from this checkout, with pip install -e.",
            )

    @cached_property
    def _source_folders(self) -> list[str]:
        projects = []
        for folder, subfolders, files in os.walk(self.copy):
            subfolders[:] = [name for name in subfolders if name not in _PACKAGE_FOLDERS]
            projects += [folder] if _PROJECT_FILES.intersection(files) else []
        return [os.path.join(folder, name) for folder in projects for name in ("src", "lib", "python", "")]

    def _in_environment(self, path: str) -> bool:
        while len(path) > len(self.tree):
            if any(os.path.exists(os.path.join(path, mark)) for mark in ("pyvenv.cfg", "conda-meta")):
                return True
            path = os.path.dirname(path)
        return False

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            self._check_code(getattr(arguments[0], "co_filename", "<none>"))
        elif event == "open" and not isinstance(arguments[0], int) and arguments[2] & os.O_ACCMODE != 1:
            self._check_data(os.fsdecode(arguments[0]))

    def _check_code(self, path: str) -> None:
        if not path.startswith("<") and os.path.isabs(path) and self.moved(path) != path:
            self._stray("loaded", path)

    def _check_data(self, path: str) -> None:
        if is_installed(path) or (real := os.path.realpath(path)) in self._checked:
            return
        self._checked.add(real)
        at_base = self.moved(real)
        if at_base != real and os.path.isfile(real) and not _same(real, at_base) and not self._ignored(real):
            self._stray("read", real)

    def _ignored(self, path: str) -> bool:
        import subprocess

        check = ["git", "-C", self.tree, "check-ignore", "--quiet", path]
        return path.endswith(".pyc") or subprocess.run(check, check=False).returncode == 0

    def _stray(self, verb: str, path: str) -> NoReturn:
        stop_run(
            "control_not_isolated",
            f"The control {verb} {os.path.relpath(_real(path), self.tree)} from the working tree and not "
            "from the base commit, so the change would be compared with itself.",
            "Find the file from __file__ or the working directory, not by a fixed path.",
        )


def _same(one: str, other: str) -> bool:
    return os.path.isfile(one) and os.path.isfile(other) and filecmp.cmp(one, other, shallow=False)


def _differ(one_init: str, other_init: str) -> bool:
    """Whether two packages differ in a file that both have."""
    queue = [filecmp.dircmp(os.path.dirname(one_init), os.path.dirname(other_init))]
    for comparison in queue:
        queue += comparison.subdirs.values()
    return any(comparison.diff_files for comparison in queue)


def _installed_by_path(name: str) -> bool:
    from importlib import metadata

    local = (d for d in metadata.distributions() if '"file:' in (d.read_text("direct_url.json") or ""))
    return any(file.parts[0] in (name, f"{name}.py") for d in local for file in d.files or ())


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != _HERE]
    BaseCode.from_environment().install()
    if (_shadowed := PathFinder.find_spec(__name__)) and _shadowed.loader:
        _shadowed.loader.exec_module(module_from_spec(_shadowed))
