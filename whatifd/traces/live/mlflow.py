"""An experiment's traces on an MLflow 3 tracking server."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from whatifd.config.filter import Term
from whatifd.errors import SourceError
from whatifd.traces.formats.mlflow import GRADES, feedback, is_evaluators
from whatifd.traces.formats.values import Record, dig, label, mapping, objects
from whatifd.traces.live import SourceRequestError
from whatifd.traces.live.client import Client, keys, server_url, setting
from whatifd.traces.live.service import ID_ENDING, Pages, Row, ScoreQuery, Service, rows_in
from whatifd.traces.live.windows import Window

_URI, _TOKEN = "MLFLOW_TRACKING_URI", "MLFLOW_TRACKING_TOKEN"
_LOGIN = ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD")
VARIABLES = (_URI, _TOKEN, *_LOGIN, "MLFLOW_WORKSPACE")
_ADVICE = dict.fromkeys((401, 403), f"Set {_TOKEN}, or {' and '.join(_LOGIN)}, to a login that can read it.")
_ADVICE[404] = f"Check that {_URI} is the address of a server of MLflow 3, with no path to a page."
_LONGEST_TRACE = timedelta(hours=1)
# MLflow's filters have no way to escape a quote, so other text is matched here and never sent.
_PLAIN = re.compile(r"""[^'"`\\\x00-\x1f]+""")


def base_url() -> str:
    if not (uri := setting(_URI)).startswith(("http://", "https://")):
        raise SourceError(
            f"Set {_URI} to your MLflow server's address, such as http://localhost:5000. For a local store, "
            "run `mlflow server` on it. For Databricks, export the traces to a file."
        )
    return server_url(uri, _URI)


def _connect() -> Client:
    url, given, where = base_url(), urlsplit(setting(_URI)), "MLflow needs both."
    headers, auth = {}, None
    if all(map(setting, _LOGIN)) or (any(map(setting, _LOGIN)) and not setting(_TOKEN)):
        auth = tuple(keys(*_LOGIN, where=where))
    elif given.username:
        auth = unquote(given.username), unquote(given.password or "")
    for variable, header, prefix in (
        (_TOKEN, "authorization", "Bearer "),
        ("MLFLOW_WORKSPACE", "x-mlflow-workspace", ""),
    ):
        if setting(variable):
            headers[header] = prefix + keys(variable, where=where)[0]
    return Client("MLflow", url, _URI, _ADVICE, headers=headers, auth=auth)


class MLflow(Service):
    """A root is a trace's info, which has its scores."""

    format = "mlflow"
    batch = 50  # The ids go in the URL, which gunicorn holds to 4 KB.

    def __init__(self, experiment: str) -> None:
        client = _connect()
        found = _experiment(client, experiment)
        super().__init__(client, f"MLflow experiment {found['name']} at {client.url}")
        self._id = str(found["experiment_id"])

    def narrows(self, term: Term) -> bool:
        return term.kind not in ("tool", "text") and self.finds(term)

    def finds(self, term: Term) -> bool:
        return _condition(term) is not None

    def roots(self, window: Window, terms: tuple[Term, ...], most: int) -> Pages:
        return self._search([*_times(window), *filter(None, map(_condition, terms))], most)

    def roots_of(self, ids: list[str], since: datetime) -> list[Row]:
        listed = ", ".join(f"'{trace_id}'" for trace_id in ids if _PLAIN.fullmatch(trace_id))
        return rows_in(self._search([f"trace.request_id IN ({listed})"], len(ids))) if listed else []

    def rows_of(self, ids: list[str], since: datetime, roots: list[Row]) -> list[Row]:
        """Spans are in the server's database, or else in a file for each trace."""
        place = "mlflow.trace.spansLocation"
        stored = [row.trace_id for row in roots if dig(row.record, "tags", place) == "TRACKING_STORE"]
        reply = self.client.get("api/3.0/mlflow/traces/batchGet", trace_ids=stored) if stored else {}
        spans = {dig(t, "trace_info", "trace_id"): t.get("spans") for t in objects(reply.get("traces"))}
        filed = [row.trace_id for row in roots if row.trace_id not in stored]
        with ThreadPoolExecutor(8) as threads:
            spans.update(zip(filed, threads.map(self._filed_spans, filed), strict=True))
        whole = (row for row in roots if spans.get(row.trace_id))
        return [
            row._replace(record={"trace_info": row.record, "spans": spans[row.trace_id]}) for row in whole
        ]

    def scores(self, window: Window, query: ScoreQuery) -> Pages:
        conditions = list(_score_conditions(query)) if _PLAIN.fullmatch(query.name or "") else []
        return self._search([*_times(window), *conditions], 500)

    def scores_of(self, ids: list[str], since: datetime, name: str | None) -> list[Row]:
        return []

    def score_values(self, row: Row) -> dict[str, Any]:
        return {name: dig(found, "feedback", "value") for name, _, found in feedback(row.record)}

    def link(self, row: Row) -> str:
        page = f"#/experiments/{quote(self._id, safe='')}/traces"
        return f"{self.client.url}/{page}?selectedEvaluationId={quote(row.trace_id, safe='')}"

    def _is_finished_traffic(self, row: Row) -> bool:
        """A trace whose root never arrives, as after a crash or behind a gateway, stays in progress."""
        is_running = (
            row.record.get("state") == "IN_PROGRESS" and datetime.now(UTC) - row.time < _LONGEST_TRACE
        )
        run = dig(row.record, "trace_metadata", "mlflow.sourceRun")
        return not (is_running or is_evaluators(row.record) or (run and run in self._evaluations))

    @cached_property
    def _evaluations(self) -> set[str]:
        """The ids of the runs that MLflow gives a type. Nothing else marks what the agent did in them."""
        body = {
            "experiment_ids": [self._id],
            "filter": "tags.`mlflow.runType` LIKE '%'",
            "run_view_type": "ALL",
        }
        reply = self.client.post("api/2.0/mlflow/runs/search", body | {"max_results": 50_000})
        return {dig(run, "info", "run_id") for run in self.client.listed(reply.get("runs", []))}

    def _filed_spans(self, trace_id: str) -> Any:
        try:
            return self.client.get("ajax-api/2.0/mlflow/get-trace-artifact", request_id=trace_id).get("spans")
        except SourceRequestError as error:
            if error.status not in (400, 404):
                raise
            return None

    def _search(self, conditions: list[str], most: int) -> Pages:
        body = {
            "locations": [{"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": self._id}}],
            "filter": " AND ".join(conditions),
            "order_by": ["timestamp_ms DESC"],
            "max_results": min(most, 500),
        }

        def page(cursor: str | None) -> tuple[list[Row], object]:
            reply = self.client.post(
                "api/3.0/mlflow/traces/search", body | ({"page_token": cursor} if cursor else {})
            )
            infos = self.client.listed(reply.get("traces", []))
            rows = (self.row(info.get("trace_id"), "", info.get("request_time"), info) for info in infos)
            return list(filter(self._is_finished_traffic, rows)), reply.get("next_page_token")

        return self.follow(page)


