"""A Braintrust project's logs. Queries go as parsed trees, as its SDK sends them, so no text is quoted."""

from datetime import datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote
from uuid import UUID

from whatifd.config.filter import Term
from whatifd.errors import SourceError
from whatifd.traces.formats.braintrust import is_evaluators
from whatifd.traces.formats.values import Record, label, mapping
from whatifd.traces.live import SourceRequestError
from whatifd.traces.live.client import Client, keys, server_url, setting
from whatifd.traces.live.service import ID_ENDING, Pages, Row, ScoreQuery, Service, iso, rows_in
from whatifd.traces.live.windows import Window

_URL = "BRAINTRUST_API_URL"
_ADVICE = dict.fromkeys((401, 403), f"Check BRAINTRUST_API_KEY, and that {_URL} is your organization's.")
_LIMIT_WAIT_S = "15"  # Its limit is by the minute, which five such waits outlast.
_SCORE_FIELDS = ("id", "span_id", "root_span_id", "span_parents", "span_attributes", "created", "scores")
_ROOT_FIELDS = (*_SCORE_FIELDS, "tags", "metadata", "context")
_PATHS = {
    "name": ("span_attributes", "name"),
    "environment": ("metadata", "environment"),
    "release": ("metadata", "release"),
}


def base_url() -> str:
    if not setting(_URL):
        raise SourceError(
            f"Set {_URL} to the API URL in Braintrust's settings, such as https://api.braintrust.dev."
        )
    return server_url(setting(_URL), _URL)


class Braintrust(Service):
    format = "braintrust"
    batch = 500  # Some plans allow only 20 queries a minute.

    def __init__(self, project: str) -> None:
        url, [key] = base_url(), keys("BRAINTRUST_API_KEY", where="Braintrust makes one in its settings.")
        client = Client(
            "Braintrust",
            url,
            _URL,
            _ADVICE,
            headers={"authorization": f"Bearer {key}"},
            limit_wait=lambda _: _LIMIT_WAIT_S,
            follow_redirects=True,  # A page over 4 MB comes from its storage. Another host is sent no key.
        )
        self._project = _project(client, project)
        super().__init__(client, f"Braintrust project {self._project['name']} at {url}")

    def narrows(self, term: Term) -> bool:
        return term.kind == "tag" or term.kind in _PATHS

    def finds(self, term: Term) -> bool:
        return super().finds(term) or term.kind == "metadata"

    def roots(self, window: Window, terms: tuple[Term, ...], most: int) -> Pages:
        pages = self._query(_ROOT_FIELDS, [_field("is_root"), *_times(window), *map(_condition, terms)], most)
        return (([row for row in rows if not is_evaluators(row.record)], more) for rows, more in pages)

    def calls(self, window: Window, tool: str, most: int) -> Pages:
        return self._query(_SCORE_FIELDS, [*_times(window), _test("eq", _PATHS["name"], tool)], most)

    def roots_of(self, ids: list[str], since: datetime) -> list[Row]:
        return rows_in(self._query(_ROOT_FIELDS, [_field("is_root"), *_of(ids, since)]))

    def rows_of(self, ids: list[str], since: datetime, roots: list[Row]) -> list[Row]:
        return rows_in(self._query((), _of(ids, since)))

    def scores(self, window: Window, query: ScoreQuery) -> Pages:
        path = ("scores", query.name) if query.name else ("scores",)
        bounds = [_test(op, path, n) for op, n in (("ge", query.low), ("le", query.high)) if n is not None]
        return self._query(_SCORE_FIELDS, [*_times(window), _has(*path), *bounds])

    def scores_of(self, ids: list[str], since: datetime, name: str | None) -> list[Row]:
        return rows_in(self._query(_SCORE_FIELDS, [*_of(ids, since), _has("scores")]))

    def score_values(self, row: Row) -> dict[str, Any]:
        return {name: value for name, value in mapping(row.record.get("scores")).items() if value is not None}

    def link(self, row: Row) -> str | None:
        return self._logs_url and f"{self._logs_url}?r={quote(row.trace_id, safe='')}"

    @cached_property
    def _logs_url(self) -> str | None:
        try:
            name = label(
                self.client.get(f"v1/organization/{quote(str(self._project['org_id']), safe='')}"), "name"
            )
        except SourceRequestError as error:
            if error.transient:
                raise
            name = setting("BRAINTRUST_ORG_NAME")  # A key may be allowed to read only the project.
        app = server_url(setting("BRAINTRUST_APP_URL") or "https://www.braintrust.dev", "BRAINTRUST_APP_URL")
        return (
            f"{app}/app/{quote(name, safe='')}/p/{quote(self._project['name'], safe='')}/logs"
            if name
            else None
        )

    def _query(self, fields: tuple[str, ...], conditions: list[Record], most: int = 1000) -> Pages:
        """Spans with these fields, or with all."""
        logs = {"op": "function", "name": _field("project_logs"), "args": [_literal(self._project["id"])]}
        query = {
            "from": logs | {"shape": "spans"},
            "select": [{"expr": _field(name), "alias": name} for name in fields] or [{"op": "star"}],
            "filter": {"op": "and", "children": conditions},
            "sort": [{"expr": _field("_pagination_key"), "dir": "desc"}],
            "limit": min(most, 1000),
        }

        def page(cursor: str | None) -> tuple[list[Row], object]:
            reply = self.client.post(
                "btql", {"query": query | {"cursor": cursor}, "brainstore_realtime": True}
            )
            spans = self.client.listed(reply.get("data"))
            rows = [self.row(s.get("root_span_id"), s.get("id"), s.get("created"), s) for s in spans]
            return rows, reply.get("cursor")

        return self.follow(page)


