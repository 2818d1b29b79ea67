"""Finding the files that `source.path` names."""

import glob
import os
from pathlib import Path
from typing import NamedTuple

from whatifd.base.credentials import with_bare_urls
from whatifd.errors import SourceError
from whatifd.traces.endings import is_boilerplate, is_worth_opening
from whatifd.traces.records import SYNTAXES, TraceFile


class Found(NamedTuple):
    """The files to read, and those beside them that are not read and that the user should hear of."""

    files: list[TraceFile]
    unread: list[TraceFile]


def find_files(patterns: list[str], folders: list[Path]) -> list[TraceFile]:
    """Each file once: in the order of the patterns, and by name within one."""
    return look_in(patterns, folders).files


def look_in(patterns: list[str], folders: list[Path]) -> Found:
    files: dict[str, TraceFile] = {}
    unread: dict[str, TraceFile] = {}
    for pattern in patterns:
        found = next((each for folder in folders if (each := _expand(pattern, folder)).files), None)
        if not found:
            where = "" if Path(pattern).is_absolute() else f" in {' or '.join(map(str, folders))}"
            raise SourceError(
                f"There are no trace files at {with_bare_urls(pattern)!r}{where}. Name a file, or a folder "
                f"or glob that has files ending in {', '.join(SYNTAXES)}."
            )
        for file in found.files:
            files.setdefault(os.path.realpath(file.path), file)
        unread |= {os.path.realpath(file.path): file for file in found.unread}
    return Found(list(files.values()), [file for path, file in unread.items() if path not in files])


def shown_path(path: Path, folders: list[Path]) -> str:
    """The path from the first of the folders that holds it."""
    return next((path.relative_to(f) for f in folders if path.is_relative_to(f)), path).as_posix()


def _expand(pattern: str, folder: Path) -> Found:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111  Path.expanduser raises for an unknown user.
    if os.path.isfile(folder / pattern):  # noqa: PTH113  Path.is_file raises for a name that is too long.
        return Found([TraceFile(folder / pattern, shown_path(folder / pattern, [folder]))], [])
    found = Found([], [])
    for match in _glob(glob.escape(pattern), folder) or _glob(pattern, folder):
        has_any_ending = match.is_dir() or pattern.endswith("*")
        for path in _glob("**/*", match) if match.is_dir() else [match]:
            file = TraceFile(path, shown_path(path, [folder]), named=False)
            if path.exists() and not path.is_file():  # A broken link goes on, to be an error.
                continue
            if not has_any_ending or is_worth_opening(file):
                found.files.append(file)
            elif not is_boilerplate(file):
                found.unread.append(file)
    return found


def _glob(pattern: str, folder: Path) -> list[Path]:
    # Unlike Path.glob, this takes absolute patterns and passes over hidden files, such as .whatifd/.
    return [folder / name for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True))]  # noqa: PTH207
