"""The main job through each interface and runner: `python -m benchmarks.fork`."""

import sys

from benchmarks.timing import WHATIFD, row, timed
from benchmarks.workload import RUNNERS, cold, fork_command, workload

API = [sys.executable, "-c", "import whatifd; whatifd.run_experiment('builtin.yaml').assert_ship()"]


def main():
    row("`whatifd --help`", timed([WHATIFD, "--help"], runs=9))
    with workload(40, 0.5) as (folder, api):
        for runner in RUNNERS:
            row(f"40 traces, 0.5 s a call, {runner}", cold(fork_command(runner), folder, api, calls=160))
        row("The same through `run_experiment`, builtin", cold(API, folder, api, calls=160))
        row("An unchanged re-run", timed(fork_command(), cwd=folder, env=api.env, runs=5))
    for traces, latency_s, runners in ((100, 0, ["builtin"]), (1000, 0, RUNNERS), (1000, 0.5, ["builtin"])):
        with workload(traces, latency_s) as (folder, api):
            work = f"{traces:,} traces, {f'{latency_s} s a call' if latency_s else 'no latency'}"
            for runner in reversed(list(runners)):
                row(f"{work}, {runner}", cold(fork_command(runner), folder, api, calls=4 * traces, runs=1))
            if not latency_s:
                row(
                    f"An unchanged re-run of {traces:,}",
                    timed(fork_command(), cwd=folder, env=api.env, runs=3),
                )


if __name__ == "__main__":
    main()
