"""Reading one value of a trace as people and programs write it. A bad one raises `ValueError`.

The messages go on from a field's name, and never quote the value.
"""

import math
import re
import warnings
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from whatifd.traces import formats
from whatifd.traces.messages import as_text, parse_structure, tool_definition
from whatifd.traces.trace import Message

_WORDS = {"true": 1, "yes": 1, "pass": 1, "passed": 1, "false": 0, "no": 0, "fail": 0, "failed": 0}
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}


class _Function(msgspec.Struct, gc=False):
    name: str


class _Call(msgspec.Struct, gc=False):
    function: _Function
    id: str | None = None


class _ChatMessage(msgspec.Struct, gc=False):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    function_call: None = None
    parts: None = None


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
    """A number, a percentage, or a boolean as 1 or 0. `None` where there is no score."""
    text = str(value).strip().lower().replace("\N{MINUS SIGN}", "-")
    if text in _NO_VALUE:
        return None
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text) and not decimal_comma:
        raise ValueError(
            "has a comma that may mark thousands or decimals. Write it with a decimal point only."
        )
    try:
        number = float(_WORDS.get(text, text.replace(",", ".").removesuffix("%")))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError("should be a number, such as 0.9, or true or false.")
    return round(number / 100, 12) if text.endswith("%") else number


def timestamp(value: Any) -> datetime:
    """A date in any spelling that has one meaning, or a Unix time. Without a zone it is UTC."""
    text = label(value).strip()
    try:
        if re.fullmatch(r"[0-9]{9,19}(\.[0-9]+)?", text):
            seconds = float(text)
            while seconds > 1e11:  # Milliseconds, microseconds or nanoseconds.
                seconds /= 1000
            return datetime.fromtimestamp(seconds, UTC)
        try:
            readings = {datetime.fromisoformat(text)}
        except ValueError:
            readings = _readings(text)
        moments = {m.astimezone(UTC) if m.tzinfo else m.replace(tzinfo=UTC) for m in readings}
    except (ValueError, ArithmeticError, Warning):
        raise ValueError("is not a date with a known time zone. Write it as 2027-01-31T09:00:00Z.") from None
    if len(moments) > 1:
        raise ValueError("does not make clear its day, month and year. Write it as 2027-01-31T09:00:00Z.")
    return moments.pop()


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


def messages(value: Any) -> list[Message]:
    """A conversation in any dialect, in the OpenAI chat shape."""
    value = parse_structure(value)
    try:
        msgspec.convert(value, list[_ChatMessage])
        return list(value)
    except msgspec.ValidationError:
        found = formats.normalize_messages(value) if isinstance(value, list | dict) else []
    if not found or (isinstance(value, list) and not all(isinstance(m, dict | list) for m in value)):
        raise ValueError('should be a list of messages, such as [{"role": "user", "content": "Hi"}].')
    return found


def tools(value: Any) -> list[dict[str, Any]]:
    try:
        found = [tool_definition(tool) for tool in parse_structure(value)]
        if all(isinstance(tool["function"]["name"], str) for tool in found):
            return found
    except (TypeError, KeyError, AttributeError):
        pass
    raise ValueError("should be a list of tool definitions, each with a name.")
