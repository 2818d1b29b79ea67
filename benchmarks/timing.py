"""Timing whole commands, and printing the results as Markdown."""

import os
import subprocess
import sysconfig
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

WHATIFD = str(Path(sysconfig.get_path("scripts")) / "whatifd")


@dataclass(frozen=True)
class Timing:
    """`cpu_seconds` leaves out any process that its parent did not wait for, such as a fork's."""

    seconds: float
    cpu_seconds: float
    peak_mb: float


def timed(argv, *, cwd=None, env=None, codes=(0,), runs=1, before=None):
    """The median of `runs` runs of a command, calling `before` ahead of each. Other exit codes raise."""
    timings = []
    for _ in range(runs):
        if before:
            before()
        with tempfile.TemporaryFile() as output:
            start = time.perf_counter()
            child = subprocess.Popen(
                [str(part) for part in argv],
                cwd=cwd,
                env={**os.environ, **(env or {})},
                stdout=output,
                stderr=output,
            )
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
            child.returncode = os.waitstatus_to_exitcode(status)
            if child.returncode not in codes:
                output.seek(0)
                raise RuntimeError(f"{argv} exited {child.returncode}:\n{output.read()[-3000:].decode()}")
        timings.append(Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return sorted(timings, key=lambda timing: timing.seconds)[len(timings) // 2]


def row(work, timing):
    print(
        f"| {work} | {timing.seconds:.2f} s | {timing.cpu_seconds:.2f} s CPU | {timing.peak_mb:.0f} MB |",
        flush=True,
    )


def tree_peak_mb(argv, *, cwd=None, env=None):
    """The peak memory of a command and its children together, with shared pages counted once. Linux only."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = psutil.Popen([str(part) for part in argv], cwd=cwd, env={**os.environ, **(env or {})}, **quiet)
    peak = 0
    while child.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_full_info().pss for p in (child, *child.children(recursive=True))))
        time.sleep(0.2)
    return peak / 2**20
