"""Makes a process get its model processes from the fork server.

As a script, `redirect.py ADDRESS COMMAND ...` does so and then runs the installed command.
"""

import runpy
import subprocess
import sys
from pathlib import Path

_COLD = [sys.executable, "-P", "-m", "whatifd.models.server"]
CLIENT = [sys.executable, "-I", "-S", str(Path(__file__).with_name("client.py"))]


def redirected_popen(address):
    """What to put in the place of `subprocess.Popen`."""

    class Popen(subprocess.Popen):
        def __init__(self, args, *rest, **options):
            if isinstance(args, list) and args[: len(_COLD)] == _COLD:
                args = [*CLIENT, address, "model", *args[len(_COLD) :]]
            super().__init__(args, *rest, **options)

    return Popen


if __name__ == "__main__":
    _, address, *sys.argv = sys.argv
    subprocess.Popen = redirected_popen(address)
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    runpy.run_path(sys.argv[0], run_name="__main__")
