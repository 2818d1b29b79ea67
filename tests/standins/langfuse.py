"""A loopback Langfuse that holds native-format traces and serves them as the public API does.

with Langfuse(traces) as server:                 # dicts or Trace objects
    server.faults[2] = rate_limited()            # the third request gets a 429
    server.outage_from = 5                       # every request from the sixth on gets a 503
    run(env=server.env)
"""

import base64
import json
import re
from datetime import datetime, timedelta
from urllib.parse import unquote

from tests.standins.server import Reply
from tests.standins.tracer import Tracer, as_text, iso, rate_limited, unavailable

__all__ = ["Langfuse", "rate_limited", "unavailable"]

PROJECT = "project-1"
_GROUPS = {
    "core": "id traceId startTime endTime projectId parentObservationId type",
    "basic": "name level statusMessage environment userId sessionId isRootObservation",
    "io": "input output",
    "metadata": "metadata",
    "model": "model modelParameters",
    "usage": "usageDetails",
    "prompt": "promptName",
    "trace_context": "tags release traceName",
}
_TRACE_KEYS = "projectId input output metadata tags environment release userId sessionId"
_TESTS = {
    "=": lambda have, want: have == want,
    "contains": lambda have, want: have is not None and want in as_text(have),
    "ends with": lambda have, want: have.endswith(want),
    "matches": lambda have, want: re.search(rf"(?i)\b{re.escape(want)}\b", as_text(have) or ""),
    "any of": lambda have, want: any(h in want for h in have) if isinstance(have, list) else have in want,
    "none of": lambda have, want: (
        not any(h in want for h in have) if isinstance(have, list) else have not in want
    ),
}


