"""Tolerant access to decoded records, whose fields tracers spell and encode in many ways."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec

from whatifd.base.score_text import grade_value, read_number
from whatifd.errors import SourceError
from whatifd.traces.messages import as_text
from whatifd.traces.values import plain_name, timestamp

Record = dict[str, Any]

_LONGEST_REPR = 1_000_000
_PRINTED_OBJECT = re.compile(r"<[\w.]+( object .*)?>$|\w+\(\w+=|role=['<]")
_CACHED_TOKENS = ("cache_read_input_tokens", "cache_creation_input_tokens")
_TOKENS = {
    "input_tokens": (
        "input_tokens",
        "prompt_tokens",
        "prompt",
        "prompt_token_count",
        "promptTokenCount",
        "inputTokens",
    ),
    "output_tokens": (
        "output_tokens",
        "completion_tokens",
        "completion",
        "candidates_token_count",
        "candidatesTokenCount",
        "outputTokens",
    ),
}


def blank(value: Any) -> bool:
    """Whether a field holds nothing. Zero and false are something."""
    return not value and not isinstance(value, (int, float))


def first(record: Record, *keys: str) -> Any:
    """The value of the first of these keys that holds something."""
    for key in keys:
        # This and the next few run hundreds of times a trace, so they call as little as they can.
        if (value := record.get(key)) or (value is not None and isinstance(value, (int, float))):
            return value
    return None


def label(record: Record, *keys: str) -> str | None:
    """An id or a name, as text."""
    for key in keys:
        if (value := record.get(key)) or value == 0:
            return value if type(value) is str else str(value) if isinstance(value, (str, int)) else None
    return None


def folded(record: Record) -> Record:
    """The record with `traceId`, `trace_id` and `Trace ID` all spelled `traceid`."""
    return dict(zip(_plain_names(tuple(record)), record.values())) if record else {}  # noqa: B905  Faster


@lru_cache(maxsize=1024)
def _plain_names(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(plain_name, keys))


def decode(value: Any) -> Any:
    """What a string holds under any layers of JSON quoting. Other text comes back unchanged."""
    while isinstance(value, str) and value.lstrip()[:1] in ('"', "{", "["):
        try:
            value = msgspec.json.decode(value)
        except (ValueError, RecursionError):
            return _pasted(value) if "\xa0" in value else value
    return value


def _pasted(text: str) -> Any:
    """JSON that was copied from a web page has no-break spaces."""
    found = decode(text.replace("\xa0", " "))
    return text if isinstance(found, str) else found


def decode_repr(value: Any) -> Any:
    """Like `decode`, and also reads the Python dicts and lists that some tracers print."""
    if not isinstance(value, str):
        return value
    value = decode(value)
    if isinstance(value, str) and value.startswith(("{'", "[{'", "['")) and len(value) < _LONGEST_REPR:
        try:
            with warnings.catch_warnings(action="ignore"):
                return json.loads(as_text(ast.literal_eval(value)))
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return value
    return value


def mapping(value: Any) -> Record:
    """The object that a field holds, or else an empty one."""
    if isinstance(value, str):
        value = decode_repr(value)
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    """The list that a field holds. A lone value is a list of one."""
    if isinstance(value, str):
        value = decode_repr(value)
    return value if isinstance(value, list) else [] if blank(value) else [value]


def objects(value: Any) -> list[Record]:
    """The objects in the list that a field holds."""
    if not value:
        return []
    return [found for item in items(value) if (found := item if type(item) is dict else mapping(item))]


def strings(value: Any) -> list[str]:
    return [item for item in items(value) if isinstance(item, str)] if value else []


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = mapping(value).get(key)
    return value


def word(value: Any) -> str:
    """One of a fixed set of words, however it was typed."""
    return str(value).strip().lower()


def truthy(value: Any) -> bool:
    return value is not None and word(value) in ("true", "1")


def number(value: Any, *, decimal_comma: bool = False) -> float | None:
    """A finite number, with a boolean as 1 or 0. Anything else is `None`, as a tracer's categories are."""
    if value is None:
        return None
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return grade_value(value)
    try:
        result = read_number(value, decimal_comma=decimal_comma) if isinstance(value, str) else float(value)
    except ValueError as error:
        raise SourceError(f"A number {error}") from None
    except (TypeError, OverflowError):
        return None
    return result if math.isfinite(result) else None


def moment(value: Any) -> datetime | None:
    """A time, if the field holds one. No zone means UTC."""
    if not value or value == "0":
        return None
    try:
        return timestamp(value)
    except (ValueError, OSError) as error:
        raise SourceError(f"This record's time {error}") from None


def is_printed_object(value: Any) -> bool:
    """Whether text is what Python prints for an object that a tracer could not serialise."""
    return isinstance(value, str) and _PRINTED_OBJECT.match(value) is not None


def token_counts(value: Any) -> dict[str, int]:
    """Any provider's usage as `input_tokens`, cached ones included, and `output_tokens`."""
    if not (usage := mapping(value)):
        return {}
    counts = {name: number(first(usage, *keys)) for name, keys in _TOKENS.items()}
    if counts["input_tokens"] is not None:
        counts["input_tokens"] += sum(number(usage.get(key)) or 0 for key in _CACHED_TOKENS)
    return {name: int(count) for name, count in counts.items() if count is not None}


def langfuse_counts(value: Any) -> dict[str, int]:
    """Langfuse counts cached and reasoning tokens apart from `input` and `output`."""
    if not (details := mapping(value)):
        return {}
    counts = {
        f"{side}_tokens": int(sum(number(count) or 0 for key, count in details.items() if side in key))
        for side in ("input", "output")
    }
    return counts if any(counts.values()) else token_counts(details)


def total(usages: Iterable[dict[str, int]]) -> dict[str, int]:
    sums: dict[str, int] = {}
    for usage in usages:
        for name, count in usage.items():
            sums[name] = sums.get(name, 0) + count
    return sums
