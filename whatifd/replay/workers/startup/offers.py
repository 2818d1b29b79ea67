"""The tools that a request to any provider's model offers, read from the bytes that are sent."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_OFFER = re.compile(rb'"(?:tools|functions)"\s*:\s*\[\s*\{')
_NAME = re.compile(rb'"name"\s*:\s*"([\w.-]+)"')
_FORCED = re.compile(rb'(?i)"tool_?choice"\s*:\s*\{(?![^}]*"(?:auto|any)")')
_HEADERS = re.compile(rb"[A-Z]+ \S+ HTTP/.*?\r\n\r\n", re.DOTALL)
_CONVERSATION = ("messages", "input", "contents")


class Offer(NamedTuple):
    """`tools` has each one's parameters. A piece of a request shows only names, which may be no tool's."""

    tools: dict[str, list[str]]
    is_whole: bool
    forces_one: bool = False


def offer_in(data: bytes) -> Offer | None:
    """`None` for what is no model call, such as a log of one or a server's list of its tools."""
    if not (found := _OFFER.search(data)):
        return None
    start = headers.end() if (headers := _HEADERS.match(data)) else 0
    try:
        body = json.loads(data[data.index(b"{", start) : data.rindex(b"}") + 1])
    except ValueError:
        return Offer({name.decode(): [] for name in _NAME.findall(data, found.start())}, is_whole=False)
    if not any(key in body for key in _CONVERSATION):
        return None
    definitions = _having("name", [body.get(key) for key in ("tools", "functions", "toolConfig")])
    tools = {str(tool["name"]): _parameters(tool) for tool in definitions}
    return Offer(tools, is_whole=True, forces_one=bool(_FORCED.search(data)))


def _parameters(tool: dict[str, Any]) -> list[str]:
    properties = next(_having("properties", tool), {}).get("properties")
    return list(properties) if isinstance(properties, dict) else []


def _having(key: str, value: Any) -> Iterator[dict[str, Any]]:
    """The outermost objects that have that key."""
    if isinstance(value, dict) and key in value:
        yield value
    elif isinstance(value, (dict, list)):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _having(key, part)
