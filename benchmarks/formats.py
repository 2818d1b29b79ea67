"""Reading each tracer's format with `whatifd traces`, beside a bare `json.loads` loop over the same file."""

import json
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import WHATIFD, row, timed
from tests.traces.formats.dialects import DIALECTS
from tests.traces.formats.scenario import RECORDED
from tests.traces.formats.test_langfuse import ROWS

BARE = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"
IDS = re.compile(r'("(?:id|traceId|trace_id|parent_run_id|parentObservationId)": ")')


def samples():
    yield "Langfuse rows", "".join(json.dumps(record) + "\n" for record in ROWS)
    yield "OpenInference in OTLP", (RECORDED / "openinference.jsonl").read_text("utf-8")
    yield "LangSmith runs", (RECORDED / "langsmith.jsonl").read_text("utf-8")
    for dialect in ("openai", "anthropic"):
        yield f"{dialect} transcripts", json.dumps({"id": "t", "messages": DIALECTS[dialect]}) + "\n"


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "traces.jsonl")
        for name, sample in samples():
            for count in (100, 10_000):
                with path.open("w", encoding="utf-8") as file:
                    file.writelines(IDS.sub(rf"\g<1>{number}-", sample) for number in range(count))
                row(f"{name}, {count:,} traces", timed([WHATIFD, "traces", path], cwd=folder))
            row(
                f"json.loads of those {path.stat().st_size / 1e6:.0f} MB",
                timed([sys.executable, "-c", BARE, path]),
            )


if __name__ == "__main__":
    main()
