"""Running a factory where its output, a hang or an exit cannot decide the command's result."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from whatifd.errors import ConfigError


def run_factory(
    reference: str,
    *,
    folders: list[Path],
    timeout_s: float,
    env: dict[str, str],
    moved: tuple[Path, Path] | None = None,
) -> Any:
    """The mapping that the factory describes. `moved` is a work tree and the checkout to run in its place."""
    with tempfile.TemporaryDirectory(prefix="whatifd-manifest-") as scratch:
        answer = Path(scratch) / "answer.json"
        request = {"reference": reference, "folders": folders, "moved": moved, "answer": answer}
        child = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-B",
                "-m",
                "whatifd.impact.factory.child",
                json.dumps(request, default=str),
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | env,
            start_new_session=True,
        )
        try:
            child.wait(timeout_s)
        except subprocess.TimeoutExpired:
            raise ConfigError(
                f"{reference} did not return within {timeout_s:g} s. Have it build the agent without "
                "running it, or raise impact.factory_seconds."
            ) from None
        finally:
            _end(child)
        if not answer.exists():
            raise ConfigError(
                f"{reference} ended its process (code {child.returncode}). Have it return the agent."
            )
        result = json.loads(answer.read_text(encoding="utf-8"))
    if "error" in result:
        raise ConfigError(result["error"])
    return result["manifest"]


def _end(child: "subprocess.Popen[bytes]") -> None:
    """End the factory and whatever it started."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    child.wait()
