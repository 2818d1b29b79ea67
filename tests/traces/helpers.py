import json
from datetime import UTC, datetime, timedelta

from whatifd.config import load_config
from whatifd.traces.adapters import iter_traces

CALL = {"id": "c1", "type": "function", "function": {"name": "lookup", "arguments": '{"order": 7}'}}
CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Where is order 7?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "name": "lookup", "content": '{"status": "sent"}'},
    {"role": "assistant", "content": "It was sent."},
]


def ago(**length):
    return (datetime.now(UTC) - timedelta(**length)).isoformat()


def trace(number, **fields):
    return {"trace_id": f"t{number}", "input": f"question {number}", "output": "answer", **fields}


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def configured(source, baseline=None, failure=None, *, limit=30, **selection):
    """A regression check, or with `failure` (a filter, or "" for the default) a rescue."""
    selection["baseline_cohort"] = {"filter": baseline, "limit": limit}
    if failure is not None:
        selection["failure_cohort"] = {"filter": failure}
    return load_config(
        {
            "experiment_shape": "regression_check" if failure is None else "failure_rescue",
            "source": source if isinstance(source, dict) else {"path": str(source)},
            "selection": selection,
        }
    )


def read(path, **source):
    return list(iter_traces(configured({"path": str(path), **source})))


def ids(traces):
    return [found.trace_id for found in traces]
