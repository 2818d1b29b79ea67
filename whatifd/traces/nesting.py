"""How deep a value is nested. Parsers give up at depths that differ from one Python to the next."""

from typing import Any

MAX_DEPTH = 200
TOO_DEEP = f"the record is nested over {MAX_DEPTH} levels deep. Flatten it, or remove it."
MAX_RECORD_DEPTH = MAX_DEPTH + 100
"""A record may wrap its trace in some levels more. Past this it is refused, on every Python."""

_ALIKE = bytes.maketrans(b"{}", b"[]")
_OTHERS = bytes(set(range(256)) - set(b"[]{}"))


def is_deeper(value: Any, limit: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        level = [
            item
            for each in level
            for item in (each.values() if isinstance(each, dict) else each)
            if type(item) is not str and isinstance(item, (dict, list))
        ]
        if not level:
            return False
    return True


def may_be_too_deep(text: bytes) -> bool:
    """A quick look at JSON's brackets, which spares nearly every record a walk through its values."""
    brackets = text.translate(_ALIKE, _OTHERS)
    for removed in range(20):
        if removed + brackets.count(b"[") <= MAX_RECORD_DEPTH:
            return False
        brackets = brackets.replace(b"[]", b"")
    return True
