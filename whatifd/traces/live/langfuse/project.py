"""One project's traces: first as light heads that filters can read, then whole."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from whatifd.config.filter import Term
from whatifd.traces import formats
from whatifd.traces.live import SourceRequestError
from whatifd.traces.live.langfuse.client import Client
from whatifd.traces.live.langfuse.even_reads import read_evenly, read_up_to, row_time
from whatifd.traces.live.langfuse.routes import (
    EARLIEST,
    IDS_PER_REQUEST,
    LegacyRoutes,
    Routes,
    Row,
    ScoreQuery,
    rows_in,
)
from whatifd.traces.live.windows import Window
from whatifd.traces.stream import Stream
from whatifd.traces.trace import Trace

SLICES = 8
_CUT_AT = 200  # The server cuts metadata values to this length unless it is asked for them by key.


@dataclass(frozen=True)
class Listing:
    """Trace ids, and whether they are all that were asked for."""

    ids: list[str]
    complete: bool


class Project:
    """Remembers the roots and scores that it has read, so that none is asked for twice."""

    def __init__(self, max_scan: int, *, score_name: str | None = None) -> None:
        self._client = Client()
        self._routes = Routes(self._client)
        self._score_name = score_name
        self.max_scan = max_scan
        self.description = f"Langfuse at {self._client.url}"
        self._roots: dict[str, list[Row]] = {}
        self._scores: dict[str, list[Row]] = {}
        self._answered = False

    def narrowing(self, terms: Iterable[Term]) -> tuple[Term, ...]:
        """The terms that the server applies."""
        return tuple(filter(self._routes.narrows, terms))

    def listing(
        self, window: Window, terms: Iterable[Term], *, slices: int = SLICES, most: int = 0
    ) -> Listing:
        """The window's traces, or `max_scan` of them from all over it."""
        most = most or self.max_scan

        def ask(part: Window, limit: int) -> Iterator[tuple[list[Row], bool]]:
            return self._routes.roots(part, self.narrowing(terms), limit)

        try:
            rows, complete = read_up_to(ask, window, most)
        except SourceRequestError as error:
            if self._fall_back(error):
                return self.listing(window, terms, slices=slices, most=most)
            if error.status != 422:
                raise
            complete = False
        self._answered = True
        if not complete:
            rows, complete = read_evenly(ask, window, most=most, slices=slices)
        found = _by_trace(rows)
        self._roots |= found
        return Listing(list(found), complete)

    @property
    def is_current(self) -> bool:
        """False for a v3 server, which gives one whole trace to a request."""
        return self._routes.is_current

    def look_up(self, window: Window, terms: Iterable[Term], wanted: Term, most: int) -> list[str] | None:
        """The newest traces with one tool, text, tag or value, in one request. `None` if the server cannot.

        Its idea of a word is narrower than a filter's, so this finds more candidates and rules out none.
        """
        routes = self._routes
        if not (routes.narrows(wanted) or (wanted.kind in ("tool", "text") and self.is_current)):
            return None
        try:
            if wanted.kind == "tool":
                return list(_by_trace(next(routes.calls(window, wanted.values[0], most))[0]))
            found = _by_trace(next(routes.roots(window, (*self.narrowing(terms), wanted), most))[0])
        except SourceRequestError as error:
            if error.status in (400, 422):  # It has no text search, or gave up on this one.
                return None
            raise
        self._roots |= found
        return list(found)

    def scored(self, window: Window, query: ScoreQuery, *, slices: int) -> Listing:
        """Traces that got such a score in the window, though perhaps not as their latest."""
        most = min(self.max_scan, slices * IDS_PER_REQUEST)
        rows, complete = read_evenly(
            lambda part, _: self._routes.scores(part, query), window, most=most, slices=slices
        )
        return Listing(list(_by_trace(rows, scores=True)), complete)

    def newest_scores(self, window: Window, name: str | None) -> list[Row]:
        rows, _ = read_up_to(lambda part, _: self._routes.scores(part, ScoreQuery(name)), window, 50)
        return [row for row in rows if _scored_trace(row) and isinstance(row.get("value"), int | float)]

    def read_scores(self, ids: list[str], since: datetime) -> None:
        """Read in one sweep the scores of `ids`, which are all the traces since then."""
        # A score's time is its own, and the clock that set it may differ from ours.
        window = Window(since - timedelta(hours=1), datetime.now(UTC) + timedelta(days=1))
        if any(trace_id not in self._scores for trace_id in ids):
            found = _by_trace(rows_in(self._routes.scores(window, ScoreQuery(self._score_name))), scores=True)
            self._scores |= {trace_id: found.get(trace_id, []) for trace_id in ids}

    def heads(self, ids: list[str], since: datetime, *, with_scores: bool) -> list[Trace]:
        """Traces without their content, in the order of `ids`."""
        for chunk in _chunks([trace_id for trace_id in ids if trace_id not in self._roots]):
            self._roots |= _by_trace(self._routes.roots_of(chunk, since))
        ids = [trace_id for trace_id in ids if trace_id in self._roots]
        for chunk in _chunks([i for i in ids if with_scores and i not in self._scores]):
            found = _by_trace(self._routes.scores_of(chunk, self._score_name), scores=True)
            self._scores |= {trace_id: found.get(trace_id, []) for trace_id in chunk}
        return self._assemble(ids, [row for trace_id in ids for row in self._roots[trace_id]])

    def traces(self, ids: list[str]) -> Iterator[Trace]:
        """Whole traces, in the order of `ids`, with the scores that have been read."""
        for chunk in _chunks(ids):
            roots = [row for trace_id in chunk for row in self._roots.get(trace_id, ())]
            since = min(map(row_time, roots)) - timedelta(days=1) if roots else EARLIEST
            yield from self._assemble(chunk, self._routes.rows_of(chunk, since, _long_keys(roots)))

    def traces_by_id(self, ids: list[str]) -> list[Trace]:
        try:
            heads = self.heads(ids, EARLIEST, with_scores=True)
        except SourceRequestError as error:
            if not self._fall_back(error):
                raise
            return self.traces_by_id(ids)
        return list(self.traces([head.trace_id for head in heads]))

    def _fall_back(self, error: SourceRequestError) -> bool:
        """Turn to the routes of Langfuse v3 if the very first request found no such route."""
        if error.status != 404 or self._answered:
            return False
        self._routes, self._answered = LegacyRoutes(self._client), True
        return True

    def _assemble(self, ids: list[str], rows: list[Row]) -> list[Trace]:
        scores = [score for trace_id in ids for score in self._scores.get(trace_id, ())]
        found = {trace.trace_id: trace for trace in formats.assemble("langfuse", [*rows, *scores])}
        if project := next((row["projectId"] for row in rows if row.get("projectId")), None):
            for trace_id, trace in found.items():
                trace.url = f"{self._client.url}/project/{quote(project)}/traces/{quote(trace_id, safe='')}"
        return [found[trace_id] for trace_id in ids if trace_id in found]


