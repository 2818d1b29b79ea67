"""Ending all that a process started."""

import os
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil


def kill_all(find: Callable[[], Iterable[psutil.Process]]) -> None:
    """End the processes that `find` gives, and ask it again in case they started others meanwhile.

    It gives parents first, since one that outlived its child would go on to its next step.
    """
    ended: set[psutil.Process] = set()
    while found := [process for process in find() if process not in ended]:
        ended.update(found)
        for process in found:
            with suppress(psutil.Error):
                process.kill()


def kill_descendants(pid: int) -> None:
    with suppress(psutil.Error):
        kill_all(lambda: psutil.Process(pid).children(recursive=True))


def kill_session(leader: int) -> None:
    """End a process that began a session, with its descendants and the orphans in its group."""
    kill_descendants(leader)
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)


def main() -> None:
    """For a caller whose own interpreter may lack psutil."""
    kill_descendants(int(sys.argv[1]))