def _experiment(client: Client, wanted: str) -> Record:
    """The experiment of this name, or else of this id."""
    asks = [("get-by-name", "experiment_name"), *([("get", "experiment_id")] if wanted.isdecimal() else [])]
    for route, key in asks if wanted else ():
        try:
            found = mapping(
                client.get(f"api/2.0/mlflow/experiments/{route}", **{key: wanted}).get("experiment")
            )
        except SourceRequestError as error:
            if error.status != 404:
                raise
        else:
            if not found.keys() >= {"name", "experiment_id"}:
                raise client.not_the_api()
            return found
    listed = objects(client.post("api/2.0/mlflow/experiments/search", {"max_results": 20}).get("experiments"))
    lacking = f"MLflow at {client.url} has no experiment {wanted!r}. " if wanted else ""
    names = ", ".join(label(experiment, "name") or "" for experiment in listed)
    raise SourceError(f"{lacking}Set source.project to an MLflow experiment, such as: {names}.")


def _times(window: Window) -> list[str]:
    start, end = (int(time.timestamp() * 1000) for time in (window.start, window.end))
    return [f"trace.timestamp_ms >= {start}", f"trace.timestamp_ms < {end}"]


def _condition(term: Term) -> str | None:
    """MLflow's filters have no "or"."""
    if len(term.values) != 1 or not _PLAIN.fullmatch(term.key + (value := term.values[0])):
        return None
    is_flag = value.lower() in ("true", "false")
    match term.kind, value.split(":"):
        case "tag", [key]:
            return f"tag.`{key}` LIKE '%'"
        case "tag", [key, rest] if key:
            return f"tag.`{key}` = '{rest}'"
        case "metadata", _ if not is_flag and "." not in term.key:  # The value may be in a list.
            return f"metadata.`{term.key}` LIKE '%{value}%'" if value.isascii() else None
        case kind, _ if kind == ID_ENDING:
            return f"trace.request_id LIKE '%{value}'"
        case "name", _:
            return f"trace.name = '{value}'"
        case "tool", _:
            return f"span.name = '{value}'"
        case "text", _:
            return f"trace.text ILIKE '%{value}%'"
    return None


def _score_conditions(query: ScoreQuery) -> list[str]:
    score = f"feedback.`{query.name}`"
    if grades := next((pair for pair in GRADES if str(query.example).lower() in pair), None):
        return [f"{score} ILIKE '%{grades[query.low is not None]}%'"]
    bounds = ((">=", query.low), ("<=", query.high))
    return [f"{score} {test} {bound:f}" for test, bound in bounds if bound is not None] or [
        f"{score} LIKE '%'"
    ]
