"""A sitting of `review` on runs of 200 traces and of 2,000: `python -m benchmarks.review`."""

import os
import re
import subprocess
import time
from statistics import median

import httpx

from benchmarks.timing import WHATIFD, row, timed
from benchmarks.workload import fork_command, workload

ANSWERS = 40


def sitting(folder, env):
    """The seconds until the page has loaded, for each answer, and from the last until the command ends."""
    began, answers = time.perf_counter(), []
    argv = [WHATIFD, "review", "--config", "builtin.yaml", "--no-open", "--count", str(ANSWERS)]
    with subprocess.Popen(
        argv, cwd=folder, env=os.environ | env, stdout=subprocess.PIPE, text=True
    ) as command:
        url, origin = re.search(r"((http://[^/]+)\S+)", command.stdout.readline()).groups()
        with httpx.Client(base_url=url, headers={"Origin": origin}, trust_env=False, timeout=60) as browser:
            key = re.search(r'"key":\s*"([^"]+)"', browser.get("").raise_for_status().text)[1]
            opened = time.perf_counter() - began
            while key:
                began = time.perf_counter()
                state = browser.post("answer", json={"pair": key, "choice": "same"}).raise_for_status().json()
                answers.append(time.perf_counter() - began)
                key = state["pair"] and state["pair"]["key"]
            began = time.perf_counter()
            browser.post("finish").raise_for_status()
        command.communicate()
    if (command.returncode, len(answers)) != (0, ANSWERS):
        raise RuntimeError(f"{argv} exited {command.returncode} after {len(answers)} answers")
    return opened, answers, time.perf_counter() - began


def main(sizes=(200, 2000)):
    for size in sizes:
        with workload(size, 0) as (folder, api):
            timed(fork_command(), cwd=folder, env=api.env)
            opened, answers, ended = sitting(folder, api.env)
            print(
                f"| {size:,} traces | opens in {opened:.2f} s | an answer {median(answers) * 1000:.0f} ms, "
                f"at most {max(answers) * 1000:.0f} ms | ends in {ended:.2f} s |"
            )
            summary = [WHATIFD, "review", "--config", "builtin.yaml", "--summary"]
            row(f"{size:,} traces, `--summary`", timed(summary, cwd=folder, env=api.env))


if __name__ == "__main__":
    main()
