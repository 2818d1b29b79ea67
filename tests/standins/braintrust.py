"""A loopback Braintrust: projects, BTQL queries in their parsed form, and the SDK's login and logging.

It is written from Braintrust's documentation and SDK. No real Braintrust has been compared with it.
"""

import gzip
import json
import operator
from datetime import datetime
from fnmatch import fnmatchcase

from tests.standins.server import Reply
from tests.standins.tracer import Tracer, as_text, iso

KEY = "sk-braintrust-0123456789"
ORGANIZATION = {"id": "00000000-0000-4000-8000-000000000001", "name": "Acme Inc"}
PROJECT = {"id": "00000000-0000-4000-8000-000000000002", "name": "shop", "org_id": ORGANIZATION["id"]}
_COMPARISONS = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "in": lambda have, wanted: have in wanted,
    "like": lambda have, wanted: fnmatchcase(have, wanted.replace("%", "*")),
    "match": lambda have, wanted: wanted.lower() in as_text(have).lower(),
}


class Braintrust(Tracer):
    def __init__(self, *traces, **options):
        self.rows = {}
        super().__init__(*traces, **options)

    @property
    def env(self):
        urls = dict.fromkeys(("BRAINTRUST_API_URL", "BRAINTRUST_APP_URL"), self.url)
        return urls | {"BRAINTRUST_API_KEY": KEY, "BRAINTRUST_PROJECT": PROJECT["name"]}

    def record(self, trace, steps):
        root = trace["trace_id"]
        facts = {key: trace[key] for key in ("session_id", "environment", "release") if trace.get(key)}
        for number, (time, step) in enumerate(steps):
            kind = {"model": "llm", "agent": "task"}.get(step.kind, step.kind)
            row = {"span_attributes": {"name": step.name, "type": kind}, "error": step.error}
            row |= {"input": step.input, "output": step.output, "created": iso(time)}
            if not number:
                row |= {"tags": trace.get("tags") or None, "metadata": facts | (trace.get("metadata") or {})}
            elif kind == "llm":
                row["metadata"] = {"model": trace.get("model"), "tools": trace.get("tools")}
                row["output"] = [{"index": 0, "message": step.output}]
            self._put(root, f"{root}-{number}" if number else root, [root] if number else None, row)
        if scores := trace.get("scores"):  # As online scoring does, with the judge's call under its span.
            scorer = {"name": "judge", "type": "score", "purpose": "scorer"}
            row = {"span_attributes": scorer, "created": iso(time)}
            self._put(root, f"{root}-s", [root], row | {"scores": {k: float(v) for k, v in scores.items()}})
            row = row | {"input": [{"role": "user", "content": "Grade this."}], "output": "A"}
            self._put(root, f"{root}-j", [f"{root}-s"], row | {"span_attributes": scorer | {"type": "llm"}})

    def _put(self, root, span_id, parents, row):
        ids = {"id": f"row-{span_id}", "span_id": span_id, "root_span_id": root, "span_parents": parents}
        self._merge(ids | row)

    def _merge(self, sent):
        row = self.rows.setdefault(sent["id"], {"project_id": PROJECT["id"], "org_id": ORGANIZATION["id"]})
        for key, value in sent.items():
            if not key.startswith("_"):
                row[key] = (row.get(key) or {}) | value if isinstance(value, dict) else value
        row |= {"is_root": not row.get("span_parents"), "log_id": "g", "_xact_id": "1"}

    def answer(self, request):
        if request.headers.get("authorization") != f"Bearer {KEY}":
            return Reply({"Message": "Invalid API key"}, 401)
        match request.method, request.path:
            case "POST", "/btql":
                return self._query(request.json["query"])
            case "GET", "/v1/project":
                names = request.query.get("project_name", [PROJECT["name"]])
                ids = request.query.get("ids", [PROJECT["id"]])
                return Reply(
                    {"objects": [PROJECT] if PROJECT["name"] in names and PROJECT["id"] in ids else []}
                )
            case "GET", path if path == f"/v1/organization/{ORGANIZATION['id']}":
                return Reply(ORGANIZATION)
            case "POST", "/v1/project":
                return Reply(PROJECT)
            case "POST", "/api/apikey/login":
                return Reply({"org_info": [ORGANIZATION | {"api_url": self.url, "proxy_url": self.url}]})
            case "POST", "/logs3":
                packed = request.headers.get("content-encoding") == "gzip"
                for row in json.loads(gzip.decompress(request.body) if packed else request.body)["rows"]:
                    self._merge(row)
                return Reply({})
        return Reply({"Message": "Not found"}, 404)

    def _query(self, query):
        source = query["from"]
        if (source["name"]["name"], source["args"][0]["value"]) != (["project_logs"], PROJECT["id"]):
            return Reply({"Message": "No such object"}, 403)
        if query["limit"] > 1000:
            return Reply({"Message": "The limit is too high"}, 400)
        rows = [row for row in self.rows.values() if _value(query["filter"], row)]
        rows.sort(key=lambda row: datetime.fromisoformat(row["created"]), reverse=True)
        if query["select"] != [{"op": "star"}]:
            rows = [{each["alias"]: _value(each["expr"], row) for each in query["select"]} for row in rows]
        elif any(row["root_span_id"] in self.oversized for row in rows):
            return Reply({"Message": "The response is too large"}, 413)
        rows, cursor = self.page(rows, query.get("cursor"), query["limit"])
        # A cursor names the last row, so the last page that has rows has one too.
        cursor = cursor or (rows and str(len(self.rows)))
        return Reply({"data": rows} | ({"cursor": cursor} if cursor else {}))


def _value(expression, row):
    match expression:
        case {"op": "literal", "value": value}:
            return value
        case {"op": "ident", "name": path}:
            for name in path:
                row = row.get(name) if isinstance(row, dict) else None
            return row
        case {"op": "and" | "or" as joint, "children": children}:
            return (all if joint == "and" else any)(_value(child, row) for child in children)
        case {"op": "isnull" | "isnotnull" as test, "expr": inner}:
            return (_value(inner, row) is None) is (test == "isnull")
        case {"op": "includes", "haystack": haystack, "needle": needle}:
            return _value(needle, row) in (_value(haystack, row) or ())
    have, wanted = _value(expression["left"], row), _value(expression["right"], row)
    return have is not None and _COMPARISONS[expression["op"]](have, wanted)
