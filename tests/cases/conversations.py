"""Traces of several turns, and reading a file of cases back."""

import json

from tests.project import LOOKUP, PROMPT
from whatifd.config import load_config
from whatifd.traces.adapters import iter_traces
from whatifd.traces.native import NativeReader


def calling(arguments, result, call_id="c1"):
    function = {"name": "lookup", "arguments": json.dumps(arguments)}
    return [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": call_id, "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": call_id, "content": json.dumps(result)},
    ]


def conversation(name, turns=3, **fields):
    messages = [{"role": "system", "content": PROMPT}]
    for turn in range(turns):
        messages += [
            {"role": "user", "content": f"{name} question {turn}"},
            *calling({"order": turn}, {"status": f"shipped-{turn}"}, f"c{turn}"),
            {"role": "assistant", "content": f"{name} answer {turn}"},
        ]
    return {"trace_id": name, "model": "claude-haiku-4-5", "messages": messages, "tools": [LOOKUP]} | fields


def as_trace(record):
    return NativeReader({}).read(record)


def read(path):
    return list(iter_traces(load_config({"source": {"path": str(path)}})))
