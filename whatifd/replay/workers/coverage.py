"""What of the project a runner has used, as `Replay.code_ran` has it."""

import builtins
import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from whatifd.replay.workers.plan import Launch
from whatifd.replay.workers.startup.marks import UNSEEN_CODE, Watcher
from whatifd.replay.workers.startup.sitecustomize import MARKS_VARIABLE

_STARTUP = Path(__file__).resolve().parent / "startup"
_PYTHON = re.compile(r"python[\d.]*")

_ran: set[str] = set()


def install(tree: str, folder: str) -> None:
    """Watch this process's use of the files under `tree`, and name them by their path from `folder`."""
    Watcher(tree, folder, _ran.add).install()


def code_ran() -> list[str] | None:
    """All that this process has used so far."""
    return sorted(_ran) if hasattr(builtins, "__whatifd_ran__") else None


class ProgramMarks:
    """The same for the Python and Node processes of a command, which append their marks to `file`."""

    def __init__(self, argv: Sequence[str], tree: str, folder: str, file: Path) -> None:
        self._settings, self._file = json.dumps([tree, folder, str(file)]), file
        self._is_python = bool(_PYTHON.fullmatch(Path(argv[0]).name)) or argv[0].endswith(".py")
        self._marks: set[str] = set()
        self._read = 0

    @classmethod
    def of(cls, launch: Launch) -> Self | None:
        """`None` for a Python runner, whose workers watch themselves."""
        file = Path(launch.log).with_name(f".marks-{os.urandom(8).hex()}")
        return cls(launch.argv, launch.tree, launch.folders[0], file) if launch.argv else None

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """What to add to `env`, the environment that the command would have."""
        path = [str(_STARTUP), *env.get("PYTHONPATH", "").split(os.pathsep)]
        scripts = (
            json.dumps(str(_STARTUP / name), ensure_ascii=False) for name in ("marks.cjs", "barring.cjs")
        )
        preload = " ".join(f"--require {script}" for script in scripts)
        return {
            MARKS_VARIABLE: self._settings,
            "PYTHONPATH": os.pathsep.join(filter(None, dict.fromkeys(path))),
            "NODE_OPTIONS": f"{preload} {env.get('NODE_OPTIONS', '')}".strip(),
        }

    def code_ran(self) -> list[str] | None:
        """All that they have used so far, or `None` if no process could be watched."""
        if not self._file.exists():
            return None
        with self._file.open("rb") as file:
            file.seek(self._read)
            whole, end, _ = file.read().rpartition(b"\0")
        self._read += len(whole + end)
        self._marks.update(map(sys.intern, filter(None, os.fsdecode(whole).split("\0"))))
        # Any other program may use the project's files unseen.
        return sorted(self._marks if self._is_python else {UNSEEN_CODE, *self._marks})

    def close(self) -> None:
        self._file.unlink(missing_ok=True)
