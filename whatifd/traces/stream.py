"""A source that is read from start to end, with each trace once."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator

from whatifd.base.hashing import digest
from whatifd.errors import SourceError
from whatifd.traces.trace import Trace


class Stream(ABC):
    """`formats` counts files by format, and `notes` holds limitations, once the traces have been read."""

    def __init__(self, description: str) -> None:
        self.description = description
        self.formats: Counter[str] = Counter()
        self.notes: list[str] = []

    @abstractmethod
    def placed(self) -> Iterator[tuple[str, Trace]]:
        """Every trace with its place, repeats included. May be called more than once."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def traces(self) -> Iterator[Trace]:
        """Each trace once. A repeat is dropped, and an id on two different traces is an error."""
        seen: set[str] = set()
        repeats: Counter[str] = Counter()
        for _, trace in self.placed():
            if trace.trace_id in seen:
                repeats[trace.trace_id] += 1
            else:
                seen.add(trace.trace_id)
                yield trace
        if repeats:
            self._compare(set(repeats))
            self.note(f"Exact repeats of a trace count once: {repeats.total():,} left out.")

    def _compare(self, ids: set[str]) -> None:
        # Reading again where ids repeat costs less than hashing every trace of every file.
        firsts: dict[str, tuple[str, str]] = {}
        for place, trace in self.placed():
            if trace.trace_id in ids:
                first_place, content = firsts.setdefault(trace.trace_id, (place, digest(trace)))
                if content != digest(trace):
                    raise SourceError(
                        f"{place}: the id {trace.trace_id!r:.80} is also on a different trace, at "
                        f"{first_place}. Give each its own id, or build one from several fields, as in "
                        "source.fields: {trace_id: [task, trial]}."
                    )


class HeldStream(Stream):
    """Traces that are already in memory."""

    def __init__(self, description: str, format_name: str, placed: list[tuple[str, Trace]]) -> None:
        super().__init__(description)
        self.formats[format_name] = 0
        self._placed = placed

    def placed(self) -> Iterator[tuple[str, Trace]]:
        return iter(self._placed)
