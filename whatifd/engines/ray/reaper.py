"""Outlives an actor, however that ends, to end the processes that it started and delete its folder.

Ray kills an ending actor's children but not theirs, so this runs detached and finds them by a variable.
"""

import os
import shutil
import subprocess
import sys

import psutil

from whatifd.replay.workers.descendants import kill_all

_MARK = "WHATIFD_NODE_FOLDER"


class Reaper:
    """Takes charge of a folder, and of every process that this one starts from now on."""

    def __init__(self, folder: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._process.wait()
        os.environ[_MARK] = folder

    def sweep(self) -> None:
        """Clear up now, and wait until it is done."""
        self._process.communicate()


def _is_marked(process: psutil.Process, folder: str) -> bool:
    try:
        return process.environ().get(_MARK) == folder
    except (psutil.Error, OSError):
        return False


if __name__ == "__main__" and not os.fork():
    sys.stdin.read()
    kill_all(lambda: (process for process in psutil.process_iter() if _is_marked(process, sys.argv[1])))
    shutil.rmtree(sys.argv[1], ignore_errors=True)