class Langfuse(Tracer):
    """`legacy` is a self-hosted v3 server, and `version` names one.

    `untidy` repeats a row across pages and serves an empty page. With `otel`, a model call's system prompt
    and tools are only among its attributes. `prompts` holds dicts with name, prompt, version and labels, and
    `written` the scores that were posted, by id and timestamp. Without `text_search` it refuses `matches`.
    """

    def __init__(self, traces=(), *, legacy=False, version=None, untidy=False, otel=False, **options):
        self.version = version or ((3, 200) if legacy else (4, 59))
        self.legacy, self.untidy, self.otel, self.text_search = self.version < (4,), untidy, otel, True
        self.rows, self.roots, self.scores, self.prompts, self.written = {}, [], [], [], {}
        super().__init__(traces, **options)

    @property
    def env(self):
        return {
            "LANGFUSE_BASE_URL": self.url,
            "LANGFUSE_PUBLIC_KEY": "pk-lf-1",
            "LANGFUSE_SECRET_KEY": "sk-lf-1",
        }

    def record(self, trace, steps):
        rows = self.rows[trace["trace_id"]] = []
        for number, (start, step) in enumerate(steps):
            time, row = iso(start), _observation(trace, step, self.otel)
            rows.append(
                {
                    "id": f"{trace['trace_id']}-{number}",
                    "traceId": trace["trace_id"],
                    "projectId": PROJECT,
                    "parentObservationId": f"{trace['trace_id']}-0" if number else None,
                    "isRootObservation": not number,
                    "startTime": time,
                    "endTime": time,
                    "environment": trace.get("environment") or "default",
                    "tags": [],
                    **row,
                }
            )
        self.roots.append(rows[0])
        for name, value in (trace.get("scores") or {}).items():
            self.score(trace["trace_id"], name, value, steps[0][0] + timedelta(seconds=1))

    def score(self, trace_id, name, value, time, observation=None):
        self.scores.append(
            {
                "id": f"score-{len(self.scores)}",
                "projectId": PROJECT,
                "name": name,
                "value": value,
                "dataType": {bool: "BOOLEAN", str: "CATEGORICAL"}.get(type(value), "NUMERIC"),
                "source": "API",
                "environment": "default",
                "subject": {"kind": "observation", "id": observation, "traceId": trace_id}
                if observation
                else {"kind": "trace", "id": trace_id},
                **dict.fromkeys(("timestamp", "createdAt", "updatedAt"), iso(time)),
            }
        )

    def answer(self, request):
        if request.path == "/api/public/health":
            return Reply({"status": "OK", "version": "{}.{}.0".format(*self.version)})
        if request.headers.get("authorization") != "Basic " + base64.b64encode(b"pk-lf-1:sk-lf-1").decode():
            return Reply({"message": "Invalid credentials"}, 401)
        route = request.path.removeprefix("/api/public/")
        query = {name: values[-1] for name, values in request.query.items()}
        if (request.method, route) == ("POST", "scores"):
            return self._write(request.json)
        if route.startswith("v2/prompts/") and route.count("/") == 2:
            return self._prompt(unquote(route.removeprefix("v2/prompts/")), query)
        if route == "v2/observations" and (3, 133) <= self.version < (3, 143):
            # An early form, which has no such column as isRootObservation, over a table that is not filled.
            return (
                Reply({"message": "Invalid column"}, 400)
                if self.version[1] % 2
                else Reply({"data": [], "meta": {}})
            )
        if route == "v2/observations" and (3, 143) <= self.version < (3, 159):
            return Reply({"message": "v2 APIs are currently in beta"}, 501)
        if self.legacy:
            return self._legacy(route, query, request.query)
        if route == "v2/observations":
            return self._observations(query)
        return self._scores(query) if route == "v3/scores" else Reply({"message": "Not found"}, 404)

    def _observations(self, query):
        conditions = json.loads(query.get("filter", "[]"))
        if not self.text_search and any(c["operator"] == "matches" for c in conditions):
            return Reply({"message": "Invalid request data"}, 400)
        by_id = next(
            (c["value"] for c in conditions if c["column"] == "traceId" and c["operator"] == "any of"), None
        )
        if "io" in query.get("fields", "").split(",") and self.oversized.intersection(by_id or ()):
            return Reply({"message": "Resource limit exceeded"}, 422)
        if by_id is not None:
            rows = [row for trace_id in by_id for row in self.rows.get(trace_id, ())]
        elif any(c["column"] == "isRootObservation" for c in conditions):
            rows = self.roots
        else:
            rows = [row for rows in self.rows.values() for row in rows]
        rows = _within(rows, "startTime", query.get("fromStartTime"), query.get("toStartTime"))
        for c in conditions:
            test, column, key = _TESTS[c["operator"]], c["column"], c.get("key")
            rows = [r for r in rows if test(r.get(column, {}).get(key) if key else r[column], c["value"])]
        keys = [
            key
            for group in f"core,{query.get('fields', 'basic')}".split(",")
            for key in _GROUPS[group].split()
        ]
        whole = query.get("expandMetadata", "").split(",")

        def shown(row):
            row = {
                key: as_text(row[key]) if key in ("input", "output") else row[key]
                for key in keys
                if key in row
            }
            if "metadata" in row:
                flat = dict(_flat(row["metadata"]))
                long = {
                    k: as_text(v) for k, v in flat.items() if len(as_text(v) or "") > 200 and k not in whole
                }
                row["metadata"] = flat | {key: text[:200] for key, text in long.items()}
            return row

        return self._page(rows, query, 1000, shown)

    def _scores(self, query):
        rows = _within(self.scores, "timestamp", query.get("fromTimestamp"), query.get("toTimestamp"))
        if query.keys() & {"valueMin", "valueMax"} and query.get("dataType") != "NUMERIC":
            return Reply({"message": "valueMin and valueMax need dataType=NUMERIC"}, 400)
        for key in query.keys() & {"id", "name", "dataType", "traceId", "value"}:
            wanted = set(query[key].split(","))
            rows = [r for r in rows if (_scored(r) if key == "traceId" else as_text(r[key])) in wanted]
        if "valueMin" in query:
            rows = [row for row in rows if row["value"] >= float(query["valueMin"])]
        if "valueMax" in query:
            rows = [row for row in rows if row["value"] <= float(query["valueMax"])]
        hidden = () if "subject" in query.get("fields", "") else ("subject",)
        return self._page(rows, query, 100, lambda row: {k: v for k, v in row.items() if k not in hidden})

    def _page(self, rows, query, most, shown):
        limit = int(query.get("limit", 50))
        if limit > most:
            return Reply({"message": "limit is too high"}, 400)
        start, pages = json.loads(base64.b64decode(query["cursor"])) if "cursor" in query else (0, 0)
        size = 0 if self.untidy and pages == 1 else min(limit, self.page_size)
        data, end, meta = list(map(shown, rows[start : start + size])), start + size, {"limit": limit}
        if end < len(rows):
            end -= self.untidy and pages == 0 and size > 1
            meta["cursor"] = base64.b64encode(json.dumps([end, pages + 1]).encode()).decode()
        return Reply({"data": data, "meta": meta})

    def _legacy(self, route, query, lists):
        def old_score(score):
            kept = {key: value for key, value in score.items() if key != "subject"}
            return kept | {
                "traceId": _scored(score),
                "observationId": score["subject"]["id"] if "traceId" in score["subject"] else None,
                "value": float(score["value"]),
            }

        def old_trace(root):
            kept = {k: root.get(k) for k in _TRACE_KEYS.split()}
            return kept | {
                "id": root["traceId"],
                "timestamp": root["startTime"],
                "name": root["traceName"],
                "observations": [],
            }

        if rows := self.rows.get(unquote(route.removeprefix("traces/"))):
            scores = [old_score(s) for s in self.scores if _scored(s) == rows[0]["traceId"]]
            if self.version >= (3, 159) and "fields" in query and "observations" not in query["fields"]:
                return Reply(old_trace(rows[0]) | {"scores": scores})
            if rows[0]["traceId"] in self.oversized:
                status = 422 if self.version >= (3, 159) else 500
                return Reply({"message": "Observations in trace are too large"}, status)
            return Reply(old_trace(rows[0]) | {"observations": rows, "scores": scores})
        if route not in ("traces", "v2/scores"):
            return Reply({"message": "Not found"}, 404)
        rows = map(old_trace, self.roots) if route == "traces" else map(old_score, self.scores)
        rows = _within(rows, "timestamp", query.get("fromTimestamp"), query.get("toTimestamp"))
        rows = [
            r for r in rows if all(r[key] == query[key] for key in query.keys() & {"name", "environment"})
        ]
        rows = [row for row in rows if all(tag in row["tags"] for tag in lists.get("tags", ()))]
        for c in json.loads(query.get("filter", "[]")) if self.version >= (3, 125) else ():
            rows = [row for row in rows if _TESTS[c["operator"]](row[c["column"]], c["value"])]
        if "operator" in query:
            sign = {">=": 1, "<=": -1}[query["operator"]]
            rows = [row for row in rows if sign * (row["value"] - float(query["value"])) >= 0]
        page, limit = int(query.get("page", 1)), int(query.get("limit", 50))
        if limit > 100:
            return Reply({"message": "limit is too high"}, 400)
        meta = {"page": page, "limit": limit, "totalItems": len(rows), "totalPages": -(-len(rows) // limit)}
        return Reply({"data": rows[(page - 1) * limit : page * limit], "meta": meta})

    def _write(self, body):
        if self.legacy and isinstance(body, list):
            return Reply({"message": "Invalid request data"}, 400)
        for score in body if isinstance(body, list) else [body]:
            if (key := (score["id"], score["timestamp"])) in self.written:
                self.scores = [s for s in self.scores if (s["id"], s["timestamp"]) != key]
            self.written[key] = score
            self.score(score["traceId"], score["name"], score["value"], datetime.fromisoformat(key[1]))
            self.scores[-1]["id"] = score["id"]
        return Reply({"message": "accepted"}, 202) if isinstance(body, list) else Reply({"id": body["id"]})

    def _prompt(self, name, query):
        for stored in self.prompts:
            prompt = {"version": 1, "labels": ["production"], "tags": [], "config": {}, **stored}
            if "version" in query:
                picked = prompt["version"] == int(query["version"])
            else:
                picked = query.get("label", "production") in prompt["labels"]
            if picked and prompt["name"] == name:
                return Reply(prompt | {"type": "text" if isinstance(prompt["prompt"], str) else "chat"})
        return Reply({"message": "Prompt not found"}, 404)


def _within(rows, key, start, end):
    start, end = (iso(datetime.fromisoformat(time)) for time in (start or "2020-01-01", end or "3000-01-01"))
    return sorted((row for row in rows if start <= row[key] < end), key=lambda row: row[key], reverse=True)


def _scored(score):
    return score["subject"].get("traceId", score["subject"]["id"])


def _flat(metadata, prefix=""):
    """Version 4 stores each leaf under its dotted path."""
    for key, value in metadata.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _observation(trace, step, otel):
    row = {"name": step.name, "input": step.input}
    row |= {"level": "ERROR", "statusMessage": step.error} if step.error else {"output": step.output}
    if step.kind == "agent":
        return row | {
            "type": "AGENT",
            "traceName": step.name,
            "tags": trace.get("tags") or [],
            "metadata": trace.get("metadata") or {},
            "sessionId": trace.get("session_id"),
            "userId": trace.get("user_id"),
            "release": trace.get("release"),
        }
    if step.kind == "tool":
        return row | {"type": "TOOL"}
    if otel:
        tools = {f"llm.tools.{n}.tool.json_schema": json.dumps(t) for n, t in enumerate(trace["tools"])}
        attributes = {"gen_ai.system_instructions": step.input[0]["content"], **tools}
        row |= {"input": step.input[1:], "metadata": {"attributes": attributes}}
    elif trace.get("tools"):
        row["input"] = {"messages": step.input, "tools": trace["tools"]}
    return row | {"type": "GENERATION", "model": trace.get("model")}
