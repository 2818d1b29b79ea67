"""What the main process and its children both need to know."""

import json
import os
import struct
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from whatifd.base.credentials import credentials
from whatifd.replay.workers.addresses import TEMPLATE, Door

PROTOCOL = "whatifd-exec/1"
COMMAND = struct.Struct("!cI")
START, KILL = b"s", b"k"

_BORROW = """
import importlib.machinery, importlib.util, sys
spec = importlib.machinery.PathFinder.find_spec("whatifd", [{home!r}])
sys.modules["whatifd"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["whatifd"])
"""

SWITCHES = {
    "WHATIFD_REPLAY": "1",
    "LANGFUSE_TRACING_ENABLED": "false",
    "MLFLOW_TRACE_SAMPLING_RATIO": "0",
    "DD_LLMOBS_ENABLED": "false",
    "DD_TRACE_ENABLED": "false",
    "OTEL_SDK_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "ANONYMIZED_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
}


@dataclass(frozen=True, kw_only=True)
class Launch:
    """How one variant's processes start.

    Attributes:
        argv: The command of a `command:` or `exec:` runner. Empty for a Python runner.
        env: Added to the environment.
        allowed: URLs and hosts that the runner may reach, besides model endpoints.
        fork: Whether Python workers are forked from one import, or each imports the runner.
        python: The interpreter of a Python runner that has its own.
        tree: The folder whose code is watched: the repository, or everything where there is none.
        endpoints: Where each base URL variable leads, by way of the relay. Children get them as a `Door`.
        looks_up: Whether an `exec:` runner has the means to look tools up.
        lookups: A hash of its lines that do so. Empty if it has none.
    """

    runner: str
    argv: list[str]
    cwd: str
    folders: list[str]
    env: dict[str, str]
    allowed: list[str]
    log: str
    fork: bool
    at_base: bool = False
    python: str | None = None
    tree: str = "/"
    endpoints: dict[str, str] = field(default_factory=dict)
    looks_up: bool = False
    lookups: str = ""

    @property
    def is_exec(self) -> bool:
        return self.runner.startswith("exec:")

    def enter(self, child: int = TEMPLATE) -> Door:
        """Give this process the runner's environment and working directory."""
        door = Door()
        os.environ.update(self.env | door.endpoints, PWD=self.cwd)
        door.open_as(child)
        Path(self.cwd).mkdir(parents=True, exist_ok=True)  # The base commit may not have it.
        os.chdir(self.cwd)
        return door


def encode_frame(kind: str, **fields: Any) -> bytes:
    return json.dumps({"v": 1, "type": kind, **fields}, default=str).encode() + b"\n"


def python_command(module: str, python: str | None = None) -> list[str]:
    """The command that runs a module of this package, with the same import path as this process.

    Another `python` keeps its own import path, and gains whatifd and none of the packages beside it.
    """
    if python:
        code = _BORROW.format(home=str(Path(__file__).parents[3]))
        return [python, "-u", "-P", "-c", f"{code}from {__package__}.{module} import main; main()"]
    # An entry that names no file is a token for an import hook, such as an editable install's.
    path = [str(Path(entry).absolute()) if Path(entry).exists() else entry for entry in sys.path]
    code = f"import sys; sys.path[:] = {path!r}; from {__package__}.{module} import main; main()"
    return [sys.executable, "-u", "-c", code]


def mask_secrets(text: str) -> str:
    """The text without the keys and passwords that the environment holds."""
    for secret in credentials():
        text = text.replace(secret, "[key]")
    return text
