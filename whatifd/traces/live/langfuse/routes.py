"""The same five reads on Langfuse's current routes, and on those of a self-hosted v3 server."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import count
from typing import Any
from urllib.parse import quote

from whatifd.config.filter import Term
from whatifd.traces.live import SourceRequestError
from whatifd.traces.live.langfuse.client import Client
from whatifd.traces.live.windows import Window

Row = dict[str, Any]
Pages = Iterator[tuple[list[Row], bool]]
"""Each page's rows, newest first, and whether more follow."""

IDS_PER_REQUEST = 100  # A longer URL is refused by some proxies.
EARLIEST = datetime(2020, 1, 1, tzinfo=UTC)
_ROOT_FIELDS = "core,basic,metadata,trace_context"
_IS_ROOT = {"type": "boolean", "column": "isRootObservation", "operator": "=", "value": True}


@dataclass(frozen=True)
class ScoreQuery:
    """Scores of one name, or all. The bounds are inclusive."""

    name: str | None = None
    low: float | None = None
    high: float | None = None
    is_boolean: bool = False


def iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def rows_in(pages: Pages) -> list[Row]:
    return [row for rows, _ in pages for row in rows]


class Routes:
    """Observations v2 and scores v3."""

    is_current = True

    def __init__(self, client: Client) -> None:
        self.client = client

    def narrows(self, term: Term) -> bool:
        """Whether the server can apply this term."""
        if term.kind == "metadata":  # The server knows neither nested keys nor other spellings of a boolean.
            return (
                len(term.values) == 1
                and "." not in term.key
                and term.values[0].lower() not in ("true", "false")
            )
        return term.kind in ("tag", "not-tag", "environment")

    def roots(self, window: Window, terms: tuple[Term, ...], most: int) -> Pages:
        """A light row for each trace in the window."""
        return self._pages(
            "v2/observations",
            filter=json.dumps([_IS_ROOT, *map(_condition, terms)]),
            fromStartTime=iso(window.start),
            toStartTime=iso(window.end),
            fields=_ROOT_FIELDS,
            limit=min(most, 1000),
        )

    def calls(self, window: Window, tool: str, most: int) -> Pages:
        """A light row for each call of a tool."""
        return self._pages(
            "v2/observations",
            filter=json.dumps([{"type": "string", "column": "name", "operator": "=", "value": tool}]),
            fromStartTime=iso(window.start),
            toStartTime=iso(window.end),
            fields="core",
            limit=most,
        )

    def roots_of(self, ids: list[str], since: datetime) -> list[Row]:
        return self._observations(ids, since, [_IS_ROOT], fields=_ROOT_FIELDS)

    def rows_of(self, ids: list[str], since: datetime, long_keys: list[str]) -> list[Row]:
        """All of the traces' rows. A tag condition or an upper time bound would cut some off."""
        fields = f"{_ROOT_FIELDS},io,model,usage,prompt"
        return self._observations(ids, since, [], fields=fields, expandMetadata=",".join(long_keys) or None)

    def scores(self, window: Window, query: ScoreQuery) -> Pages:
        bounds: Row = {}
        if query.is_boolean:
            bounds = {"dataType": "BOOLEAN", "value": "false" if query.low is None else "true"}
        elif (query.low, query.high) != (None, None):
            bounds = {"dataType": "NUMERIC", "valueMin": query.low, "valueMax": query.high}
        return self._scores(
            query.name, fromTimestamp=iso(window.start), toTimestamp=iso(window.end), **bounds
        )

    def scores_of(self, ids: list[str], name: str | None) -> list[Row]:
        return rows_in(self._scores(name, traceId=",".join(ids)))

    def scores_by_id(self, score_ids: list[str]) -> list[Row]:
        return rows_in(self._scores(None, id=",".join(score_ids)))

    def _scores(self, name: str | None, **query: Any) -> Pages:
        name = None if "," in (name or "") else name  # The server would read it as two names.
        return self._pages("v3/scores", name=name, fields="subject", limit=100, **query)

    def _observations(
        self, ids: list[str], since: datetime, conditions: list[Row], **query: Any
    ) -> list[Row]:
        by_id = {"type": "stringOptions", "column": "traceId", "operator": "any of", "value": ids}
        wanted = json.dumps([by_id, *conditions], separators=(",", ":"))
        return rows_in(
            self._pages("v2/observations", filter=wanted, fromStartTime=iso(since), limit=1000, **query)
        )

    def _pages(self, route: str, **query: Any) -> Pages:
        cursors: list[str | None] = [None]
        while True:
            rows, meta = self._page(route, cursor=cursors[-1], **query)
            # A page may be short or empty and still have a cursor.
            yield rows, bool(cursor := meta.get("cursor"))
            if not cursor:
                return
            if cursor in cursors:
                raise self.client.not_langfuse()
            cursors.append(cursor)

    def _page(self, route: str, **query: Any) -> tuple[list[Row], Row]:
        reply = self.client.get(route, **query)
        if not isinstance(reply.get("data"), list):
            raise self.client.not_langfuse()
        return reply["data"], reply.get("meta") or {}


