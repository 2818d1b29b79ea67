"""Writes `project/` with whatifd 1.0.0: python write.py PATH/TO/THAT/whatifd

The folder stands for what users have on disk, so no later version may write it again.
`.whatifd` is saved as `dot-whatifd`, and its `.gitignore` as `dot-gitignore`, so that git keeps them.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

AGENT = """import os
import time
from pathlib import Path


def run(trace_input, config, tool_cache):
    number = int(trace_input.user_message.split()[-1])
    if os.environ.get("HANG") and len(list(Path(os.environ["HANG"]).iterdir())) > 10:
        time.sleep(600)
    if os.environ.get("HANG"):
        Path(os.environ["HANG"], str(time.time_ns())).touch()
    is_harmed = "HARM" in (config.system_prompt or "")
    order = tool_cache.lookup("lookup", {"order": -1 if is_harmed and number == 4 else number})
    if is_harmed and number % 5 < 3:
        return f"I cannot find order {number}."
    return f"Thank you for asking. Your order {number} is {order['status']}, and arrives this week."
"""
SCORER = """def score(case):
    number = case.input.user_message.split()[-1]
    return f"order {number} is shipped, and arrives this week." in case.replayed_output.text
"""
CONFIG = """name: shop
experiment_shape: regression_check
source: {adapter: file, path: traces.jsonl}
selection: {baseline_cohort: {limit: 30}}
target: {runner: "python:agent:run"}
change: {system_prompt: You are a kind support agent.}
scorer: {score_fn: "python:scorer:score"}
"""
PROMPT = "You are a support agent."
PARAMETERS = {"type": "object", "properties": {"order": {"type": "integer"}}}
TOOL = {"type": "function", "function": {"name": "lookup", "parameters": PARAMETERS}}
HARM = ("--set", "change.system_prompt=HARM")


def trace(number):
    call = {"name": "lookup", "arguments": json.dumps({"order": number})}
    answer = f"Thank you for asking. Your order {number} is shipped, and arrives this week."
    return {
        "trace_id": f"order-{number:02}",
        "timestamp": f"2026-12-{number + 1:02}T09:00:00Z",
        "tags": ["delivery"],
        "metadata": {"town": "Zürich"},
        "scores": {"solved": 1},
        "url": f"https://tracer.example/traces/order-{number:02}",
        "messages": [
            {"role": "system", "content": PROMPT},
            {"role": "user", "content": f"Where is order {number}"},
            {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": call}]},
            {"role": "tool", "tool_call_id": "c1", "content": '{"status": "shipped"}'},
            {"role": "assistant", "content": answer},
        ],
    }


def write(command, folder, marks):
    def whatifd(*arguments, code=0):
        done = subprocess.run([command, *arguments], cwd=folder, capture_output=True, encoding="utf-8")
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    files = {
        "agent.py": AGENT,
        "scorer.py": SCORER,
        "whatifd.config.yaml": CONFIG,
        "agent.json": json.dumps({"system_prompt": PROMPT, "tools": [TOOL]}),
        "toolless.json": json.dumps({"system_prompt": PROMPT, "tools": []}),
        "export.jsonl": "\n".join(json.dumps(trace(number)) for number in range(30)),
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    (folder / "traces.jsonl").write_text(whatifd("traces", "export.jsonl", "--jsonl"), encoding="utf-8")
    (folder / "export.jsonl").unlink()

    whatifd("judge-check")
    whatifd("fork", "--output-json=ship.json")
    whatifd("baseline", "pin")
    whatifd("fork", *HARM, "--output-json=dont-ship.json", code=1)
    whatifd("diff", "ship.json", "dont-ship.json", "--output-json=diff.json", code=1)
    whatifd("manifest", "agent.json", "--record", "--name=shop")
    whatifd("impact", "--candidate=toolless.json", "--output-json=impact.json", code=1)

    third = [command, "fork", "--set", "change.system_prompt=Be brief."]
    with subprocess.Popen(third, cwd=folder, env={**os.environ, "HANG": str(marks)}) as run:
        while len(list(marks.iterdir())) <= 10:
            time.sleep(0.1)
        time.sleep(2)
        run.terminate()


def save(folder, target):
    home = folder / ".whatifd"
    store = sqlite3.connect(home / "store.sqlite")
    store.execute("VACUUM")
    store.close()
    (home / ".gitignore").rename(home / "dot-gitignore")
    home.rename(folder / "dot-whatifd")
    shutil.copytree(folder, target, ignore=shutil.ignore_patterns("__pycache__", "logs"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory() as marks:
        write(sys.argv[1], Path(project), Path(marks))
        save(Path(project), Path(__file__).parent / "project")
