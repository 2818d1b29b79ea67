"""Finding the files that `source.path` names."""

import glob
import os
from pathlib import Path

from whatifd.base.credentials import with_bare_urls
from whatifd.errors import SourceError
from whatifd.traces.endings import is_worth_opening
from whatifd.traces.records import SYNTAXES, TraceFile


def find_files(patterns: list[str], folders: list[Path]) -> list[TraceFile]:
    """Each file once: in the order of the patterns, and by name within one."""
    files: dict[str, TraceFile] = {}
    for pattern in patterns:
        found = next(filter(None, (_expand(pattern, folder) for folder in folders)), None)
        if not found:
            where = "" if Path(pattern).is_absolute() else f" in {' or '.join(map(str, folders))}"
            raise SourceError(
                f"There are no trace files at {with_bare_urls(pattern)!r}{where}. Name a file, or a folder "
                f"or glob that has files ending in {', '.join(SYNTAXES)}."
            )
        for file in found:
            files.setdefault(os.path.realpath(file.path), file)
    return list(files.values())


def shown_path(path: Path, folders: list[Path]) -> str:
    """The path from the first of the folders that holds it."""
    return next((path.relative_to(f) for f in folders if path.is_relative_to(f)), path).as_posix()


def _expand(pattern: str, folder: Path) -> list[TraceFile]:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111  Path.expanduser raises for an unknown user.
    if os.path.isfile(folder / pattern):  # noqa: PTH113  Path.is_file raises for a name that is too long.
        return [TraceFile(folder / pattern, shown_path(folder / pattern, [folder]))]
    files = []
    for match in _glob(glob.escape(pattern), folder) or _glob(pattern, folder):
        has_any_ending = match.is_dir() or pattern.endswith("*")
        for path in _glob("**/*", match) if match.is_dir() else [match]:
            file = TraceFile(path, shown_path(path, [folder]), named=False)
            # A broken link is an error.
            if (path.is_file() or not path.exists()) and (not has_any_ending or is_worth_opening(file)):
                files.append(file)
    return files


def _glob(pattern: str, folder: Path) -> list[Path]:
    # Unlike Path.glob, this takes absolute patterns and passes over hidden files, such as .whatifd/.
    return [folder / name for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True))]  # noqa: PTH207
