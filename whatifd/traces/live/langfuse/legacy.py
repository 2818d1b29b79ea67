"""The paged routes of a self-hosted Langfuse v3, where a trace is read whole, one to a request."""

import json
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import count
from typing import Any
from urllib.parse import quote

from whatifd.config.filter import Term
from whatifd.traces.formats.values import objects
from whatifd.traces.live import SourceRequestError
from whatifd.traces.live.client import Client
from whatifd.traces.live.langfuse.client import API
from whatifd.traces.live.langfuse.service import Langfuse
from whatifd.traces.live.service import ID_ENDING, TOO_HEAVY, TOO_LARGE, Pages, Row, ScoreQuery, iso
from whatifd.traces.live.windows import Window


class LegacyRoutes(Langfuse):
    most_read_whole = 500

    def __init__(self, client: Client, wanted_environments: Collection[str]) -> None:
        super().__init__(client, wanted_environments)
        self._trace = lru_cache(4 * self.batch)(self._read_trace)

    def narrows(self, term: Term) -> bool:
        return term.kind in ("tag", "environment", "name") and len(term.values) == 1

    def finds(self, term: Term) -> bool:
        return self.narrows(term)

    def roots(self, window: Window, terms: tuple[Term, ...], most: int) -> Pages:
        names = {"tag": "tags", "environment": "environment", "name": "name"}
        query = {key: [t.values[0] for t in terms if t.kind == kind] or None for kind, key in names.items()}
        by_id = {"type": "string", "column": "id", "operator": "ends with"}
        endings = [by_id | {"value": term.values[0]} for term in terms if term.kind == ID_ENDING]
        wanted = json.dumps(endings) if endings else None
        pages = self._numbered(
            "traces", window, fields="core,io", limit=min(most, 100), filter=wanted, **query
        )
        return ((self.production(rows), more) for rows, more in pages)

    def roots_of(self, ids: list[str], since: datetime) -> list[Row]:
        rows = self.production(self._traces(ids))
        return [row._replace(record=row.record | {"observations": []}) for row in rows]

    def rows_of(self, ids: list[str], since: datetime, roots: list[Row]) -> list[Row]:
        return self._traces(ids)

    def scores(self, window: Window, query: ScoreQuery) -> Pages:
        operator, value = ("<=", query.high) if query.high is not None else (">=", query.low)
        bound = {} if value is None else {"operator": operator, "value": value}
        return self._numbered("v2/scores", window, name=query.name, limit=100, **bound)

    def scores_of(self, ids: list[str], since: datetime, name: str | None) -> list[Row]:
        return self.score_rows([s for row in self._traces(ids) for s in objects(row.record.get("scores"))])

    def _traces(self, ids: list[str]) -> list[Row]:
        with ThreadPoolExecutor(8) as threads:
            return [trace for trace in threads.map(self._trace, ids) if trace]

    def _read_trace(self, trace_id: str) -> Row | None:
        route = f"{API}/traces/{quote(trace_id, safe='')}"
        try:
            return self.row_of(self.client.get(route))
        except SourceRequestError as error:
            if error.status == 404:
                return None
            if error.status == 500:  # How earlier servers refuse a large trace. An outage fails this too.
                self.page("traces", limit=1, fields="core")
            elif error.status not in TOO_HEAVY:
                raise
        self.unread[trace_id] = TOO_LARGE
        with suppress(SourceRequestError):  # Later servers can give it without its observations.
            return self.row_of(self.client.get(route, fields="core,io,scores"))
        return None

    def _numbered(self, route: str, window: Window, **query: Any) -> Pages:
        times = {"fromTimestamp": iso(window.start), "toTimestamp": iso(window.end)}
        for page in count(1):
            rows, meta = self.page(route, page=page, **times, **query)
            yield rows, (more := page < meta.get("totalPages", 0))
            if not more:
                return
