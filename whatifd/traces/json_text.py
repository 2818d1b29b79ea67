"""JSON as programs write it: Python writes NaN, and JavaScript writes half an emoji."""

import json
import re
from collections.abc import Iterator
from typing import Any

_SPACE = re.compile(r"\s*")
_ESCAPE = re.compile(r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F][0-9a-fA-F]{2}))")
_SURROGATE = re.compile(r"\\u[dD]")
_LONG_CHARS = 2**25
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
# Python handles Ctrl-C only while its own code runs, which the hook gives it a chance to do.
_INTERRUPTIBLE = json.JSONDecoder(parse_constant=lambda _: None, object_hook=lambda found: found)


def json_values(text: str) -> Iterator[tuple[int, Any]]:
    """The values that follow one another in `text`, each with the number of line breaks before it.

    NaN and Infinity become null, and half a character a question mark.
    """
    if _SURROGATE.search(text):
        text = _ESCAPE.sub(lambda escape: r"\u003f" if escape[1] else escape[0], text)
    decoder = _INTERRUPTIBLE if len(text) > _LONG_CHARS else _DECODER
    text, breaks, previous, end = text.rstrip(), 0, 0, 0
    while end < len(text):
        start = _SPACE.match(text, end).end()  # type: ignore[union-attr]
        breaks += text.count("\n", previous, start)
        (value, end), previous = decoder.raw_decode(text, start), start
        yield breaks, value


def json_value(text: str) -> Any:
    """The one value in `text`. Raises `ValueError` if it holds anything else."""
    ((_, value),) = json_values(text)
    return value
