"""`run_pipeline` on many deltas, as a whole process: `python -m benchmarks.verdict`."""

import sys

from benchmarks.timing import row, timed

SCRIPT = """
import random
from whatifd import Scores, Trace, run_pipeline
rng = random.Random(0)
traces = [Trace(trace_id=f"t{{i}}", {fields}) for i in range({count})]
report = run_pipeline(traces, {delta_fn})
assert report.cohort_results[-1].selected == {count}
"""
CONTINUOUS = "lambda t: rng.uniform(-0.2, 0.2)"
WORK = {
    "tied deltas": ("", "lambda t: rng.choice((-0.25, 0, 0, 0.25))"),
    "continuous deltas": ("", CONTINUOUS),
    "continuous scores": (
        "",
        "lambda t: Scores(recorded=rng.random(), control=rng.random(), candidate=rng.random())",
    ),
    "sessions and 20 tags": ("session_id=f's{rng.randrange(i + 1)}', tags=[f'tag{i % 20}']", CONTINUOUS),
    "async deltas": ("", "lambda t: __import__('asyncio').sleep(0, rng.uniform(-0.2, 0.2)), concurrency=32"),
    "a tenth raising": ("", "lambda t: 0 / (rng.random() > 0.1)"),
}


def main():
    for name, (fields, delta_fn) in WORK.items():
        for count in (40, 10_000, 100_000):
            script = SCRIPT.format(count=count, fields=fields, delta_fn=delta_fn)
            row(f"run_pipeline, {count:,} traces, {name}", timed([sys.executable, "-c", script]))


if __name__ == "__main__":
    main()
