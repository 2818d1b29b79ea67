"""One project's traces: first as light heads that filters can read, then whole."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from whatifd.config.filter import Term
from whatifd.traces import formats
from whatifd.traces.live import SourceRequestError
from whatifd.traces.live.even_reads import Ask, read_evenly, read_up_to
from whatifd.traces.live.random_reads import read_at_random
from whatifd.traces.live.service import (
    EARLIEST,
    ID_ENDING,
    IDS_PER_REQUEST,
    TOO_HEAVY,
    TOO_LARGE,
    Pages,
    Row,
    ScoreQuery,
    Service,
    chunks,
    rows_in,
)
from whatifd.traces.live.windows import Window
from whatifd.traces.trace import Trace

SLICES = 8
_NO_SUCH_SEARCH = (400, *TOO_HEAVY)  # The server lacks it, or gave up on it.
_NO_SPANS = "the server lists it, but gave none of its spans"


@dataclass(frozen=True)
class Listing:
    """Trace ids, whether they are all that were asked for, and if not, whether they are a fair sample."""

    ids: list[str]
    complete: bool
    is_random: bool = False

    def note(self, window: Window) -> str:
        return window.note(scanned=len(self.ids), complete=self.complete, is_random=self.is_random)


class Project:
    """Remembers the roots and scores that it has read, so that none is asked for twice.

    A trace that the server would not give is never lost: it comes with what is known, as not replayable.
    """

    def __init__(self, service: Service, max_scan: int, *, score_name: str | None = None) -> None:
        self.service, self.description, self.max_scan = service, service.description, max_scan
        self._score_name = score_name
        self._roots: dict[str, list[Row]] = {}
        self._scores: dict[str, list[Row]] = {}
        self._answered = False

    def narrowing(self, terms: Iterable[Term]) -> tuple[Term, ...]:
        """The terms that the server applies."""
        return tuple(filter(self.service.narrows, terms))

    def listing(self, window: Window, terms: Iterable[Term], *, slices: int = SLICES) -> Listing:
        """The window's traces, or up to `max_scan` of them: at random, or else from all over it."""
        most, ask = self.max_scan, self._asking(terms)
        try:
            rows, complete = read_up_to(ask, window, most)
        except SourceRequestError as error:
            if self._fall_back(error):
                return self.listing(window, terms, slices=slices)
            if error.status not in TOO_HEAVY:
                raise
            rows, complete = [], False
        self._answered = True
        at_random, newest = None, rows
        if not complete:
            rows, complete = read_evenly(ask, window, most=most, slices=slices)
            at_random = None if complete else self._at_random(window, terms, newest, rows)
        found = _by_trace(at_random or rows)
        self._roots |= found
        return Listing(list(found), complete, is_random=bool(at_random))

    def has_any(self, window: Window, terms: Iterable[Term]) -> bool:
        return any(rows for rows, _ in self._asking(terms)(window, IDS_PER_REQUEST))

    def look_up(self, window: Window, terms: Iterable[Term], wanted: Term, most: int) -> list[str] | None:
        """The newest traces with one tool, text, tag or value. `None` if the server cannot tell.

        Its idea of a word is narrower than a filter's, so this finds more candidates and rules out none.
        """

        def ask(part: Window, limit: int) -> Pages:
            if wanted.kind == "tool":
                return self.service.calls(part, wanted.values[0], limit)
            return self._asking(terms, wanted)(part, limit)

        if not self.service.finds(wanted):
            return None
        try:
            found = _by_trace(read_up_to(ask, window, most)[0])
        except SourceRequestError as error:
            if error.status in _NO_SUCH_SEARCH:
                return None
            raise
        if wanted.kind != "tool":
            self._roots |= found
        return list(found)

    def scored(self, window: Window, query: ScoreQuery, *, slices: int) -> Listing:
        """Traces that got such a score in the window, though perhaps not as their latest."""
        most = min(self.max_scan, slices * IDS_PER_REQUEST)
        rows, complete = read_evenly(
            lambda part, _: self.service.scores(part, query), window, most=most, slices=slices
        )
        return Listing(list(_by_trace(rows)), complete)

    def newest_scores(self, window: Window, name: str | None) -> dict[str, Any]:
        """A value of each name among the newest scores."""
        rows: list[Row] = next(
            (rows for rows, _ in self.service.scores(window, ScoreQuery(name)) if rows), []
        )
        return {name: value for row in rows for name, value in self.service.score_values(row).items()}

    def read_scores(self, ids: list[str], since: datetime) -> None:
        """Read in one sweep the scores of `ids`, which are all the traces since then."""
        # A score's time is its own, and the clock that set it may differ from ours.
        window = Window(since - timedelta(hours=1), datetime.now(UTC) + timedelta(days=1))
        if self.service.keeps_scores_apart and any(trace_id not in self._scores for trace_id in ids):
            found = _by_trace(rows_in(self.service.scores(window, ScoreQuery(self._score_name))))
            self._scores |= {trace_id: found.get(trace_id, []) for trace_id in ids}

    def heads(self, ids: list[str], since: datetime, *, with_scores: bool) -> list[Trace]:
        """Traces without their content, in the order of `ids`."""
        service = self.service
        for chunk in chunks([trace_id for trace_id in ids if trace_id not in self._roots], service.batch):
            self._roots |= _by_trace(service.roots_of(chunk, since))
        unscored = [i for i in ids if with_scores and i in self._roots and i not in self._scores]
        for chunk in chunks(unscored, service.batch):
            found = _by_trace(
                self._in_halves(lambda i: service.scores_of(i, self._since(i), self._score_name), chunk)
            )
            self._scores |= {trace_id: found.get(trace_id, []) for trace_id in chunk}
        return self._assemble(ids, self._roots_of(ids))

    def traces(self, ids: list[str]) -> Iterator[Trace]:
        """The whole traces of heads, in the order of `ids`, with the scores that have been read."""
        service = self.service
        for chunk in chunks(ids, service.batch):
            wanted = [trace_id for trace_id in chunk if trace_id not in service.unread]
            rows = self._in_halves(lambda i: service.rows_of(i, self._since(i), self._roots_of(i)), wanted)
            for trace_id in set(wanted).difference(row.trace_id for row in rows):
                service.unread.setdefault(trace_id, _NO_SPANS)
            yield from self._assemble(chunk, self._roots_of(service.unread.keys() & chunk) + rows)

    def traces_by_id(self, ids: list[str]) -> list[Trace]:
        try:
            heads = self.heads(ids, EARLIEST, with_scores=self.service.keeps_scores_apart)
        except SourceRequestError as error:
            if not self._fall_back(error):
                raise
            return self.traces_by_id(ids)
        return list(self.traces([head.trace_id for head in heads]))

    def _asking(self, terms: Iterable[Term], *more: Term) -> Ask:
        return lambda window, limit: self.service.roots(window, (*self.narrowing(terms), *more), limit)

    def _at_random(
        self, window: Window, terms: Iterable[Term], newest: list[Row], spread: list[Row]
    ) -> list[Row] | None:
        def read(ending: str) -> tuple[list[Row], bool]:
            ask = self._asking(terms, Term("", ID_ENDING, values=(ending,)))
            return read_up_to(ask, window, self.max_scan)

        try:
            return read_at_random(read, newest, spread, self.max_scan, takes_any_id=self.service.takes_any_id)
        except SourceRequestError as error:
            if error.status in _NO_SUCH_SEARCH:
                return None
            raise

    def _roots_of(self, ids: Iterable[str]) -> list[Row]:
        return [row for trace_id in ids for row in self._roots.get(trace_id, ())]

    def _since(self, ids: list[str]) -> datetime:
        return min((row.time - timedelta(days=1) for row in self._roots_of(ids)), default=EARLIEST)

    def _in_halves(self, read: Callable[[list[str]], list[Row]], ids: list[str]) -> list[Row]:
        """What `read` gives. Where that is too much for the server, find the traces that make it so."""
        try:
            return read(ids) if ids else []
        except SourceRequestError as error:
            if error.status not in TOO_HEAVY:
                raise
        if half := len(ids) // 2:
            return self._in_halves(read, ids[:half]) + self._in_halves(read, ids[half:])
        self.service.unread[ids[0]] = TOO_LARGE
        return []

    def _fall_back(self, error: SourceRequestError) -> bool:
        older = None if self._answered else self.service.older(error)
        if older:
            self.service, self._answered = older, True
        return bool(older)

    def _assemble(self, ids: list[str], rows: list[Row]) -> list[Trace]:
        scores = [score for trace_id in ids for score in self._scores.get(trace_id, ())]
        records = (row.record for row in (*scores, *rows))
        found = {trace.trace_id: trace for trace in formats.assemble(self.service.format, records)}
        for trace_id, row in {row.trace_id: row for row in rows}.items():
            if trace_id in found:
                found[trace_id].url = self.service.link(row)
        for trace_id in self.service.unread.keys() & ids:
            known = found.get(trace_id) or Trace(trace_id=trace_id)
            found[trace_id] = replace(known, unreplayable=self.service.unread[trace_id])
        return [found[trace_id] for trace_id in ids if trace_id in found]


def _by_trace(rows: list[Row]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in rows:
        found.setdefault(row.trace_id, []).append(row)
    return found
