"""A mapping that keeps its latest values in memory, so that a trace's rows may lie anywhere in a file."""

import pickle
import tempfile
from collections.abc import Iterator, MutableMapping
from datetime import timezone
from functools import cached_property
from typing import IO, TypeVar
from weakref import finalize

from whatifd.errors import SourceError

_Value = TypeVar("_Value")

_FEWEST_HELD = 200
_HELD_BYTES = 16 * 2**20
_SPOOLED_BYTES = 32 * 2**20


class Shelf(MutableMapping[str, _Value]):
    """In order of first appearance. Look a value up each time that you change it, as it may have moved.

    The others are in a temporary file that has no name, and that only this object reads.
    """

    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self._held: dict[str, _Value] = {}
        self._room, self._end, self._moved = _FEWEST_HELD, 0, 0

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.SpooledTemporaryFile(_SPOOLED_BYTES)  # noqa: SIM115
        finalize(self, file.close)
        return file

    @cached_property
    def _pickler(self) -> pickle.Pickler:
        pickler = pickle.Pickler(self._file, pickle.HIGHEST_PROTOCOL)
        # A time zone's own way to be pickled takes several times as long.
        pickler.dispatch_table = {timezone: lambda zone: (timezone, (zone.utcoffset(None),))}
        return pickler

    def __getitem__(self, key: str) -> _Value:
        if key not in self._held:
            self[key] = self._load(self._places[key])
            # Traces that overlap in time come back again and again, so hold more of them.
            self._room = max(_FEWEST_HELD, min(self._room + 1, _HELD_BYTES * self._moved // self._end))
        return self._held[key]

    def __setitem__(self, key: str, value: _Value) -> None:
        self._places.setdefault(key, -1)
        self._held[key] = value
        while len(self._held) > self._room:
            self._move_out(next(iter(self._held)))

    def __delitem__(self, key: str) -> None:
        del self._places[key]
        self._held.pop(key, None)

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def drain(self) -> Iterator[tuple[str, _Value]]:
        """Take each value out in turn."""
        places, self._places = self._places, {}
        for key, place in places.items():
            yield key, self._held.pop(key) if key in self._held else self._load(place)

    def _load(self, place: int) -> _Value:
        self._file.seek(place)
        value: _Value = pickle.load(self._file)
        return value

    def _move_out(self, key: str) -> None:
        try:
            if self._file.tell() != self._end:
                self._file.seek(self._end)
            self._pickler.dump(self._held.pop(key))
            self._pickler.clear_memo()
            end = self._file.tell()
        except OSError as error:
            raise SourceError(
                f"Cannot keep the spans in {tempfile.gettempdir()}: {error.strerror}. Make room there, or "
                "name another folder in TMPDIR."
            ) from None
        self._places[key], self._end, self._moved = self._end, end, self._moved + 1
