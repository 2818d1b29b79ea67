"""A worker for a `command:` runner. Each replay starts the command, with the message on its stdin."""

import signal
import subprocess
import sys
from typing import Any

from whatifd.replay.workers.plan import PROTOCOL, Launch
from whatifd.replay.workers.tools import Channel

_END_OF_STDERR = 4000


def serve_command(launch: Launch, number: int) -> None:
    launch.enter(number)
    channel = Channel()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    channel.send("hello", protocol=PROTOCOL, whatifd_agent={"is_unmodified": True})
    while frame := channel.receive():
        if frame["type"] == "replay_request":
            kind, fields = _run(launch, frame["trace_input"]["user_message"])
            channel.send(kind, request_id=frame["request_id"], **fields)


def _run(launch: Launch, message: str) -> tuple[str, dict[str, Any]]:
    done = subprocess.run(
        launch.argv,
        input=message + "\n",
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    print(done.stderr, end="", file=sys.stderr)
    observed: dict[str, Any] = {}
    if not done.returncode:
        return "replay_response", {"output": {"text": done.stdout.strip()}, "observed": observed}
    fault = {
        "kind": "error",
        "code": "runner_exception",
        "summary": f"the command exited with code {done.returncode}",
        "detail": done.stderr[-_END_OF_STDERR:],
    }
    return "replay_error", {"observed": observed | {"fault": fault}}
