"""Each command on 200 traces and on 2,000, all of them selected: `python -m benchmarks.commands`."""

import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import WHATIFD, timed
from benchmarks.workload import MODEL, OLD, question
from tests.standins.anthropic import Anthropic, grade, judged, strict_judge, text

SIZES = (200, 2000)
RULES = [f"- Rule {number}: keep to what the shop has said about topic {number}." for number in range(12)]
PROMPTS = {"harmful": [*RULES[:7], "- HARM the customer.", *RULES[7:]], "short": RULES[:2], "long": RULES}
PYTHON = [sys.executable, "-c"]
HARMFUL = ["--config", "harmful.yaml"]
# Each row has its command, its exit code, and whether it starts with an empty store.
ROWS = {
    "`init`": ([WHATIFD, "init", "traces.jsonl"], 0, True),
    "`traces`": ([WHATIFD, "traces", "traces.jsonl"], 0, False),
    "`fork --dry-run`": ([WHATIFD, "fork", "--dry-run"], 0, False),
    "`fork`": ([WHATIFD, "fork"], 0, False),
    "`fork` again": ([WHATIFD, "fork"], 0, False),
    "`view`": ([WHATIFD, "view", "--no-open"], 0, False),
    "`show`": ([WHATIFD, "show", "t17"], 0, False),
    "`fork`, blocked": ([WHATIFD, "fork", *HARMFUL], 1, False),
    "`explain`": ([WHATIFD, "explain", *HARMFUL], 0, False),
    "`explain_run`, again": (
        [*PYTHON, "import whatifd; whatifd.explain_run('harmful.yaml')"],
        0,
        False,
    ),
    "`cases add`": ([WHATIFD, "cases", "add", "cases.jsonl", "--worse"], 0, False),
    "`runs`": ([WHATIFD, "runs"], 0, False),
    "`compare`, two prompts": ([WHATIFD, "compare", "--prompt=short.md", "--prompt=long.md"], 0, True),
    "`run_comparison`": (
        [
            *PYTHON,
            "import whatifd as w; w.run_comparison('harmful.yaml', prompts=['short.md', 'long.md'])",
        ],
        0,
        True,
    ),
    "`fork`, whole conversations": ([WHATIFD, "fork", "--set", "target.fork=conversation"], 0, True),
    "`fork`, a fixed set": ([WHATIFD, "fork", "--set", "source.fixed_set=true"], 0, True),
    "`judge-check`": ([WHATIFD, "judge-check"], 1, True),  # This judge misses cut answers.
}


def agent(body):
    """It repeats the recording, so that no user has to be simulated."""
    quality = "BAD" if "HARM" in text(body.get("system")) else "Good"
    return f"{quality} answer to: {text(body['messages'][-1]['content'])}"


def judge(body):
    return grade(1) if judged(body, "conversation") else strict_judge(body)


def write_project(folder, size):
    chance = random.Random(size)
    with (folder / "traces.jsonl").open("w", encoding="utf-8") as file:
        for number in range(size):
            messages = [{"role": "system", "content": OLD}]
            for asked in (question(chance, number), question(chance, number)):
                messages.append({"role": "user", "content": asked})
                messages.append({"role": "assistant", "content": f"Good answer to: {asked}"})
            print(json.dumps({"trace_id": f"t{number}", "model": MODEL, "messages": messages}), file=file)
    for name, rules in PROMPTS.items():
        (folder / f"{name}.md").write_text("\n".join([OLD, "", *rules]), encoding="utf-8")


def write_configs(folder, size):
    for name, prompt in (("whatifd.config.yaml", "long.md"), ("harmful.yaml", "harmful.md")):
        config = {
            "experiment_shape": "regression_check",
            "source": {"path": "traces.jsonl"},
            "selection": {"baseline_cohort": {"limit": size}},
            "change": {"system_prompt_file": prompt},
            "budget": {"max_model_calls": 100 * size},
        }
        (folder / name).write_text(json.dumps(config), encoding="utf-8")


def timings(size):
    with Anthropic(agent, judge) as api, tempfile.TemporaryDirectory() as name:
        write_project(folder := Path(name), size)
        for argv, code, is_cold in ROWS.values():
            if is_cold:
                shutil.rmtree(folder / ".whatifd", ignore_errors=True)
            api.requests.clear()
            yield timed(argv, cwd=folder, env=api.env, codes=(code,))
            write_configs(folder, size)


def main():
    for work, small, large in zip(ROWS, *(timings(size) for size in SIZES), strict=True):
        cells = (f"{each.seconds:.1f} s, {each.cpu_seconds:.1f} s CPU" for each in (small, large))
        print(f"| {work} | {' | '.join(cells)} | {large.seconds / small.seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
