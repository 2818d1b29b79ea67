"""A worker for a `command:` runner. Each replay starts the command, with the message on its stdin."""

import os
import signal
import subprocess
import sys
import threading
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
    given = f"{message}\n".encode(errors="replace")
    reading, writing = os.pipe()
    threading.Thread(target=_write, args=(writing, given), daemon=True).start()
    with os.fdopen(reading, "rb") as stdin:
        done = subprocess.run(
            launch.argv, stdin=stdin, capture_output=True, encoding="utf-8", errors="replace", check=False
        )
        os.set_blocking(reading, True)  # Node leaves it otherwise.
        is_unread = stdin.read() == given
    print(done.stderr, end="", file=sys.stderr)
    if done.returncode:
        summary = f"the command exited with code {done.returncode}"
    elif is_unread:
        summary = "the command did not read the message from stdin"
    else:
        return "replay_response", {"output": {"text": done.stdout.strip()}, "observed": {}}
    fault = {"kind": "error", "code": "runner_exception", "summary": summary}
    return "replay_error", {"observed": {"fault": fault | {"detail": done.stderr[-_END_OF_STDERR:]}}}


def _write(descriptor: int, data: bytes) -> None:
    with os.fdopen(descriptor, "wb") as pipe:
        pipe.write(data)
