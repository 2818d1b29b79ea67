"""Every trace that matches a cohort's filter, from each kind of source."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from whatifd.config.filter import Term
from whatifd.traces.files import FileStream
from whatifd.traces.header_scan import native_scanner
from whatifd.traces.live.phoenix import PhoenixStream
from whatifd.traces.sample import Pool
from whatifd.traces.scan import ScanPool, whole_batches
from whatifd.traces.search.lines import LineReader, Lines
from whatifd.traces.trace import Trace

if TYPE_CHECKING:
    from whatifd.traces.live.pool import LivePool

Block = tuple[list[Trace], tuple[Lines, list[int]] | None]
"""Whole traces. Or else light ones, with the lines that they were read from and the position of each."""

MOST_LOOK_UPS = 12
_PER_LOOK_UP = 30


class Source(ABC):
    """`scanned` is set, once `blocks` has been read, if the server has more traces than that."""

    def __init__(self, cohort: str) -> None:
        self.cohort = cohort
        self.scanned: int | None = None
        self.malformed = 0
        self.asked: set[Term] = set()
        self.refused = 0

    @abstractmethod
    def blocks(self) -> Iterator[Block]: ...

    def look_up(self, terms: list[Term]) -> list[Trace]:
        """Matching traces from beyond those scanned, which the server finds for any of the terms."""
        fresh = [term for term in terms if term not in self.asked][: MOST_LOOK_UPS - len(self.asked)]
        return self._ask(fresh) if fresh and self.scanned is not None else []

    @abstractmethod
    def _ask(self, terms: list[Term]) -> list[Trace]: ...


class _Scanned(Source):
    """Files, providers and Phoenix."""

    def __init__(self, pool: ScanPool, cohort: str, *, with_metadata: bool) -> None:
        super().__init__(cohort)
        self._pool, self._with_metadata = pool, with_metadata

    def blocks(self) -> Iterator[Block]:
        stream, selector = self._pool.stream, self._pool.selector
        if (
            isinstance(stream, FileStream)
            and self._pool.header_scan
            and native_scanner(stream, selector.reads)
        ):
            reader = LineReader(
                stream.files, selector.reads | ({"metadata"} if self._with_metadata else set())
            )
            for traces, lines in reader.blocks():
                matches = selector.match(self.cohort, traces)
                positions = {id(trace): position for position, trace in enumerate(traces)}
                yield matches, (lines, [positions[id(trace)] for trace in matches]) if lines else None
            self.malformed = reader.malformed
            return
        read = 0
        for traces, _ in whole_batches(stream.traces()):
            read += len(traces)
            yield selector.match(self.cohort, traces), None
        if isinstance(stream, PhoenixStream) and not stream.is_whole:
            self.scanned = read

    def _ask(self, terms: list[Term]) -> list[Trace]:
        stream, found = self._pool.stream, list[Trace]()
        for term in terms:
            if isinstance(stream, PhoenixStream) and term.kind == "tool":
                self.asked.add(term)
                found += stream.calling(term.values[0], _PER_LOOK_UP)
        return self._pool.selector.match(self.cohort, found)


class _Live(Source):
    def __init__(self, pool: "LivePool", cohort: str) -> None:
        super().__init__(cohort)
        self._pool, self._seen = pool, set[str]()

    def blocks(self) -> Iterator[Block]:
        listing = self._pool.candidates(self.cohort)
        self._seen.update(listing.ids)
        self.scanned = None if listing.complete else len(listing.ids)
        return ((traces, None) for traces in self._pool.read(self.cohort, listing.ids))

    def _ask(self, terms: list[Term]) -> list[Trace]:
        self.asked.update(terms)
        answers = [self._pool.look_up(self.cohort, term, _PER_LOOK_UP) for term in terms]
        self.refused += answers.count(None)
        ids = sorted({trace_id for answer in answers for trace_id in answer or ()} - self._seen)
        self._seen.update(ids)
        return [trace for traces in self._pool.read(self.cohort, ids) for trace in traces]


def source_of(pool: Pool, cohort: str, *, with_metadata: bool) -> Source:
    if isinstance(pool, ScanPool):
        return _Scanned(pool, cohort, with_metadata=with_metadata)
    return _Live(cast("LivePool", pool), cohort)
