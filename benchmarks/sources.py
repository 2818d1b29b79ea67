"""Selecting from and searching 1,000,000 traces, beside a bare `json.loads` loop; and Langfuse requests."""

import json
import os
import random
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.timing import row, timed
from tests.standins.langfuse import Langfuse
from whatifd.config import load_config
from whatifd.traces.adapters import open_sample

FILTER = "score-above:0.8,since:7d"
LOOP = "import json, sys\nfor line in open(sys.argv[1], encoding='utf-8'): json.loads(line)"
CONFIG = f"""
import sys
from whatifd.config import load_config
from whatifd.traces.adapters import open_sample
config = load_config({{
    "experiment_shape": "regression_check",
    "source": {{"path": sys.argv[1]}},
    "selection": {{"baseline_cohort": {{"limit": 200, "filter": "{FILTER}"}}}},
}})
"""
SELECT = CONFIG + 'assert len(open_sample(config).take("baseline", 200)) == 200'
SEARCH = f"""{CONFIG}
from whatifd.traces.search import open_search
with open_search(config) as search:
    for rule in ("Refund an order that is late.", "Name the day in the week.", "Say how many days it takes."):
        assert len(search.fetch(hit.trace_id for hit in search.like([rule], 8))) == 8
"""


def traces(count, *, tool_calls, score=random.random):
    now = datetime.now(UTC)
    for number in range(count):
        messages = [
            {"role": "system", "content": "You are a support agent. Look an order up before you answer."},
            {"role": "user", "content": f"Where is my order {number}? It should have come last week."},
        ]
        for step in range(tool_calls):
            function = {"name": "find_order", "arguments": json.dumps({"order": number})}
            result = json.dumps({"order": number, "status": "sent", "carrier": "post", "days": 3})
            messages += [
                {
                    "role": "assistant",
                    "tool_calls": [{"id": f"c{step}", "type": "function", "function": function}],
                },
                {"role": "tool", "tool_call_id": f"c{step}", "content": result},
            ]
        yield {
            "trace_id": f"{random.getrandbits(128):032x}",
            "timestamp": (now - timedelta(days=6.9 * random.random())).isoformat(),
            "session_id": f"s{number // 3}",
            "tags": ["web"],
            "scores": {"quality": round(score(), 2)},
            "model": "anthropic/claude-haiku-4-5",
            "messages": [
                *messages,
                {"role": "assistant", "content": "It is on its way, and takes three days."},
            ],
        }


def files():
    for count, tool_calls in ((250_000, 1), (1_000_000, 1), (100_000, 20)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "traces.jsonl"
            with path.open("w", encoding="utf-8") as file:
                file.writelines(json.dumps(trace) + "\n" for trace in traces(count, tool_calls=tool_calls))
            size = f"{count:,} traces, {path.stat().st_size / 1e6:,.0f} MB"
            row(f"json.loads loop, {size}", timed([sys.executable, "-c", LOOP, path]))
            row(f"select 200, {size}", timed([sys.executable, "-c", SELECT, path]))
            row(f"index and 3 searches, {size}", timed([sys.executable, "-c", SEARCH, path]))


def requests():
    selection = {"baseline_cohort": {"limit": 40, "filter": FILTER}}
    source = {"adapter": "langfuse"}
    config = load_config({"experiment_shape": "regression_check", "source": source, "selection": selection})
    for count in (600, 100_000):
        with Langfuse(traces(count, tool_calls=1, score=lambda: 0.9)) as server:
            os.environ.pop("LANGFUSE_HOST", None)
            os.environ.update(server.env)
            taken = open_sample(config).take("baseline", 40)
            print(f"| select {len(taken)} of {count:,}, stand-in | {len(server.requests)} requests | | |")


def main():
    random.seed(0)
    files()
    requests()


if __name__ == "__main__":
    main()
