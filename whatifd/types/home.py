"""The private `.whatifd/` folder, and writing files so that none is ever half written."""

import os
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

from whatifd.types.errors import WhatifdError

OUTPUT_DESCRIPTORS = [1, 2]
"""What this process prints to, which may be a file in the project. The command adds its own copies."""

_GITIGNORE = "# Holds trace content. Run records do not, so they may be committed.\n/*\n!/runs/\n"


def home_of(project: Path) -> Path:
    """The project's `.whatifd/` folder, which may not exist yet."""
    return project / ".whatifd"


def open_home(project: Path, subfolder: str = "") -> Path:
    """Make `.whatifd/`, readable by its owner only and ignored by git, and return a folder in it."""
    home = home_of(project)
    try:
        home.mkdir(mode=0o700, exist_ok=True)
        if home.stat().st_mode & 0o077:  # git and CI caches restore it with wider modes.
            home.chmod(0o700)
        (home / subfolder).mkdir(exist_ok=True)
    except OSError as error:
        raise WhatifdError(
            f"Cannot write to {home}: {error.strerror}. Make the folder writable, or move the config."
        ) from None
    if not (home / ".gitignore").exists():
        write_whole(home / ".gitignore", _GITIGNORE)
    return home / subfolder


def write_whole(path: Path, text: str) -> None:
    """Write a file in one step, making its folder. On failure an earlier file stays as it was."""
    draft = path.parent / f".{path.name}.{token_hex(4)}.tmp"
    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
            with suppress(BrokenPipeError):  # Its reader has had enough.
                path.write_text(text, encoding="utf-8", errors="replace")
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(text, encoding="utf-8", errors="replace", newline="")
            draft.replace(os.path.realpath(path))
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise WhatifdError(
            f"Cannot write {path}: {error.strerror}. Free some space, or choose a writable place."
        ) from None