def _project(client: Client, wanted: str) -> Record:
    """The project of this id or name."""
    try:
        query = {"ids": str(UUID(wanted))}
    except ValueError:
        query = {"project_name": wanted}
    organization = setting("BRAINTRUST_ORG_NAME") or None
    found = (
        client.listed(client.get("v1/project", org_name=organization, **query).get("objects"))
        if wanted
        else []
    )
    if len(found) > 1:
        raise SourceError(f"Several organizations have a project {wanted!r}. Set BRAINTRUST_ORG_NAME.")
    if found and not found[0].keys() >= {"id", "name", "org_id"}:
        raise client.not_the_api()
    if found:
        return found[0]
    listed = client.listed(client.get("v1/project", org_name=organization, limit=20).get("objects"))
    lacking = f"Braintrust at {client.url} has no project {wanted!r}. " if wanted else ""
    names = ", ".join(label(project, "name") or "" for project in listed)
    raise SourceError(f"{lacking}Set source.project to a Braintrust project, such as: {names}.")


def _field(*path: str) -> Record:
    return {"op": "ident", "name": path}


def _literal(value: object) -> Record:
    return {"op": "literal", "value": value}


def _test(op: str, path: tuple[str, ...], value: object) -> Record:
    return {"op": op, "left": _field(*path), "right": _literal(value)}


def _has(*path: str) -> Record:
    return {"op": "isnotnull", "expr": _field(*path)}


def _times(window: Window) -> list[Record]:
    return [_test("ge", ("created",), iso(window.start)), _test("lt", ("created",), iso(window.end))]


def _of(ids: list[str], since: datetime) -> list[Record]:
    return [_test("in", ("root_span_id",), ids), _test("ge", ("created",), iso(since))]


def _condition(term: Term) -> Record:
    if term.kind == "tag":
        tags = [{"op": "includes", "haystack": _field("tags"), "needle": _literal(v)} for v in term.values]
        return {"op": "or", "children": tags} if tags[1:] else tags[0]
    if term.kind == ID_ENDING:
        return _test("like", ("root_span_id",), f"%{term.values[0]}")
    if term.kind == "text":
        return _test("match", ("input",), term.values[0])
    return _test("in", _PATHS.get(term.kind) or ("metadata", *term.key.split(".")), term.values)
