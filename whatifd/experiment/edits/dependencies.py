"""Edits to the files that say which packages are installed."""

import json
import re
import tomllib
from importlib import metadata
from pathlib import Path
from typing import Any

_LISTS = re.compile(
    r"(^|/)([\w.-]*(requirements|constraints)[\w.-]*\.(txt|in)|requirements/[^/]+\.(txt|in)|[^/]+\.lockb?"
    r"|pyproject\.toml|pylock[\w.]*\.toml|setup\.(py|cfg)|Pipfile|(environment|conda-lock)\.ya?ml|pixi\.toml"
    r"|package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|\.python-version|\.nvmrc|\.tool-versions"
    r"|Gemfile|composer\.json)$"
)
# These also hold settings for linters and the like, which change no package.
_MIXED = {"pyproject.toml": tomllib.loads, "package.json": json.loads}
_SECTION = re.compile(r"dependenc|requires-python|^(sources|overrides|resolutions|engines)$", re.IGNORECASE)
_PIN = re.compile(r'([\w.-]+)(?:\[[^]]*\])? *== *([\w.!+]+)|name = "([\w.-]+)"\nversion = "([^"]+)"')


def lists_packages(path: Path) -> bool:
    return bool(_LISTS.search(path.as_posix()))


def packages_differ(path: Path, old: str, new: str) -> bool:
    if path.name == "setup.py" and not re.search("setuptools|distutils", old + new):
        return False  # A module of the agent.
    if load := _MIXED.get(path.name):
        try:
            return _sections(load(old) if old else {}) != _sections(load(new) if new else {})
        except ValueError:
            return True
    return _lines(old) != _lines(new)


def not_installed(old: str, new: str, path: list[str]) -> list[str]:
    """The packages with a new pin, of which the import `path` still has the old version."""
    before, after = _pins(old), _pins(new)
    repinned = {name for name, _ in after - before}
    return sorted({name for name, pin in before - after if name in repinned and _version(name, path) == pin})


def _sections(table: Any) -> dict[str, Any]:
    items = table.items() if isinstance(table, dict) else ()
    found = {key: value if _SECTION.search(key) else _sections(value) for key, value in items}
    return {key: value for key, value in found.items() if value}


def _lines(text: str) -> list[str]:
    return [line for raw in text.splitlines() if (line := re.sub(r"(^|\s)#.*", "", raw).strip())]


def _pins(text: str) -> set[tuple[str, str]]:
    return {(match[1] or match[3], match[2] or match[4]) for match in _PIN.finditer(text)}


def _version(name: str, path: list[str]) -> str | None:
    return next((found.version for found in metadata.distributions(name=name, path=path)), None)
