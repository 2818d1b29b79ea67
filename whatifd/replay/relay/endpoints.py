"""Where an agent would have sent its model calls.

Once a variable names the relay, the agent no longer takes it from its .env file or from a default in its
code. Its key must still go to that endpoint and to no other.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values

from whatifd.base.credentials import with_bare_urls
from whatifd.errors import ConfigError
from whatifd.replay.relay.sources import own_code
from whatifd.replay.workers.addresses import VARIABLES

_DEFAULTS = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
}
# As in os.getenv("NAME", "url"), os.environ.get("NAME") or "url", and process.env.NAME ?? "url".
_FALLBACK = re.compile(
    rf"""({"|".join(_DEFAULTS)})["'\])]*\s*(?:,|or|\|\||\?\?)\s*(?:default=)?["'](https?://[^"'\s]+)["']""".encode()
)
# LiteLLM and the frameworks on it load .env unasked, and prefer OPENAI_BASE_URL to their older variable.
_LITELLM = rb"litellm|crewai|dspy"
_LOADS_A_FILE = re.compile(rb"(?i)dotenv|env[_-]?file|decouple|environs|\bbun\b|[\"'/ ]\.env\b|" + _LITELLM)
_READS_API_BASE = re.compile(rb"OPENAI_API_BASE|" + _LITELLM)


def endpoints_of(folders: Sequence[Path], in_working_tree: Sequence[Path], command: str) -> dict[str, str]:
    """Where each base URL variable would have led, for the agent that `command` starts."""
    code = cache(lambda: [os.fsencode(command), *own_code(folders, command)])
    found = {name: url for name in VARIABLES if (url := os.environ.get(name))}
    for file in _env_files(in_working_tree, code):
        values = dotenv_values(stream=StringIO(file.read_text(encoding="utf-8-sig", errors="replace")))
        for name in VARIABLES:
            if name not in found and (url := values.get(name)) and _is_meant(name, values, code):
                found[name] = url
    if "OPENAI_API_BASE" in found and any(map(_READS_API_BASE.search, code())):
        found.setdefault("OPENAI_BASE_URL", found["OPENAI_API_BASE"])
    return found | {name: _default_of(name, code()) for name in _DEFAULTS if name not in found}


def _env_files(folders: Sequence[Path], code: Callable[[], list[bytes]]) -> Iterator[Path]:
    """The nearest to each folder, as loaders find them. Outside Node, `.env.local` is loaded only by name."""
    for folder in folders:
        for place in (folder, *folder.parents):
            if here := [file for name in (".env.local", ".env") if (file := place / name).is_file()]:
                is_node = (place / "package.json").exists()
                takes_all = len(here) == 1 or is_node or any(b".env.local" in text for text in code())
                yield from here if takes_all else here[1:]
                break


def _is_meant(name: str, values: Mapping[str, str | None], code: Callable[[], list[bytes]]) -> bool:
    """A file that the agent does not load must not redirect a key from the environment."""
    key = f"{name.partition('_')[0]}_API_KEY"
    return os.environ.get(key) in (None, "", values.get(key)) or any(map(_LOADS_A_FILE.search, code()))


def _default_of(name: str, code: Iterable[bytes]) -> str:
    written = (match for text in code for match in _FALLBACK.findall(text))
    urls = sorted({url.decode().rstrip("/") for variable, url in written if variable.decode() == name})
    if len(urls) > 1:
        raise ConfigError(
            f"target.runner: its code has several defaults for {name}: "
            f"{' and '.join(map(with_bare_urls, urls))}. Set that variable to the one that its key is for."
        )
    return urls[0] if urls else _DEFAULTS[name]
