"""An agent's own source files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from whatifd.base.source_files import CODE, SCRIPT

_NOT_THE_AGENT = re.compile(r"\..*|node_modules|venv|site-packages|__pycache__|tests?|examples?|docs")
_MOST_FILES = 5000
_FOR_ITS_FOLDER = ("__init__", "__main__", "index")
_WORD = re.compile(r"[\w-]+")
_NAMES_A_FILE = re.compile(
    rf"""\b(?:import\w*|from|require)\b(?:[^\n(]*\([^)]*|.*)|["'/][\w-]+{SCRIPT.pattern}\b"""
)


def own_code(folders: Sequence[Path], command: str) -> list[bytes]:
    """The scripts that the command names, and those that they name in turn.

    All the code, if it names none.
    """
    every, by_name = list(dict.fromkeys(_code_files(folders))), defaultdict[str, list[Path]](list)
    for file in (file for file in every if SCRIPT.fullmatch(file.suffix)):
        for name in (file.stem, file.parent.name) if file.stem in _FOR_ITS_FOLDER else (file.stem,):
            by_name[name].append(file)
    texts, names = list[bytes](), set(_WORD.findall(command))
    while new := list(_contents(file for name in names for file in by_name.pop(name, ()))):
        texts += new
        mentions = (each[0] for text in new for each in _NAMES_A_FILE.finditer(text.decode(errors="replace")))
        names = {name for mention in mentions for name in _WORD.findall(mention)}
    return texts or list(_contents([*every, *(folder / "package.json" for folder in folders)]))


def lookup_lines(folders: Sequence[Path], named: Iterable[Path]) -> set[bytes]:
    """The lines that speak of lookups, in an `exec:` runner that knows the frame. Otherwise none."""
    contents = [code for code in _contents([*named, *_code_files(folders)]) if b"ookup" in code]
    if not any(b"tool_lookup" in code for code in contents):
        return set()
    return {line.strip() for code in contents for line in code.splitlines() if b"ookup" in line}


def _code_files(folders: Sequence[Path]) -> Iterator[Path]:
    def walk() -> Iterator[Path]:
        for top in folders:
            for folder, below, names in os.walk(top):
                below[:] = sorted(name for name in below if not _NOT_THE_AGENT.fullmatch(name))
                yield from (Path(folder, name) for name in names)

    return (file for file in islice(walk(), _MOST_FILES) if CODE.fullmatch(file.suffix))


def _contents(files: Iterable[Path]) -> Iterator[bytes]:
    for file in files:
        with suppress(OSError):
            yield file.read_bytes() if file.is_file() else b""
