"""Edited values on lines that run, which a replay still does not use: defaults, and counts of retries."""

import os
import re
from collections.abc import Iterable, Set
from pathlib import Path

from dotenv import dotenv_values

from whatifd.experiment.edits.branches import counts_retries
from whatifd.experiment.edits.hunks import Hunk
from whatifd.experiment.edits.statements import statements_of
from whatifd.replay.workers import addresses

# As in os.getenv("NAME", default), ENV.fetch("NAME", default) and ${NAME:-default}.
_DEFAULT = re.compile(
    r"""(?i:env)[\w.()]{0,20}\(\s*["'](\w+)["']\s*,\s*(?:default=)?("[^"\n]*"|'[^'\n]*'|[^,)\n]+)"""
    r"|\$\{(\w+):?[-=]([^}\n]*)\}"
)
_CONSTANT = re.compile(r"(?m)^[ \t]*(?:\w+ ){0,4}(\w+)(?: ?: ?[\w&]+)? ?:?= ?(.+?)(?:\s+(?:#|//) .*)?\s*$")


def variables_set(folders: Iterable[Path]) -> set[str]:
    """Those that a replay has: from this environment, from a .env file, and for the relay."""
    files = (
        file for folder in folders for name in (".env", ".env.local") if (file := folder / name).is_file()
    )
    in_files = (name for file in files for name in dotenv_values(file, encoding="latin-1"))
    return {*os.environ, *addresses.VARIABLES, *in_files}


def edited_defaults(old: str, new: str, agents_code: Iterable[str]) -> dict[str, tuple[str, str]]:
    """By environment variable, the default that one file's edit replaced, and the new one.

    The file may also hold a constant that any of the agent's code takes as a default.
    """
    was, now = _defaults(old), _defaults(new)
    edited = {name: (was[name], now[name]) for name in was.keys() & now.keys()}
    before, after = ({name: _plain(value) for name, value in _CONSTANT.findall(text)} for text in (old, new))
    for variable, default in (each for text in agents_code for each in _defaults(text).items()):
        first, last = edited.get(variable, (default, default))
        edited[variable] = before.get(_last_name(first), first), after.get(_last_name(last), last)
    return {variable: values for variable, values in edited.items() if values[0] != values[1]}


def has_fewer_retries(file: str, text: str, lines: Iterable[Hunk]) -> bool:
    """Whether a count of retries fell in those edited lines. The relay keeps most errors from a replay."""
    lowered = {(line.lines.start, number) for line in lines for number in _lowered(line)}
    return any(
        (statement.token_lines[at].start, token) in lowered and counts_retries(statement, at)
        for statement in (statements_of(file, text) if lowered else ())
        for at, token in enumerate(statement.tokens)
    )


def _lowered(line: Hunk) -> Set[str]:
    """The numbers that took the place of higher ones."""
    was, now = (re.findall(r"\b\d{1,9}\b", text) for text in (line.old, line.new))
    return {after for before, after in zip(was, now, strict=False) if int(after) < int(before)}


def _defaults(text: str) -> dict[str, str]:
    found = _DEFAULT.findall(text)
    return {name or in_a_shell: _plain(value or its_value) for name, value, in_a_shell, its_value in found}


def _plain(value: str) -> str:
    return value.strip().rstrip(";").replace("'", '"')


def _last_name(value: str) -> str:
    return value.rpartition(".")[2].lstrip("$")
