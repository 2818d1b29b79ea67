"""Langfuse's current routes: observations v2 and scores v3."""

import json
from collections.abc import Collection
from datetime import datetime
from typing import Any

from whatifd.config.filter import Term
from whatifd.traces.formats.values import Record, mapping
from whatifd.traces.live import SourceRequestError
from whatifd.traces.live.client import Client
from whatifd.traces.live.langfuse.client import API
from whatifd.traces.live.langfuse.legacy import LegacyRoutes
from whatifd.traces.live.langfuse.service import Langfuse
from whatifd.traces.live.service import ID_ENDING, Pages, Row, ScoreQuery, Service, chunks, iso, rows_in
from whatifd.traces.live.windows import Window

_ROOT_FIELDS = "core,basic,metadata,trace_context"
_IS_ROOT = {"type": "boolean", "column": "isRootObservation", "operator": "=", "value": True}
_CUT_AT = 200  # The server cuts metadata values to this length unless it is asked for them by key.
_KEYS_PER_REQUEST = 40
_NO_ROUTE = (404, 501)


class Routes(Langfuse):
    def __init__(self, client: Client, wanted_environments: Collection[str] = ()) -> None:
        super().__init__(client, wanted_environments)
        self._long_keys = [
            "tools",
            "attributes.gen_ai.system_instructions",
            "attributes.gen_ai.tool.definitions",
        ]
        self._is_v4 = False

    def narrows(self, term: Term) -> bool:
        if term.kind == "metadata":  # The server knows neither nested keys nor other spellings of a boolean.
            return (
                len(term.values) == 1
                and "." not in term.key
                and term.values[0].lower() not in ("true", "false")
            )
        return term.kind in ("tag", "not-tag", "environment")

    def roots(self, window: Window, terms: tuple[Term, ...], most: int) -> Pages:
        conditions = [_IS_ROOT, *map(_condition, terms)]
        return self._within(window, conditions, fields=_ROOT_FIELDS, limit=min(most, 1000))

    def calls(self, window: Window, tool: str, most: int) -> Pages:
        named = {"type": "string", "column": "name", "operator": "=", "value": tool}
        return self._within(window, [named], fields="core", limit=most)

    def roots_of(self, ids: list[str], since: datetime) -> list[Row]:
        return self.production(self._observations(ids, since, [_IS_ROOT], fields=_ROOT_FIELDS))

    def rows_of(self, ids: list[str], since: datetime, roots: list[Row]) -> list[Row]:
        """A tag condition or an upper time bound would cut some rows off."""
        asked = list(dict.fromkeys([*_cut_keys(roots), *self._long_keys]))[:_KEYS_PER_REQUEST]
        fields = f"{_ROOT_FIELDS},io,model,usage,prompt"
        rows = self._observations(ids, since, [], fields=fields, expandMetadata=",".join(asked))
        by_id = {(row.trace_id, row.id): row for row in rows}
        for keys in chunks([key for key in _cut_keys(rows) if key not in asked], _KEYS_PER_REQUEST):
            self._long_keys += keys
            for row in self._observations(
                ids, since, [], fields="core,metadata", expandMetadata=",".join(keys)
            ):
                if known := by_id.get((row.trace_id, row.id)):
                    whole = {k: v for k, v in mapping(row.record.get("metadata")).items() if k in keys}
                    known.record["metadata"] = mapping(known.record.get("metadata")) | whole
        return list(by_id.values())

    def scores(self, window: Window, query: ScoreQuery) -> Pages:
        bounds: Record = {}
        if isinstance(query.example, bool):
            bounds = {"dataType": "BOOLEAN", "value": "false" if query.low is None else "true"}
        elif (query.low, query.high) != (None, None):
            bounds = {"dataType": "NUMERIC", "valueMin": query.low, "valueMax": query.high}
        return self._scores(
            query.name, fromTimestamp=iso(window.start), toTimestamp=iso(window.end), **bounds
        )

    def scores_of(self, ids: list[str], since: datetime, name: str | None) -> list[Row]:
        return rows_in(self._scores(name, traceId=",".join(ids)))

    def scores_by_id(self, score_ids: list[str]) -> list[Row]:
        return rows_in(self._scores(None, id=",".join(score_ids)))

    def older(self, error: SourceRequestError) -> Service | None:
        if error.status in _NO_ROUTE or (error.status in (400, 500) and self._says_it_is_v3()):
            return LegacyRoutes(self.client, self.wanted_environments)
        return None

    def _scores(self, name: str | None, **query: Any) -> Pages:
        name = None if "," in (name or "") else name  # The server would read it as two names.
        return self._pages("v3/scores", name=name, fields="subject", limit=100, **query)

    def _within(self, window: Window, conditions: list[Record], **query: Any) -> Pages:
        hidden = {
            "type": "stringOptions",
            "column": "environment",
            "operator": "none of",
            "value": self.hidden,
        }
        times = {"fromStartTime": iso(window.start), "toStartTime": iso(window.end)}
        pages = self._pages("v2/observations", filter=json.dumps([*conditions, hidden]), **times, **query)
        return ((self.production(rows), more) for rows, more in pages)

    def _observations(
        self, ids: list[str], since: datetime, conditions: list[Record], **query: Any
    ) -> list[Row]:
        by_id = {"type": "stringOptions", "column": "traceId", "operator": "any of", "value": ids}
        wanted = json.dumps([by_id, *conditions], separators=(",", ":"))
        return rows_in(
            self._pages("v2/observations", filter=wanted, fromStartTime=iso(since), limit=1000, **query)
        )

    def _pages(self, route: str, **query: Any) -> Pages:
        def page(cursor: str | None) -> tuple[list[Row], object]:
            rows, meta = self.page(route, cursor=cursor, **query)
            if not self._is_v4 and route == "v2/observations":
                # Some v3 servers have an early form of this route, over a table that may be empty.
                if not any("isRootObservation" in row.record for row in rows) and self._says_it_is_v3():
                    raise SourceRequestError(f"{self.description} has no current routes.", status=404)
                self._is_v4 = True
            return rows, meta.get("cursor")

        return self.follow(page)

    def _says_it_is_v3(self) -> bool:
        try:
            return str(self.client.get(f"{API}/health").get("version")).removeprefix("v").startswith("3.")
        except SourceRequestError:  # A proxy may keep this route to itself.
            return False


def _cut_keys(rows: list[Row]) -> list[str]:
    pairs = (pair for row in rows for pair in mapping(row.record.get("metadata")).items())
    return sorted({key for key, value in pairs if isinstance(value, str) and len(value) == _CUT_AT})


def _condition(term: Term) -> Record:
    if term.kind == "metadata":
        # The value may be in a list, where an equality would miss it.
        test = {"key": term.key, "operator": "contains", "value": term.values[0]}
        return {"type": "stringObject", "column": "metadata", **test}
    if term.kind == "text":
        return {"type": "string", "column": "input", "operator": "matches", "value": term.values[0]}
    if term.kind == ID_ENDING:
        return {"type": "string", "column": "traceId", "operator": "ends with", "value": term.values[0]}
    if term.kind == "environment":
        return {"type": "stringOptions", "column": "environment", "operator": "any of", "value": term.values}
    operator = "any of" if term.kind == "tag" else "none of"
    return {"type": "arrayOptions", "column": "tags", "operator": operator, "value": term.values}
