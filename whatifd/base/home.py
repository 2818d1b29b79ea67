"""The private `.whatifd/` folder, and writing files so that none is ever half written."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

from whatifd.errors import WhatifdError

CONFIG_NAME = "whatifd.config.yaml"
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


def is_stream(path: Path) -> bool:
    """Whether it is written through and never replaced, as /dev/stdout or a named pipe is."""
    return bool(_descriptor_of(path)) or (path.exists() and not path.is_file())


def _descriptor_of(path: Path) -> int | None:
    for descriptor in OUTPUT_DESCRIPTORS:
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def write_whole(path: Path, text: str | Iterable[str]) -> None:
    """Write a file in one step, making its folder. On failure an earlier file stays as it was."""
    parts = [text] if isinstance(text, str) else text
    real = Path(os.path.realpath(path))
    draft = real.parent / f".{real.name}.{token_hex(4)}.tmp"
    try:
        if is_stream(path):
            # Opening it again would empty a file that stdout is sent to.
            printed = path.is_file() and _descriptor_of(path)
            with (
                suppress(BrokenPipeError),  # Its reader has had enough.
                open(os.dup(printed) if printed else path, "w", encoding="utf-8", errors="replace") as stream,  # noqa: PTH123
            ):
                stream.writelines(parts)
            return
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
                file.writelines(parts)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise WhatifdError(
            f"Cannot write {path}: {error.strerror}. Free some space, or choose a writable place."
        ) from None
