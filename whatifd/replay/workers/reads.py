"""Seeing which of its settings a runner reads. A worker runs one replay at a time."""

import inspect
import linecache
import re
from collections.abc import Callable
from typing import Any, NoReturn, Self

from whatifd.contract import ReplayConfig

# JavaScript cannot even make a string of these.
UNUSABLE = {"toString": None, "valueOf": None}
UNUSABLE_FLAG = {**UNUSABLE, "flag": True}
_LOGS = re.compile(r"\s*(print|[\w.]*log\w*\.\w+)\(", re.IGNORECASE)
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


class _UsedError(BaseException):
    """It passes an `except Exception`, since the use is what is being asked about."""


class _Tripwire:
    """A value that a runner can hold, pass on, log and read as a number, but not use."""

    def _trip(self, *arguments: object) -> NoReturn:
        raise _UsedError

    def _written(self, *arguments: object) -> str:
        caller = inspect.stack(0)[1].frame
        line = linecache.getline(caller.f_code.co_filename, caller.f_lineno)
        return (
            "(canary)" if caller.f_globals.get("__name__") == "logging" or _LOGS.match(line) else self._trip()
        )

    def __int__(self) -> int:
        return 1

    def __float__(self) -> float:
        return 1.0

    __eq__ = __hash__ = __getattr__ = __lt__ = __gt__ = __le__ = __ge__ = _trip
    __str__ = __format__ = _written


class _FlagTripwire(_Tripwire):
    """For any other value, testing its truth is only a way to fall back on a default."""

    __bool__ = _Tripwire._trip


def _or_tripwire(value: Any) -> Any:
    return _Tripwire() if value == UNUSABLE else _FlagTripwire() if value == UNUSABLE_FLAG else value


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
        given = {key: _or_tripwire(value) for key, value in overrides.items()}
        return cls(_or_tripwire(system_prompt), _or_tripwire(model), _WatchedOverrides(given))

    @staticmethod
    def keys_read() -> list[str]:
        return sorted(_read)

    def __getattribute__(self, name: str) -> Any:
        _read.update(key for key in _KEYS if name in (key, "__dict__"))
        return super().__getattribute__(name)

    def __repr__(self) -> str:
        return repr(ReplayConfig(**super().__getattribute__("__dict__")))