class LegacyRoutes(Routes):
    """The paged routes of Langfuse v3, where a trace is read whole, one to a request."""

    is_current = False

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._trace = lru_cache(4 * IDS_PER_REQUEST)(self._read_trace)

    def narrows(self, term: Term) -> bool:
        return term.kind in ("tag", "environment", "name") and len(term.values) == 1

    def roots(self, window: Window, terms: tuple[Term, ...], most: int) -> Pages:
        names = {"tag": "tags", "environment": "environment", "name": "name"}
        query = {key: [t.values[0] for t in terms if t.kind == kind] or None for kind, key in names.items()}
        return self._numbered("traces", window, fields="core,io", limit=min(most, 100), **query)

    def roots_of(self, ids: list[str], since: datetime) -> list[Row]:
        return [trace | {"observations": []} for trace in self._traces(ids)]

    def rows_of(self, ids: list[str], since: datetime, long_keys: list[str]) -> list[Row]:
        return self._traces(ids)

    def scores(self, window: Window, query: ScoreQuery) -> Pages:
        operator, value = ("<=", query.high) if query.high is not None else (">=", query.low)
        bound = {} if value is None else {"operator": operator, "value": value}
        return self._numbered("v2/scores", window, name=query.name, limit=100, **bound)

    def scores_of(self, ids: list[str], name: str | None) -> list[Row]:
        return [score for trace in self._traces(ids) for score in trace.get("scores") or ()]

    def _traces(self, ids: list[str]) -> list[Row]:
        with ThreadPoolExecutor(8) as threads:
            return [trace for trace in threads.map(self._trace, ids) if trace]

    def _read_trace(self, trace_id: str) -> Row | None:
        try:
            return self.client.get(f"traces/{quote(trace_id, safe='')}")
        except SourceRequestError as error:
            if error.status == 404:
                return None
            raise

    def _numbered(self, route: str, window: Window, **query: Any) -> Pages:
        for page in count(1):
            rows, meta = self._page(
                route, page=page, fromTimestamp=iso(window.start), toTimestamp=iso(window.end), **query
            )
            yield rows, (more := page < meta.get("totalPages", 0))
            if not more:
                return


def _condition(term: Term) -> Row:
    if term.kind == "metadata":
        # The value may be in a list, where an equality would miss it.
        test = {"key": term.key, "operator": "contains", "value": term.values[0]}
        return {"type": "stringObject", "column": "metadata", **test}
    if term.kind == "text":
        return {"type": "string", "column": "input", "operator": "matches", "value": term.values[0]}
    if term.kind == "environment":
        return {"type": "stringOptions", "column": "environment", "operator": "any of", "value": term.values}
    operator = "any of" if term.kind == "tag" else "none of"
    return {"type": "arrayOptions", "column": "tags", "operator": operator, "value": term.values}
