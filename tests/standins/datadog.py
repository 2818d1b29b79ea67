"""A loopback Datadog LLM Observability: the span search of its export API, and the SDK's intake.

It is written from Datadog's documentation and its clients' models. No real Datadog has been compared with it.
"""

import json
import operator
import re
from datetime import datetime

from tests.standins.server import Reply
from tests.standins.tracer import Tracer, as_text

APP = "shop"
KEYS = {"DD_API_KEY": "dd-api-0123456789", "DD_APP_KEY": "dd-app-0123456789"}
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_VALUE = rf'{_QUOTED}|[^\s()"]+'
_TERM = re.compile(rf"\s*(?:(@?[\w./-]+):)?(?:\(((?:{_VALUE})(?: OR (?:{_VALUE}))*)\)|({_VALUE}))")
_ORDER = {">=": operator.ge, "<=": operator.le}


class Datadog(Tracer):
    def __init__(self, *traces, **options):
        self.spans = []
        super().__init__(*traces, **options)

    @property
    def env(self):
        return {"DD_SITE": self.url, "DD_LLMOBS_ML_APP": APP, **KEYS}

    def record(self, trace, steps):
        facts = {"env": "environment", "version": "release", "session_id": "session_id"}
        tags = [f"{tag}:{trace.get(key) or ''}" for tag, key in facts.items()]
        tags += [f"ml_app:{APP}", "language:python", "error:0", *trace.get("tags", ())]
        for number, (time, step) in enumerate(steps):
            span = {
                "trace_id": trace["trace_id"],
                "span_id": f"{trace['trace_id']}-{number}",
                "parent_id": f"{trace['trace_id']}-0" if number else "undefined",
                "name": step.name,
                "span_kind": {"model": "llm"}.get(step.kind, step.kind),
                "ml_app": trace.get("ml_app", APP),
                "start_ns": round(time.timestamp() * 1e6) * 1000,
                "duration": 1000.0,
                "status": "error" if step.error else "ok",
                "tags": tags,
                "input": {"value": as_text(step.input) or ""},
                "output": {"value": as_text(step.output) or ""},
                "metadata": {} if number else trace.get("metadata") or {},
            }
            if step.kind == "model":
                functions = [tool["function"] for tool in trace.get("tools") or ()]
                span |= {
                    "model_name": trace.get("model") or "custom",
                    "input": {"messages": list(map(_message, step.input))},
                    "output": {"messages": [_message(step.output)]},
                    "tool_definitions": [
                        {"name": f["name"], "description": f["description"], "schema": f["parameters"]}
                        for f in functions
                    ],
                }
            self.spans.append(span)
        for name, value in (trace.get("scores") or {}).items():
            _evaluate(span, name, value)

    def answer(self, request):
        if request.headers.get("dd-api-key") != KEYS["DD_API_KEY"]:
            return Reply({"errors": ["Forbidden"]}, 403)
        if request.path.endswith("/api/v2/llmobs"):
            self.spans += [_exported(span) for event in request.json for span in event["spans"]]
            return Reply({}, 202)
        if request.path.endswith("/eval-metric"):
            for metric in request.json["data"]["attributes"]["metrics"]:
                [span] = [s for s in self.spans if s["span_id"] == metric["join_on"]["span"]["span_id"]]
                _evaluate(span, metric["label"], metric[f"{metric['metric_type']}_value"])
            return Reply({}, 202)
        if request.headers.get("dd-application-key") != KEYS["DD_APP_KEY"]:
            return Reply({"errors": ["Forbidden"]}, 403)
        if request.path != "/api/v2/llm-obs/v1/spans/events/search":
            return Reply({"errors": ["Not found"]}, 404)
        return self._search(**request.json["data"]["attributes"])

    def _search(self, filter, page, sort):
        if _TERM.sub("", filter["query"]) or page["limit"] > 5000:
            return Reply({"errors": ["Invalid query"]}, 400)
        start, end = (datetime.fromisoformat(filter[key]).timestamp() * 1e9 for key in ("from", "to"))
        spans = [span for span in self.spans if start <= span["start_ns"] <= end]
        for key, several, one in _TERM.findall(filter["query"]):
            wanted = {
                re.sub(r"\\(.)", r"\1", v[1:-1]) if v[0] == '"' else v
                for v in re.findall(_VALUE, several or one)
                if v != "OR"
            }
            spans = [span for span in spans if _matches(span, key, wanted)]
        spans.sort(key=lambda span: span["start_ns"], reverse=sort == "-timestamp")
        late = "@trace_id" in filter["query"] and any(s["trace_id"] in self.oversized for s in spans)
        spans, after = self.page(spans[:1] if late else spans, page.get("cursor"), page["limit"])
        meta = {"elapsed": 1, "request_id": "r", "status": "timeout" if late else "done"}
        data = [{"id": span["span_id"], "type": "span", "attributes": span} for span in spans]
        return Reply({"data": data, "meta": meta | {"page": {"after": after} if after else None}})


def _matches(span, key, wanted):
    if not key:
        return any(text.lower() in json.dumps([span["input"], span["output"]]).lower() for text in wanted)
    if not key.startswith("@"):
        return any(f"{key}:{value}" in span["tags"] for value in wanted)
    have = span
    for name in key[1:].split("."):
        have = have.get(name) if isinstance(have, dict) else None
    if have is None or as_text(have) in wanted:
        return have is not None
    first = next(iter(wanted))
    if first.startswith("*"):
        return as_text(have).endswith(first[1:])
    return first[:2] in _ORDER and _ORDER[first[:2]](have, float(first[2:]))


def _evaluate(span, name, value):
    kind = {bool: "boolean", str: "categorical"}.get(type(value), "score")
    span.setdefault("evaluation", {})[name] = {"eval_metric_type": kind, "value": value, "status": "OK"}


def _message(message):
    if message["role"] == "tool":
        result = {"result": message["content"], "tool_id": message["tool_call_id"], "type": "tool_result"}
        return {"role": "tool", "content": "", "tool_results": [result]}
    calls = [
        {
            "name": c["function"]["name"],
            "arguments": json.loads(c["function"]["arguments"]),
            "tool_id": c["id"],
        }
        for c in message.get("tool_calls") or ()
    ]
    return {"role": message["role"], "content": message["content"] or ""} | (
        {"tool_calls": calls} if calls else {}
    )


def _exported(sent):
    """A span that the SDK sent, with the fields that the export API documents."""
    meta, tags = sent["meta"], dict(tag.partition(":")[::2] for tag in sent["tags"])
    kept = ("trace_id", "span_id", "parent_id", "name", "start_ns", "status", "tags", "metrics")
    lifted = ("input", "output", "metadata", "model_name", "model_provider", "tool_definitions")
    return {
        **{key: sent[key] for key in kept},
        **{key: meta[key] for key in lifted if key in meta},
        "span_kind": meta["span"]["kind"],
        "ml_app": tags["ml_app"],
        "duration": float(sent["duration"]),
    }
