"""`whatifd impact` on copies of the 200 airline transcripts: python -m benchmarks.impact [SIZE...]"""

import copy
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import WHATIFD, row, timed

DATA = Path(__file__).parents[2] / "shared" / "data" / "transcripts"


def write_traces(path, runs, tools, size):
    """Each copy records its model and tools, and has a time of its own in the prompt."""
    with path.open("w", encoding="utf-8") as file:
        for number in range(size):
            run = runs[number % len(runs)]
            system, *rest = run["traj"]
            system = system | {"content": system["content"].replace("15:00:00", f"second {number}")}
            trace = {"trace_id": f"t{number}", "model": "gpt-4o", "tools": tools, "messages": [system, *rest]}
            file.write(json.dumps(trace | {"scores": {"reward": run["reward"]}}) + "\n")


def candidates(old):

    removed = old | {"tools": [t for t in old["tools"] if t["function"]["name"] != "cancel_reservation"]}
    everything = copy.deepcopy(removed) | {"model": "anthropic/claude-haiku-4-5"}
    everything["system_prompt"] = old["system_prompt"].replace("The refund will go to", "Pay nothing to")
    for tool in everything["tools"]:
        tool["function"]["parameters"]["maxProperties"] = 4
    return {"a tool removed": removed, "the model, the prompt and every schema changed": everything}


def main():
    if not DATA.is_dir():
        print("The public data sets are not beside the checkout.")
        return
    runs = json.loads((DATA / "tau1_airline_gpt-4o_4trials.json").read_text(encoding="utf-8"))
    tools = json.loads((DATA / "tau1_airline_tools.json").read_text(encoding="utf-8"))
    prompt = (DATA / "tau1_airline_system_prompt.md").read_text(encoding="utf-8")
    old = {"model": "gpt-4o", "system_prompt": prompt.replace("15:00:00", "{time}"), "tools": tools}
    for size in [int(size) for size in sys.argv[1:] if size.isdigit()] or [2_000, 20_000, 100_000]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_traces(folder / "traces.jsonl", runs, tools, size)
            (folder / "old.json").write_text(json.dumps(old), encoding="utf-8")
            command = [WHATIFD, "impact", "--traces", "traces.jsonl", "--candidate", "new.json"]
            command += ["--output-json", "impact.json"]
            for change, candidate in candidates(old).items():
                (folder / "new.json").write_text(json.dumps(candidate), encoding="utf-8")
                for baseline, flags in (("a file", ["--baseline", "old.json"]), ("the traces", [])):
                    timing = timed([*command, *flags], cwd=folder, codes=(1,), runs=3 if size <= 2_000 else 1)
                    report = json.loads((folder / "impact.json").read_text(encoding="utf-8"))
                    work = f"impact, {report['traces_read']:,} traces, {change}, against {baseline}"
                    row(f"{work}: {report['counts']['high']:,} high", timing)
                    del report  # A child's peak memory starts at its parent's.


if __name__ == "__main__":
    main()
