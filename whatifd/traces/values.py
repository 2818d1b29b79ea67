"""Reading one value of a trace as people and programs write it. A bad one raises `ValueError`.

The messages go on from a field's name, and never quote the value.
"""

import math
import re
import warnings
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from whatifd.base.score_text import grade_value, read_number
from whatifd.traces.messages import as_text, parse_structure, tool_definition

_UNIX_TIME = re.compile(r"[0-9]{9,19}(\.[0-9]+)?")
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}


@lru_cache(maxsize=4096)
def plain_name(key: str) -> str:
    """A column's name as it is compared: `traceId`, `trace_id` and `Trace ID:` are all `traceid`."""
    return re.sub(r"[\s_*`'\":-]", "", str(key)).lower()


def label(value: Any) -> str:
    """An id or a name."""
    if isinstance(value, dict | list):
        raise ValueError("should be text or a number.")
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value := parse_structure(value), dict):
        raise ValueError('should be an object, such as {"key": 1}.')
    return value


def count(value: Any) -> int:
    if not re.fullmatch(r"[0-9]{1,15}(\.0*)?", text := str(value).strip()):
        raise ValueError("should be a whole number, 0 or more.")
    return int(float(text))


def usage(value: Any) -> dict[str, int]:
    names = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens"}
    return {names.get(name, name): n for name, n in mapping(value).items() if type(n) is int}


def tags(value: Any) -> list[str]:
    """A list, or text with commas, semicolons or bars between the tags."""
    if isinstance(value := parse_structure(value), list):
        return [label(tag) for tag in value if tag is not None]
    parts = re.split("[,;|]", label(value).strip("[]"))
    return [tag for part in parts if (tag := part.strip().strip("'\""))]


def score(value: Any, *, decimal_comma: bool = False) -> float | None:
    """A number, a percentage or a grade word. `None` where there is no score."""
    text = str(value).strip()
    if text.lower() in _NO_VALUE:
        return None
    if (number := grade_value(text)) is None:
        number = read_number(text.removesuffix("%"), decimal_comma=decimal_comma)
    if not math.isfinite(number):
        raise ValueError("should be a number such as 0.9, with no thousands separators, or true or false.")
    return round(number / 100, 12) if text.endswith("%") else number


def timestamp(value: Any) -> datetime:
    """A date in any spelling that has one meaning, or a Unix time. Without a zone it is UTC."""
    text = value.strip() if isinstance(value, str) else str(value) if type(value) is int else label(value)
    try:
        if text[4:5] != "-" and _UNIX_TIME.fullmatch(text):
            seconds = float(text)
            while seconds > 1e11:  # Milliseconds, microseconds or nanoseconds.
                seconds /= 1000
            return datetime.fromtimestamp(seconds, UTC)
        try:
            return _in_utc(datetime.fromisoformat(text))
        except ValueError:
            moments = set(map(_in_utc, _readings(text)))
    except (ValueError, ArithmeticError, Warning):
        raise ValueError("is not a date with a known time zone. Write it as 2027-01-31T09:00:00Z.") from None
    if len(moments) > 1:
        raise ValueError("does not make clear its day, month and year. Write it as 2027-01-31T09:00:00Z.")
    return moments.pop()


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _readings(text: str) -> set[datetime]:
    """What the text means with the day first and with the month first, each filled from another default."""
    from dateutil.parser import parse

    orders = (True, False)
    if re.match(r"\d{4}\D", text):
        orders = (False, False)
    elif re.match(r"\d\d?\.\d\d?\.\d{4}", text):
        orders = (True, True)
    defaults = (datetime(2000, 1, 1), datetime(2004, 3, 3))
    with warnings.catch_warnings(action="error"):
        return {parse(text[:100], default=d, dayfirst=o) for d, o in zip(defaults, orders, strict=True)}


def tools(value: Any) -> list[dict[str, Any]]:
    try:
        found = [tool_definition(tool) for tool in parse_structure(value)]
        if all(isinstance(tool["function"]["name"], str) for tool in found):
            return found
    except (TypeError, KeyError, AttributeError):
        pass
    raise ValueError("should be a list of tool definitions, each with a name.")
