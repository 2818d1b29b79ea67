"""A small project folder that tests run experiments in."""

import json
from copy import deepcopy

import yaml

PROMPT = "You are a helpful support agent."
LOOKUP = {
    "type": "function",
    "function": {
        "name": "lookup",
        "description": "Find an order.",
        "parameters": {"type": "object", "properties": {"order": {"type": "integer"}}},
    },
}


def trace(number, *, tool=False, **fields):
    call = {
        "id": "c1",
        "type": "function",
        "function": {"name": "lookup", "arguments": f'{{"order": {number}}}'},
    }
    used = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": f'{{"status": "shipped-{number}"}}'},
    ]
    messages = [
        {"role": "system", "content": PROMPT},
        {"role": "user", "content": f"question {number}"},
        *used * tool,
        {"role": "assistant", "content": f"Recorded answer {number}"},
    ]
    record = {"trace_id": f"t{number}", "model": "claude-haiku-4-5", "messages": messages}
    return record | ({"tools": [LOOKUP]} if tool else {}) | fields


def merged(base, more):
    """`more` laid over `base`, section by section. `None` removes a key."""
    result = deepcopy(base)
    for key, value in more.items():
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else value
    return {key: value for key, value in result.items() if value is not None}


class Experiment:
    """By default 20 one-call traces, the builtin runner, the built-in judge and a harmless new prompt."""

    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "whatifd.config.yaml"
        self.config = {
            "experiment_shape": "regression_check",
            "source": {"adapter": "file", "path": "traces.jsonl"},
            "change": {"system_prompt": "You are a kind support agent."},
        }
        self.traces(trace(number) for number in range(20))

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        # Python would take it for the old file, if that had the same size and was written in the same second.
        for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
            compiled.unlink(missing_ok=True)
        return path

    def traces(self, records):
        self.write("traces.jsonl", "".join(json.dumps(record) + "\n" for record in records))

    def set(self, **sections):
        self.config = merged(self.config, sections)
        return self.write(self.path.name, yaml.safe_dump(self.config))

    def run(self, *, resume=False, **sections):
        from whatifd import run_experiment

        return run_experiment(self.set(**sections), resume=resume)


def codes(report):
    return {finding.code for finding in report.decision_findings}


def finding(report, code):
    return next(finding for finding in report.decision_findings if finding.code == code)
