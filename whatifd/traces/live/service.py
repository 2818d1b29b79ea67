"""The few reads that sampling asks of a tracing service."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from whatifd.config.filter import Term
from whatifd.traces.formats.values import Record, moment
from whatifd.traces.live import SourceRequestError
from whatifd.traces.live.client import Client
from whatifd.traces.live.windows import Window

IDS_PER_REQUEST = 100  # A longer URL is refused by some proxies.
EARLIEST = datetime(2020, 1, 1, tzinfo=UTC)
TOO_HEAVY = (413, 422)
ID_ENDING = "id-ending"
"""A kind of term that no filter has: the trace's id ends in these characters."""
TOO_LARGE = "the server could not give it, as happens when a trace is too large"


class Row(NamedTuple):
    """A span, a trace or a score. `record` is in the service's own format."""

    trace_id: str
    id: str
    time: datetime
    record: Record


Pages = Iterator[tuple[list[Row], bool]]
"""Each page's rows, newest first, and whether more follow."""


@dataclass(frozen=True)
class ScoreQuery:
    """Scores of one name, or all. The bounds are inclusive, and `example` is a value that the name has."""

    name: str | None = None
    low: float | None = None
    high: float | None = None
    example: object = None


class Service(ABC):
    """One project of a service. Its evaluators' own traces are in no answer.

    Attributes:
        format: The reader of its records.
        batch: How many traces one read may name.
        keeps_scores_apart: Whether a whole trace comes without its scores.
        takes_any_id: Whether applications commonly make up their own trace ids.
        most_read_whole: A cap on the traces to search, where each takes a request.
        unread: The reason for each trace that it has but would not give, by id.
    """

    format: str
    batch = IDS_PER_REQUEST
    keeps_scores_apart = False
    takes_any_id = False
    most_read_whole: int | None = None

    def __init__(self, client: Client, description: str) -> None:
        self.client, self.description = client, description
        self.unread: dict[str, str] = {}

    @abstractmethod
    def narrows(self, term: Term) -> bool:
        """Whether the server can apply this term without losing a trace that matches it."""

    def finds(self, term: Term) -> bool:
        """Whether the server can give some of the traces that match this term."""
        return self.narrows(term) or term.kind in ("tool", "text")

    @abstractmethod
    def roots(self, window: Window, terms: tuple[Term, ...], most: int) -> Pages:
        """A light row for each trace in the window. One of the terms may be an `ID_ENDING`."""

    def calls(self, window: Window, tool: str, most: int) -> Pages:
        """A light row for each call of a tool, or for each trace that has one."""
        return self.roots(window, (Term("", "tool", values=(tool,)),), most)

    @abstractmethod
    def roots_of(self, ids: list[str], since: datetime) -> list[Row]: ...

    @abstractmethod
    def rows_of(self, ids: list[str], since: datetime, roots: list[Row]) -> list[Row]:
        """All of the traces' rows."""

    @abstractmethod
    def scores(self, window: Window, query: ScoreQuery) -> Pages:
        """A row for each such score, or for what holds it."""

    @abstractmethod
    def scores_of(self, ids: list[str], since: datetime, name: str | None) -> list[Row]:
        """The rows that add the traces' scores to their roots."""

    @abstractmethod
    def score_values(self, row: Row) -> dict[str, Any]:
        """The scores in a row that filters can read, by name, as the server has them."""

    @abstractmethod
    def link(self, row: Row) -> str | None:
        """The page of the row's trace."""

    def older(self, error: SourceRequestError) -> "Service | None":
        """The same project on an older server's routes, if that is why the very first read failed."""
        return None

    def row(self, trace_id: object, own_id: object, time: object, record: Record) -> Row:
        if not (trace_id and isinstance(trace_id, str) and (at := moment(time))):
            raise self.client.not_the_api()
        return Row(trace_id, str(own_id), at, record)

    def follow(self, page: Callable[[str | None], tuple[list[Row], object]]) -> Pages:
        """`page` gives the rows at a cursor, and the next cursor."""
        cursors: list[str | None] = [None]
        while True:
            rows, cursor = page(cursors[-1])
            yield rows, bool(cursor)  # A page may be short or empty and still have a cursor.
            if not cursor:
                return
            if cursor in cursors:
                raise self.client.not_the_api()
            cursors.append(str(cursor))


def iso(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def rows_in(pages: Pages) -> list[Row]:
    return [row for rows, _ in pages for row in rows]


def chunks(ids: list[str], size: int) -> Iterator[list[str]]:
    return (ids[start : start + size] for start in range(0, len(ids), size))
