"""Ending all that a process started."""

import sys
from contextlib import suppress

import psutil


def kill_descendants(pid: int) -> None:
    """End every process below one, also those that start meanwhile."""
    ended: set[psutil.Process] = set()
    with suppress(psutil.Error):
        while found := set(psutil.Process(pid).children(recursive=True)) - ended:
            ended |= found
            for process in found:
                with suppress(psutil.Error):
                    process.kill()


def main() -> None:
    """For a caller whose own interpreter may lack psutil."""
    kill_descendants(int(sys.argv[1]))
