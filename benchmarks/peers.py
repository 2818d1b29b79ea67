"""Other tools beside ours, on the same stand-in: `python -m benchmarks.peers [FOLDER]`.

Each is installed in FOLDER, in an environment of its own. promptfoo needs Node 22.22 or later on the PATH.
It tries an outside request even with telemetry off, so all runs share a network that has only loopback.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import venv
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from statistics import median

from benchmarks import verdict
from benchmarks.timing import row, timed
from benchmarks.workload import MODEL, NEW, OLD, cold, fork_command, workload

SCRIPTS = Path(__file__).parent / "peer_scripts"
_SET_INTERFACE_FLAGS, _UP = 0x8914, 0x1
_QUIET = {
    f"PROMPTFOO_DISABLE_{what}": "1" for what in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
}


def install(home):
    sdk = f"anthropic=={version('anthropic')}"
    for name, package in (("inspect", f"inspect-ai=={version('inspect-ai')}"), ("old", "whatifd==0.3.0")):
        if not (home / name).exists():
            venv.create(home / name, with_pip=True)
            subprocess.run(
                [home / name / "bin/python", "-m", "pip", "install", "-q", package, sdk], check=True, cwd=home
            )
    if not (home / "promptfoo/node_modules").exists():
        npm = [
            "npm",
            "install",
            "--prefix",
            home / "promptfoo",
            "--no-audit",
            "--no-fund",
            "--ignore-scripts",
        ]
        subprocess.run([*npm, "promptfoo@0.126"], check=True)


def promptfoo(home, folder):
    lines = (folder / "traces.jsonl").read_text(encoding="utf-8").splitlines()
    provider = f"anthropic:messages:{MODEL}"
    for name, prompt in (("old", OLD), ("new", NEW)):
        chat = [{"role": "system", "content": prompt}, {"role": "user", "content": "{{question}}"}]
        (folder / f"{name}.json").write_text(json.dumps(chat), encoding="utf-8")
    config = {
        "prompts": ["file://old.json", "file://new.json"],
        "providers": [provider],
        "defaultTest": {
            "options": {"provider": provider},
            "assert": [{"type": "llm-rubric", "value": "Is helpful."}],
        },
        "tests": [{"vars": {"question": json.loads(line)["messages"][1]["content"]}} for line in lines],
    }
    (folder / "promptfooconfig.json").write_text(json.dumps(config), encoding="utf-8")
    return [
        home / "promptfoo/node_modules/.bin/promptfoo",
        "eval",
        "--no-cache",
        "--no-table",
        "--no-progress-bar",
    ]


def compare(home):
    inspect = [home / "inspect/bin/python", SCRIPTS / "inspect_eval.py"]
    old = [home / "old/bin/python", SCRIPTS / "other_whatifd.py"]
    for traces, latency_s in ((40, 0.5), (1000, 0)):
        with workload(traces, latency_s) as (folder, api):
            foo, runs = promptfoo(home, folder), 9 if latency_s else 3
            # Each tool's command, its model calls for one trace, and the runs to take the median of.
            tools = {
                "whatifd": (fork_command(), 4, runs),
                "promptfoo -j 32": ([*foo, "-j", "32"], 4, runs),
                "promptfoo -j 64": ([*foo, "-j", "64"], 4, runs),
                "Inspect eval(), 32 connections": ([*inspect, "32"], 4, 1),
            }
            if latency_s:
                tools |= {
                    "Inspect eval()": (inspect, 4, 1),
                    "promptfoo": (foo, 4, 1),
                    "whatifd 0.3.0": (old, 2, 1),
                }
            env = _QUIET | {"PROMPTFOO_CONFIG_DIR": str(folder / "promptfoo")}
            timings = {name: [] for name in tools}
            for turn in range(runs):  # In turns, so that a change in the machine's speed falls on all.
                for name, (argv, calls, most) in tools.items():
                    if turn < most:
                        options = {"env": env, "lone": name != "whatifd" or turn > 0}
                        timings[name].append(cold(argv, folder, api, calls=calls * traces, runs=1, **options))
            for name, each in timings.items():
                seconds = [timing.seconds for timing in each]
                spread = f"{min(seconds):.1f} to {max(seconds):.1f} s"
                work = f"{traces:,} traces, {latency_s} s a call: {name} ({spread})"
                row(work, replace(each[0], seconds=median(seconds)))
    for count in (40, 10_000):  # The first is all start-up.
        ours = verdict.SCRIPT.format(count=count, fields="", delta_fn=verdict.CONTINUOUS)
        row(f"{count:,} deltas: whatifd", timed([sys.executable, "-c", ours], runs=3))
        row(f"{count:,} deltas: whatifd 0.3.0", timed([*old, count], runs=3))


def main(home=".nox/peers"):
    home = Path(home).resolve()
    if os.environ.get("BENCH_IS_ISOLATED"):
        fcntl.ioctl(socket.socket(), _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        compare(home)
    else:
        install(home)
        isolated = ["unshare", "--map-root-user", "--net", sys.executable, "-m", "benchmarks.peers", home]
        subprocess.run(isolated, env=os.environ | {"BENCH_IS_ISOLATED": "1"}, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
