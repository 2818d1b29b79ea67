"""Seeing which parts of an output a user's scorer reads."""

from copy import deepcopy
from dataclasses import fields
from typing import Any

from whatifd.contract import ReplayOutput

_PARTS = tuple(field.name for field in fields(ReplayOutput))
_READ_WITH = {"__dict__": ["text", "tool_spans", "metadata"], "turns": ["text", "tool_spans"]}


class _Watched(ReplayOutput):
    """Passes for a plain `ReplayOutput`: it compares, prints and pickles as one."""

    __slots__ = ("_read",)
    _read: set[str]

    def __getattribute__(self, name: str) -> Any:
        if name == "__class__":
            return ReplayOutput
        if name in _PARTS or name == "__dict__":
            self._read.update(_READ_WITH.get(name, [name]))
        return super().__getattribute__(name)

    def __deepcopy__(self, memo: dict[int, Any]) -> ReplayOutput:
        return watched(deepcopy(unwatched(self), memo), self._read)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return ReplayOutput, tuple(getattr(self, part) for part in _PARTS)


def watched(output: ReplayOutput, read: set[str]) -> ReplayOutput:
    """The same output, which adds the name of each field to `read` as it is read."""
    spy = _Watched(**vars(output))
    object.__setattr__(spy, "_read", read)
    return spy


def unwatched(output: ReplayOutput) -> ReplayOutput:
    """The same output, for whatifd's own use. Taking it is no read."""
    return ReplayOutput(**object.__getattribute__(output, "__dict__"))
