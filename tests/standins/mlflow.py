"""A loopback MLflow, for the tests that cannot wait for a real server. `nox -s mlflow` runs a real one."""

import base64
import json
import operator
import re
from datetime import datetime

from tests.standins.server import Reply
from tests.standins.tracer import Tracer, as_text, iso

TOKEN = "mlflow-token-0123456789"
EXPERIMENT = {"experiment_id": "7", "name": "shop"}
EVALUATION_RUN = "run-of-an-evaluation"
_CONDITION = re.compile(r"(\w+)\.(`[^`]+`|\w+) (\S+) ('[^']*'|\((?:'[^']*'(?:, )?)+\)|-?[\d.]+)(?: AND |$)")
_ORDER = {">=": operator.ge, "<=": operator.le, "<": operator.lt}
_MISSING = Reply({"error_code": "RESOURCE_DOES_NOT_EXIST"}, 404)


class MLflow(Tracer):
    """With `in_files`, spans are artifacts, as they are on servers before 3.5 and for older clients."""

    def __init__(self, *traces, in_files=False, **options):
        self.traces, self.in_files = {}, in_files
        super().__init__(*traces, **options)

    @property
    def env(self):
        return {
            "MLFLOW_TRACKING_URI": self.url,
            "MLFLOW_TRACKING_TOKEN": TOKEN,
            "MLFLOW_EXPERIMENT_NAME": "shop",
        }

    def record(self, trace, steps):
        (start, root), spans = steps[0], []
        facts = {"mlflow.trace.session": "session_id", "environment": "environment", "release": "release"}
        tags = dict(tag.partition(":")[::2] for tag in trace.get("tags", ())) | {
            "mlflow.traceName": root.name
        }
        info = {
            "trace_id": trace["trace_id"],
            "request_time": iso(start),
            "state": "OK",
            "tags": tags | ({} if self.in_files else {"mlflow.trace.spansLocation": "TRACKING_STORE"}),
            "trace_metadata": {k: trace[v] for k, v in facts.items() if trace.get(v)}
            | trace.get("metadata", {}),
            "assessments": [
                {"assessment_name": name, "feedback": {"value": value}, "valid": True}
                for name, value in trace.get("scores", {}).items()
            ],
        }
        for number, (time, step) in enumerate(steps):
            kind = {"agent": "AGENT", "model": "CHAT_MODEL", "tool": "TOOL"}[step.kind]
            stated = {"spanType": kind, "spanInputs": step.input, "spanOutputs": step.output}
            if step.kind == "model":
                stated |= {"llm.model": trace.get("model"), "chat.tools": trace.get("tools")}
            spans.append(
                {
                    "span_id": _id(number),
                    "parent_span_id": _id(0) if number else None,
                    "name": step.name,
                    "start_time_unix_nano": round(time.timestamp() * 1e6) * 1000,
                    "status": {
                        "code": f"STATUS_CODE_{'ERROR' if step.error else 'OK'}",
                        "message": step.error,
                    },
                    "attributes": {f"mlflow.{k}": json.dumps(v) for k, v in stated.items() if v is not None},
                }
            )
        self.traces[trace["trace_id"]] = {"trace_info": info, "spans": spans}

    def answer(self, request):
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return Reply(b"You are not authenticated.", 401)
        route, query = request.path.partition("/mlflow/")[2], request.query
        if route == "experiments/search":
            return Reply({"experiments": [EXPERIMENT]})
        if route in ("experiments/get", "experiments/get-by-name"):
            is_known = query in ({"experiment_name": ["shop"]}, {"experiment_id": ["7"]})
            return Reply({"experiment": EXPERIMENT}) if is_known else _MISSING
        if route == "runs/search":
            return Reply({"runs": [{"info": {"run_id": EVALUATION_RUN}}]})
        if route == "traces/search":
            return self._search(request.json)
        ids = query.get("trace_ids") or query.get("request_id", [])
        found = [self.traces[trace_id] for trace_id in ids if trace_id not in self.oversized]
        if route == "traces/batchGet":  # It leaves out a trace of which it lacks some spans.
            return Reply({"traces": found} if found else {})
        return Reply({"spans": found[0]["spans"]}) if found else _MISSING

    def _search(self, body):
        if _CONDITION.sub("", body["filter"]) or body["max_results"] > 500:
            return Reply({"error_code": "INVALID_PARAMETER_VALUE"}, 400)
        traces = list(self.traces.values())
        for group, key, test, wanted in _CONDITION.findall(body["filter"]):
            traces = [
                t for t in traces if any(_holds(v, test, wanted) for v in _values(t, group, key.strip("`")))
            ]
        infos = sorted((t["trace_info"] for t in traces), key=lambda info: info["request_time"], reverse=True)
        infos, token = self.page(infos, body.get("page_token"), body["max_results"])
        return Reply({key: value for key, value in (("traces", infos), ("next_page_token", token)) if value})


def _id(number):
    return base64.b64encode(number.to_bytes(8)).decode()


def _values(trace, group, key):
    info = trace["trace_info"]
    if group in ("tag", "metadata"):
        return [v for k, v in info["tags" if group == "tag" else "trace_metadata"].items() if k == key]
    if group == "feedback":
        return [a["feedback"]["value"] for a in info["assessments"] if a["assessment_name"] == key]
    if key == "timestamp_ms":
        return [round(datetime.fromisoformat(info["request_time"]).timestamp() * 1000)]
    if key == "text" or group == "span":
        return [span["name"] if group == "span" else json.dumps(span) for span in trace["spans"]]
    return [{"request_id": info["trace_id"], "name": info["tags"]["mlflow.traceName"]}[key]]


def _holds(have, test, wanted):
    if test in _ORDER:
        return type(have) in (int, float) and _ORDER[test](have, float(wanted))
    if test.endswith("LIKE"):
        pattern = ".*".join(map(re.escape, wanted.strip("'").split("%")))
        return re.fullmatch(pattern, as_text(have), re.IGNORECASE | re.DOTALL)
    return f"'{have}'" in wanted
