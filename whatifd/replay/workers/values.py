"""Turning a user's Python values into JSON data, and a recorded result back into the type a tool returns."""

import dataclasses
import typing
from collections.abc import Callable, Mapping, Set
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from whatifd.traces.messages import parse_structure

_MAX_DEPTH = 50


def plain(value: Any, *, otherwise: Callable[[Any], Any], _inside: tuple[int, ...] = ()) -> Any:
    """The value as JSON data. `otherwise` gives what stands for a part that has no such form."""
    if isinstance(value, Enum):
        value = value.value
    if value is None or isinstance(value, str | int | float):
        return value
    if id(value) in _inside or len(_inside) > _MAX_DEPTH or isinstance(value, type):
        return otherwise(type(value))

    def part(item: Any) -> Any:
        return plain(item, otherwise=otherwise, _inside=(*_inside, id(value)))

    if isinstance(value, Mapping):
        return {str(key): part(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Set):
        return [part(item) for item in (sorted(value, key=str) if isinstance(value, Set) else value)]
    if dataclasses.is_dataclass(value):
        return {field.name: part(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):
        return part(value.model_dump())
    if hasattr(type(value), "tolist"):
        return part(value.tolist())
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value)
    return str(value) if isinstance(value, UUID | PurePath) else otherwise(value)


def as_returned_by(function: Callable[..., Any], text: str) -> Any:
    """A recorded result as the function's annotated return type, or else as `lookup` gives it."""
    try:
        kind = typing.get_type_hints(function).get("return", Any)
        if kind is str:
            return text
        if not _is_json_container(kind):
            from pydantic import TypeAdapter

            return TypeAdapter(kind).validate_json(text)
    except Exception:  # The annotation cannot be read, or the recording does not fit it.
        pass
    return parse_structure(text)


def _is_json_container(kind: Any) -> bool:
    parts = [part for part in typing.get_args(kind) if part not in (str, int, float, bool)]
    return (typing.get_origin(kind) or kind) in (Any, dict, list) and all(map(_is_json_container, parts))
