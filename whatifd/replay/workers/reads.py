"""Seeing which of its settings a runner reads. A worker runs one replay at a time."""

from collections.abc import Callable
from typing import Any, Self

from whatifd.contract import ReplayConfig

_read: set[str] = set()
_KEYS = ("system_prompt", "model")


def _reading_one(method: Callable[..., Any]) -> Any:
    def read(self: dict[str, Any], key: str, /, *rest: Any) -> Any:
        _read.add(f"overrides.{key}")
        return method(self, key, *rest)

    return read


def _reading_all(method: Callable[..., Any]) -> Any:
    def read(self: dict[str, Any], /, *rest: Any) -> Any:
        _read.update(f"overrides.{key}" for key in dict.keys(self))
        return method(self, *rest)

    return read


class _WatchedOverrides(dict[str, Any]):
    __getitem__ = _reading_one(dict.__getitem__)
    __contains__ = _reading_one(dict.__contains__)
    get = _reading_one(dict.get)
    pop = _reading_one(dict.pop)
    setdefault = _reading_one(dict.setdefault)
    items = _reading_all(dict.items)
    values = _reading_all(dict.values)
    popitem = _reading_all(dict.popitem)

    def __iter__(self) -> Any:
        """Defined so that `**`, `dict()` and `copy()` go through `__getitem__`."""
        return super().__iter__()


class WatchedConfig(ReplayConfig):
    """A `ReplayConfig` that notes what is read. Printing it does not count."""

    @classmethod
    def watch(cls, system_prompt: str | None, model: str | None, overrides: dict[str, Any]) -> Self:
        _read.clear()
        return cls(system_prompt, model, _WatchedOverrides(overrides))

    @staticmethod
    def keys_read() -> list[str]:
        return sorted(_read)

    def __getattribute__(self, name: str) -> Any:
        _read.update(key for key in _KEYS if name in (key, "__dict__"))
        return super().__getattribute__(name)

    def __repr__(self) -> str:
        return repr(ReplayConfig(**super().__getattribute__("__dict__")))
