"""Reading each tracer's format, beside a bare `json.loads` loop over the same file.

`python -m benchmarks.formats --large` selects from a 2 GB export instead.
"""

import json
import re
import sys
import tempfile
from itertools import count
from pathlib import Path

from benchmarks.timing import WHATIFD, row, timed
from tests.traces.formats.dialects import DIALECTS
from tests.traces.formats.samples import SAMPLES
from tests.traces.formats.scenario import RECORDED
from tests.traces.formats.test_langfuse import ROWS

BARE = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"
SELECT = """import sys
from whatifd.config import load_config
from whatifd.traces.adapters import open_sample
selection = {"baseline_cohort": {"limit": 200, "filter": "all"}}
config = {"experiment_shape": "regression_check", "source": {"path": sys.argv[1]}, "selection": selection}
assert len(open_sample(load_config(config)).take("baseline", 200)) == 200
"""
IDS = re.compile(r'("(?:id|traceId|trace_id|parent_run_id|parentObservationId|root_span_id)": ")')


def samples():
    yield "OpenInference in OTLP", (RECORDED / "openinference.jsonl").read_text("utf-8")
    yield "Langfuse rows", "".join(json.dumps(record) + "\n" for record in ROWS)
    yield "LangSmith runs", (RECORDED / "langsmith.jsonl").read_text("utf-8")
    for name in ("Braintrust", "Datadog", "MLflow"):
        yield f"{name} spans", (RECORDED / f"{name.lower()}.jsonl").read_text("utf-8")
    yield "Opik spans", "".join(json.dumps(record) + "\n" for record in SAMPLES["opik"])
    for dialect in ("openai", "anthropic"):
        yield f"{dialect} transcripts", json.dumps({"id": "t", "messages": DIALECTS[dialect]}) + "\n"


def write(path, sample, *, traces=None, size=None):
    """Copies of a trace under ids of their own, up to a number or a size. Returns the number."""
    pieces = IDS.sub("\\1\0", sample).split("\0")
    with path.open("w", encoding="utf-8") as file:
        for number in count(1):
            file.write(f"{number}-".join(pieces))
            if number == traces or (size and number % 100 == 0 and file.tell() >= size):
                break
    return number


def main(*, large=False):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "traces.jsonl")
        for name, sample in list(samples())[: 1 if large else None]:
            traces = write(path, sample, size=2e9 if large else 1e8)
            size = f"{traces:,} traces, {path.stat().st_size / 1e6:,.0f} MB"
            row(f"{name}: json.loads of {size}", timed([sys.executable, "-c", BARE, path]))
            row(f"{name}: select 200", timed([sys.executable, "-c", SELECT, path]))
            if not large:
                row(f"{name}: whatifd traces", timed([WHATIFD, "traces", path], cwd=folder))


if __name__ == "__main__":
    main(large="--large" in sys.argv)
