"""Sampling a stream in one pass, holding only the front of each cohort's order."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from operator import itemgetter
from typing import TypeVar

from whatifd.base.collector import collector_paused
from whatifd.traces.matching import Selector
from whatifd.traces.stream import Stream
from whatifd.traces.trace import Trace

Batch = tuple[list[Trace], Callable[[Trace], Callable[[], Trace]]]
"""Traces that may lack their content, and a function that gives a loader of the whole of one."""

_Entry = tuple[int, str, Callable[[], Trace]]
_Item = TypeVar("_Item")
_order = itemgetter(0, 1)


class RepeatedIdsError(Exception):
    """A header scan met an id twice, or a record that may carry another on. All must be read whole."""


class ScanPool:
    """`header_scan` gives the same traces as the stream, faster."""

    def __init__(
        self,
        stream: Stream,
        selector: Selector,
        *,
        most: int,
        header_scan: Callable[[], Iterable[Batch]] | None = None,
    ) -> None:
        self.stream, self.selector, self.header_scan = stream, selector, header_scan
        self.description, self.notes = stream.description, stream.notes
        self.matched = dict.fromkeys(selector.steps, 0)
        self._drawn = dict.fromkeys(selector.steps, 0)
        self._size = 2 * most + 100  # Room for traces that cannot be replayed.
        self._fronts: dict[str, list[_Entry]] = {}
        self._scan()
        selector.settle_score_name()
        selector.spelling.check()

    def draw(self, cohort: str, count: int) -> list[Trace]:
        start = self._drawn[cohort]
        if len(self._fronts[cohort]) <= start < self.matched[cohort]:
            self._size *= 8
            self._scan()
        entries = self._fronts[cohort][start : start + count]
        self._drawn[cohort] += len(entries)
        return [load() for _, _, load in entries]

    def _scan(self) -> None:
        try:
            self._read(self.header_scan() if self.header_scan else whole_batches(self.stream.traces()))
        except RepeatedIdsError:
            self.header_scan = None
            self._scan()

    def _read(self, batches: Iterable[Batch]) -> None:
        selector = self.selector
        selector.reset()
        self.matched.update(dict.fromkeys(selector.steps, 0))
        self._fronts = {cohort: [] for cohort in selector.steps}
        cutoffs = dict.fromkeys(selector.steps, 2**64)
        for traces, loader in batches:
            selector.observe(traces)
            for cohort, front in self._fronts.items():
                matches, cutoff = selector.match(cohort, traces), cutoffs[cohort]
                self.matched[cohort] += len(matches)
                ranks = selector.ranks([trace.trace_id for trace in matches])
                if matches and min(ranks) <= cutoff:
                    front += [
                        (r, t.trace_id, loader(t)) for r, t in zip(ranks, matches, strict=True) if r <= cutoff
                    ]
                if len(front) > 2 * self._size:
                    self._trim(front)
                    cutoffs[cohort] = front[-1][0]
        for front in self._fronts.values():
            self._trim(front)

    def _trim(self, front: list[_Entry]) -> None:
        front.sort(key=_order)
        del front[self._size :]


def whole_batches(traces: Iterator[Trace]) -> Iterator[Batch]:
    for batch in in_batches(traces):
        yield batch, lambda trace: lambda: trace


def in_batches(items: Iterator[_Item]) -> Iterator[list[_Item]]:
    while True:
        with collector_paused():
            batch = list(islice(items, 100))
        if not batch:
            return
        yield batch
