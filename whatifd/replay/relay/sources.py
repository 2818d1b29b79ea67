"""What an agent's own files say of how it will use the relay."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from dotenv import dotenv_values

from whatifd.replay.workers.addresses import VARIABLES

_DEFAULTS = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
}
_CODE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|swift|exs?|sh|c|cc|cpp)")
_NOT_THE_AGENT = re.compile(r"\..*|node_modules|venv|site-packages|__pycache__|tests?|examples?|docs")
_MOST_FILES = 5000
# As in os.getenv("NAME", "url"), os.environ.get("NAME") or "url", and process.env.NAME ?? "url".
_FALLBACK = re.compile(
    rf"""({"|".join(_DEFAULTS)})["'\])]*\s*(?:,|or|\|\||\?\?)\s*(?:default=)?["'](https?://[^"'\s]+)["']""".encode()
)


def endpoints_of(folders: Sequence[Path], in_working_tree: Sequence[Path]) -> dict[str, str]:
    """Where each base URL variable would have sent the agent.

    Once the variable names the relay, the agent no longer takes it from its .env file or from a default in
    its code. Its key must still go to that endpoint and to no other.
    """
    above = list(dict.fromkeys(place for folder in in_working_tree for place in (folder, *folder.parents)))
    files = [file for place in above for name in (".env.local", ".env") if (file := place / name).is_file()]
    given: list[Mapping[str, str | None]] = [
        os.environ,
        *(dotenv_values(file, encoding="utf-8-sig") for file in files),
    ]
    found = {
        name: url for name in VARIABLES if (url := next(filter(None, (g.get(name) for g in given)), None))
    }
    if found.keys() >= _DEFAULTS.keys():
        return found
    fallbacks = (match for code in _contents(_code_files(folders)) for match in _FALLBACK.findall(code))
    return _DEFAULTS | {name.decode(): url.decode() for name, url in fallbacks} | found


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

    return (file for file in islice(walk(), _MOST_FILES) if _CODE.fullmatch(file.suffix))


def _contents(files: Iterable[Path]) -> Iterator[bytes]:
    for file in files:
        with suppress(OSError):
            yield file.read_bytes() if file.is_file() else b""
