"""Small agents and their traces."""

import json

from whatifd.config import load_config
from whatifd.impact.run import open_impact
from whatifd.traces.trace import Trace


def tool(name, properties=None, required=(), description="", **keywords):
    schema = {"type": "object", "properties": properties or {}, "required": list(required), **keywords}
    return {"name": name, "description": description, "input_schema": schema}


def turn(*calls, ask="Hello", answer="Done.", result="ok", is_error=False):
    """One turn's messages. A call is a name and its arguments."""
    messages = [{"role": "user", "content": ask}]
    for name, arguments in calls:
        function = {"name": name, "arguments": json.dumps(arguments)}
        messages += [
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": "c", "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": "c", "content": result, "is_error": is_error},
        ]
    return [*messages, {"role": "assistant", "content": answer}]


def trace(trace_id, *turns, system=None, **fields):
    messages = [{"role": "system", "content": system}] if system else []
    return {
        "trace_id": trace_id,
        "messages": messages + [m for one in turns or [turn()] for m in one],
        **fields,
    }


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = value if path.suffix == ".jsonl" else [value]
    path.write_text(
        value if isinstance(value, str) else "".join(json.dumps(v) + "\n" for v in lines), encoding="utf-8"
    )
    return path


def assessor(folder, candidate, baseline=None, *, config=None, **settings):
    settings["manifest"] = (
        candidate if isinstance(candidate, str) else str(write(folder / "new.json", candidate))
    )
    if baseline:
        settings["baseline"] = (
            baseline if isinstance(baseline, str) else str(write(folder / "old.json", baseline))
        )
    path = write(
        folder / "agent.config.yaml",
        {"source": {"path": "traces.jsonl"}, "impact": settings, **(config or {})},
    )
    return open_impact(load_config(path))


def assess(folder, candidate, baseline=None, traces=(), **settings):
    return assessor(folder, candidate, baseline, **settings).report(Trace(**fields) for fields in traces)


def severities(report):
    return {row.trace_id: row.severity for row in report.traces}