class LangfuseStream(Stream):
    """A window's traces, oldest first, with all their scores."""

    def __init__(self, max_scan: int, window: Window) -> None:
        self._project, self._window = Project(max_scan), window
        super().__init__(self._project.description)

    def placed(self) -> Iterator[tuple[str, Trace]]:
        listing = self._project.listing(self._window, ())
        self.formats["langfuse"] = 0
        self.note(self._window.note(scanned=len(listing.ids), complete=listing.complete))
        for chunk in _chunks(listing.ids[::-1]):
            yield from ((self.description, trace) for trace in self._project.traces_by_id(chunk))


def _chunks(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + IDS_PER_REQUEST] for start in range(0, len(ids), IDS_PER_REQUEST))


def _scored_trace(score: Row) -> str | None:
    subject = score.get("subject") or {}
    return subject.get("id" if subject.get("kind") == "trace" else "traceId") or score.get("traceId")


def _by_trace(rows: list[Row], *, scores: bool = False) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in rows:
        if trace_id := _scored_trace(row) if scores else row.get("traceId", row.get("id")):
            found.setdefault(trace_id, []).append(row)
    return found


def _long_keys(roots: list[Row]) -> list[str]:
    metadata = (row["metadata"] for row in roots if isinstance(row.get("metadata"), dict))
    return sorted({key for found in metadata for key, value in found.items() if len(str(value)) >= _CUT_AT})
