"""List-price dollars for a verdict on the airline transcripts: `python -m benchmarks.dollars [COMMAND]`.

COMMAND is another installation's `whatifd`. The stand-in bills caching as Anthropic documents it. Its agent
makes the recorded tool calls and words each answer anew, and its judge passes them all.
"""

import json
import os
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

from benchmarks.timing import WHATIFD
from tests.standins.anthropic import grade, is_judge
from tests.standins.caching import CachingAnthropic
from tests.transcripts import repeater

DATA = Path(__file__).parents[2] / "shared" / "data" / "transcripts"
DOLLARS_PER_MILLION = {"claude-haiku-4-5": 1, "claude-sonnet-4-6": 3}
REASONING = "The agent keeps to what the tools returned, and asks for what it lacks. " * 3


def measure(command, rows, model, seed):
    repeat, numbers = repeater([row["traj"] for row in rows]), count()

    def agent(body):
        answer = repeat(body)
        return f"{answer} ({next(numbers)})" if isinstance(answer, str) else answer

    config = {
        "experiment_shape": "regression_check",
        "source": {"path": "traces.jsonl"},
        "target": {"model": model, "tools_file": str(DATA / "tau1_airline_tools.json")},
        "scorer": {"judge_model_id": model},
        "selection": {"seed": seed, "baseline_cohort": {"limit": 20, "max_limit": 320}},
        "change": {"prompt_edits": [{"find": "which is 30 dollars", "replace": "which costs 30 dollars"}]},
        "budget": {"max_model_calls": 10_000},
    }
    with CachingAnthropic(agent, lambda _: grade(1, REASONING), latency_s=0.2) as api:
        with tempfile.TemporaryDirectory() as name:
            with (Path(name) / "traces.jsonl").open("w", encoding="utf-8") as file:
                for row in rows:
                    ids = {"trace_id": f"{row['task_id']}-{row['trial']}", "session_id": str(row["task_id"])}
                    print(json.dumps(ids | {"messages": row["traj"]}), file=file)
            (Path(name) / "whatifd.config.yaml").write_text(json.dumps(config), encoding="utf-8")
            ran = subprocess.run([command, "fork"], cwd=name, env=os.environ | api.env, capture_output=True)
        if ran.returncode:
            raise RuntimeError(
                f"{command} exited {ran.returncode}:\n{ran.stdout.decode()}{ran.stderr.decode()}"
            )
        price = DOLLARS_PER_MILLION[model] / 1e6
        return len(api.bills), api.cost(lambda body: not is_judge(body)) * price, api.cost(is_judge) * price


def main(command=WHATIFD):
    if not DATA.is_dir():
        print("The airline transcripts are not beside the checkout.")
        return
    rows = json.loads((DATA / "tau1_airline_gpt-4o_4trials.json").read_text(encoding="utf-8"))
    for model in DOLLARS_PER_MILLION:
        runs = [measure(command, rows, model, seed) for seed in range(3)]
        calls, agent, judge = (sum(column) / len(runs) for column in zip(*runs, strict=True))
        print(f"| {model} | {calls:.0f} calls | replays ${agent:.2f} | judge ${judge:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
