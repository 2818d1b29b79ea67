"""The workload through Inspect's `eval()`. The argument, if any, is `max_connections`."""

import json
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser
from inspect_ai.scorer import model_graded_qa

traces = [json.loads(line)["messages"] for line in Path("traces.jsonl").read_text("utf-8").splitlines()]
new = json.loads(Path("builtin.yaml").read_text("utf-8"))["change"]["system_prompt"]
samples = [
    Sample(
        [ChatMessageSystem(content=prompt), ChatMessageUser(content=user["content"])],
        target=answer["content"],
    )
    for system, user, answer in traces
    for prompt in (system["content"], new)
]
(log,) = inspect_ai.eval(
    inspect_ai.Task(samples, scorer=model_graded_qa()),
    model="anthropic/claude-haiku-4-5",
    max_connections=int(sys.argv[1]) if sys.argv[1:] else None,
)
assert log.results.completed_samples == len(samples)
