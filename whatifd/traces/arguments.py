"""Comparing tool arguments."""

from collections.abc import Mapping
from typing import Any

from whatifd.traces.messages import parse_structure


def canonical(value: Any, depth: int = 0) -> Any:
    """A form in which `==` means the same argument: JSON in strings is parsed, and true is not 1."""
    value = parse_structure(value)
    if isinstance(value, bool):
        return ("bool", value)
    if depth < 50 and isinstance(value, Mapping):
        return {str(key): canonical(item, depth + 1) for key, item in value.items()}
    if depth < 50 and isinstance(value, list | tuple):
        return [canonical(item, depth + 1) for item in value]
    return value
