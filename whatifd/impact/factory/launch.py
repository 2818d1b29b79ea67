"""Running a factory where its output, a hang or an exit cannot decide the command's result."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from whatifd.errors import ConfigError
from whatifd.replay.workers.startup.sitecustomize import STOP_VARIABLE, BaseCode


def run_factory(
    reference: str,
    *,
    folders: list[Path],
    timeout_s: float,
    env: dict[str, str],
    base: BaseCode | None = None,
) -> Any:
    """The mapping that the factory describes, in the working tree or else at the `base` commit."""
    from whatifd.replay.workers.descendants import kill_session

    cwd = str(Path.cwd())
    if base:
        folders = [Path(base.moved(str(folder.resolve()))) for folder in folders]
        cwd = base.moved(cwd) if Path(base.moved(cwd)).is_dir() else base.copy
        env = base.environment() | env
    with tempfile.TemporaryDirectory(prefix="whatifd-manifest-") as scratch:
        answer, stop = Path(scratch, "answer.json"), Path(scratch, "stop.json")
        request = {"reference": reference, "folders": folders, "base": base and base.copy, "answer": answer}
        command = [sys.executable, "-P", "-B", "-m", "whatifd.impact.factory.child"]
        child = subprocess.Popen(
            [*command, json.dumps(request, default=str)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=cwd,
            env=os.environ | env | {STOP_VARIABLE: str(stop)},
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
            kill_session(child.pid)
            child.wait()
        if stop.exists():
            _, cause, fix = json.loads(stop.read_bytes())
            raise ConfigError(f"{cause} {fix}")
        if not answer.exists():
            raise ConfigError(
                f"{reference} ended its process (code {child.returncode}). Have it return the agent."
            )
        result = json.loads(answer.read_bytes())
    if "error" in result:
        raise ConfigError(result["error"])
    return result["manifest"]
