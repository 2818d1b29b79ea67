"""The workload through the whatifd 0.3.0 package's `run_pipeline`, which replays one prompt only.

With a number as the argument, it decides on that many ready deltas and calls no model.
"""

import json
import random
import sys
from pathlib import Path
from unittest.mock import MagicMock

from whatifd.adapters.stub import StubTraceSource, StubTraceSpec

from whatifd.pipeline import run_pipeline
from whatifd.types.manifest import RunManifest
from whatifd.types.policy import DecisionPolicy, TrustFloor

if sys.argv[1:]:
    questions = ["hi"] * int(sys.argv[1])

    def delta(trace):
        return random.uniform(-0.2, 0.2)
else:
    import anthropic

    client = anthropic.Anthropic()
    lines = Path("traces.jsonl").read_text("utf-8").splitlines()
    questions = [json.loads(line)["messages"][1]["content"] for line in lines]
    new = json.loads(Path("builtin.yaml").read_text("utf-8"))["change"]["system_prompt"]

    def ask(system, content):
        messages = [{"role": "user", "content": content}]
        reply = client.messages.create(
            model="claude-haiku-4-5", system=system, messages=messages, max_tokens=512
        )
        return reply.content[0].text

    def delta(trace):
        return json.loads(ask("Grade this.", ask(new, questions[int(trace.trace_id)])))["score"] - 1.0


specs = [StubTraceSpec(str(number), text, "Recorded", "baseline") for number, text in enumerate(questions)]
floor, policy, now = TrustFloor(), DecisionPolicy(), "2027-01-01T00:00:00Z"
# The mocks stand for records that it only copies into its report.
runtime = RunManifest(
    "bench",
    now,
    now,
    0,
    "0.3.0",
    "0" * 64,
    0,
    "stub",
    "bench",
    floor,
    policy,
    MagicMock(),
    experiment_shape="regression_check",
)
report = run_pipeline(
    StubTraceSource(specs),
    delta_fn=delta,
    floor=floor,
    policy=policy,
    runtime=runtime,
    methodology=MagicMock(),
    cache_summary=MagicMock(),
)
assert report.cohort_results[-1].scored == len(specs)
