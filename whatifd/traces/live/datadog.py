"""An ML app's traces in Datadog LLM Observability, through its export API."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

from whatifd.config.filter import Term
from whatifd.errors import SourceError
from whatifd.traces.formats.datadog import EVALUATORS_APP, evaluations
from whatifd.traces.formats.values import dig, mapping
from whatifd.traces.live import SourceRequestError
from whatifd.traces.live.client import Client, keys, server_url, setting
from whatifd.traces.live.service import ID_ENDING, Pages, Row, ScoreQuery, Service, iso, rows_in
from whatifd.traces.live.windows import Window

_SITE = re.compile(r"(?:https://)?(?:ap[ip]\.)?((?:\w+\.)?(?:datadoghq\.(?:com|eu)|ddog-gov\.com))/?")
_NAME = re.compile(r"[A-Za-z][\w./-]*", re.ASCII)
_IS_ROOT = "@parent_id:undefined"
_TAG_OF = {"environment": "env", "release": "version"}
_ADVICE = dict.fromkeys(
    (401, 403), "Check DD_SITE, DD_API_KEY and DD_APP_KEY, which must be allowed to read LLM Observability."
)


def _urls() -> tuple[str, str]:
    """The addresses of the API and of the pages. `DD_SITE` may also be a proxy's URL."""
    if site := _SITE.fullmatch(given := setting("DD_SITE")):
        return f"https://api.{site[1]}", f"https://{'app.' if site[1].count('.') == 1 else ''}{site[1]}"
    if "://" not in given:
        raise SourceError("Set DD_SITE to your Datadog site, such as datadoghq.com or us5.datadoghq.com.")
    return server_url(given, "DD_SITE"), server_url(given, "DD_SITE")


def base_url() -> str:
    return _urls()[0]


class Datadog(Service):
    """Its search gives only whole spans, and a score may be on any of them."""

    format = "datadog"

    def __init__(self, app: str) -> None:
        url, self._pages_url = _urls()
        api_key, app_key = keys(
            "DD_API_KEY", "DD_APP_KEY", where="Datadog has them in Organization Settings."
        )
        self._app = app
        if self._app in ("", EVALUATORS_APP):
            raise SourceError("Set source.project to your agent's ML app, as Datadog's `ml_app` tag has it.")
        headers = {
            "dd-api-key": api_key,
            "dd-application-key": app_key,
            "content-type": "application/vnd.api+json",
        }
        client = Client(
            "Datadog",
            url,
            "DD_SITE",
            _ADVICE,
            headers=headers,
            limit_wait=lambda h: h.get("x-ratelimit-reset", ""),
        )
        super().__init__(client, f"Datadog ML app {self._app} at {url}")

    def narrows(self, term: Term) -> bool:
        return term.kind not in ("metadata", "tool", "text") and self.finds(term)

    def finds(self, term: Term) -> bool:
        return _condition(term) is not None

    def roots(self, window: Window, terms: tuple[Term, ...], most: int) -> Pages:
        return _light(self._in_app(window, [_IS_ROOT, *filter(None, map(_condition, terms))], most))

    def calls(self, window: Window, tool: str, most: int) -> Pages:
        return self._in_app(window, [_any("@name", [tool])], most)

    def roots_of(self, ids: list[str], since: datetime) -> list[Row]:
        return rows_in(_light(self._in_app(_onward(since), [_IS_ROOT, _any("@trace_id", ids)], 1000)))

    def rows_of(self, ids: list[str], since: datetime, roots: list[Row]) -> list[Row]:
        """A trace may go on in another app."""
        return rows_in(self._search(_onward(since), [_any("@trace_id", ids)], 1000))

    def scores(self, window: Window, query: ScoreQuery) -> Pages:
        conditions = _score_conditions(query) if _NAME.fullmatch(query.name or "") else []
        return _light(self._in_app(window, conditions, 500))

    def scores_of(self, ids: list[str], since: datetime, name: str | None) -> list[Row]:
        rows = rows_in(_light(self._search(_onward(since), [_any("@trace_id", ids)], 1000)))
        return [row for row in rows if row.record.get("evaluation")]

    def score_values(self, row: Row) -> dict[str, Any]:
        return {name: dig(row.record, "evaluation", name, "value") for name in evaluations(row.record)}

    def link(self, row: Row) -> str:
        return f"{self._pages_url}/llm/traces/trace/{quote(row.trace_id, safe='')}"

    def _in_app(self, window: Window, conditions: list[str], most: int) -> Pages:
        return self._search(window, [_any("@ml_app", [self._app]), *conditions], most)

    def _search(self, window: Window, conditions: list[str], most: int) -> Pages:
        wanted = {"from": iso(window.start), "to": iso(window.end), "query": " ".join(conditions)}

        def page(cursor: str | None) -> tuple[list[Row], object]:
            paging = {"limit": min(most, 1000)} | ({"cursor": cursor} if cursor else {})
            body = {"type": "spans", "attributes": {"filter": wanted, "page": paging, "sort": "-timestamp"}}
            reply = self.client.post("api/v2/llm-obs/v1/spans/events/search", {"data": body})
            if dig(reply, "meta", "status") == "timeout":  # The reply holds only some of the spans.
                raise SourceRequestError(
                    "Datadog's search ran out of time. Narrow the filter with since:.", status=422
                )
            spans = [mapping(each.get("attributes")) for each in self.client.listed(reply.get("data"))]
            rows = [self.row(s.get("trace_id"), s.get("span_id"), s.get("start_ns"), s) for s in spans]
            return rows, dig(reply, "meta", "page", "after")

        return self.follow(page)


def _onward(since: datetime) -> Window:
    return Window(since, datetime.now(UTC) + timedelta(hours=1))


def _light(pages: Pages) -> Pages:
    """Rows that are cheap to keep."""
    content = dict.fromkeys(("input", "output", "tool_definitions"))
    return (([row._replace(record=row.record | content) for row in rows], more) for rows, more in pages)


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def _any(key: str, values: list[str] | tuple[str, ...]) -> str:
    return f"{key}:({' OR '.join(map(_quoted, values))})"


def _condition(term: Term) -> str | None:
    """A key cannot be quoted, so only a plain one is sent."""
    if term.kind == "tag":
        pairs = [value.partition(":") for value in term.values]
        key, is_one = pairs[0][0], len({pair[0] for pair in pairs}) == 1
        is_sendable = is_one and _NAME.fullmatch(key) and all(pair[2] for pair in pairs)
        return _any(key, [pair[2] for pair in pairs]) if is_sendable else None
    if term.kind == "metadata":
        return _any(f"@meta.metadata.{term.key}", term.values) if _NAME.fullmatch(term.key) else None
    if term.kind in ("name", "tool"):
        return _any("@name", term.values)
    if term.kind == ID_ENDING:
        return f"@trace_id:*{term.values[0]}"
    if term.kind in _TAG_OF:
        return _any(_TAG_OF[term.kind], term.values)
    return _quoted(term.values[0]) if term.kind == "text" else None


def _score_conditions(query: ScoreQuery) -> list[str]:
    score, is_high = f"@evaluation.{query.name}", query.low is not None
    if isinstance(query.example, bool):
        return [f"{score}.value:{str(is_high).lower()}"]
    if isinstance(query.example, str):
        return [f"{score}.assessment:{'pass' if is_high else 'fail'}"]
    bounds = ((">=", query.low), ("<=", query.high))
    return [f"{score}.value:{test}{bound:f}" for test, bound in bounds if bound is not None] or [
        f"{score}.value:*"
    ]
