"""One `whatifd` process."""

import multiprocessing
import os
import shutil
import signal
import sys
import sysconfig
import threading
import time
from dataclasses import dataclass
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path

from tests.faults import disk, sabotage

INSTALLED = str(Path(sysconfig.get_path("scripts")) / "whatifd")
_FIRST_WAIT_S = 0.01
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.faults.warm"])
_children = threading.Lock()  # Starting one process polls all the others.


@dataclass(frozen=True, kw_only=True)
class Launch:
    project: Path
    arguments: list[str]
    env: dict[str, str]
    installed: bool = False
    sabotage: str | None = None
    read_only: bool = False
    file_size: int | None = None
    disk_size: int | None = None


class Command:
    """Starts at once. After `wait`, `code` is the exit code, and `hung` says that it had to be killed."""

    def __init__(self, launch):
        self.launch, self.code, self.hung, self.signalled, self.output = launch, None, False, None, ""
        pipe, their_pipe = _context.Pipe(duplex=False)
        line, their_line = _context.Pipe()
        self._process = _context.Process(target=_become_whatifd, args=(launch, their_pipe, their_line))
        with _children, their_pipe, their_line:
            self._process.start()
        with line:
            self._disk = recv_handle(line) if launch.disk_size else None
        self.started = time.monotonic()
        self._reader = threading.Thread(target=self._read, args=(pipe,), daemon=True)
        self._reader.start()

    def wait(self, limit_s, *, send=None, when=lambda: False):
        """`send` is a signal, which goes out as soon as `when()` holds."""
        while (code := self._poll()) is None:
            if time.monotonic() > self.started + limit_s:
                self.hung = True
                self._process.kill()
            elif send and not self.signalled and when():
                self.signalled = send
                os.kill(self._process.pid, send)
            time.sleep(0.001 if send and not self.signalled else 0.02)
        self.code = code
        self._reader.join(5)
        if self._disk is not None:  # As when space is freed: the same files, with room to grow.
            shutil.copytree(
                f"/proc/self/fd/{self._disk}", self.launch.project / ".whatifd", dirs_exist_ok=True
            )
            os.close(self._disk)
        return self

    def _poll(self):
        with _children:
            return self._process.exitcode

    def _read(self, pipe):
        with pipe:
            while data := os.read(pipe.fileno(), 65536):
                self.output += data.decode(errors="replace")


def _become_whatifd(launch, pipe, line):
    for stream in (1, 2):
        os.dup2(pipe.fileno(), stream)
    sys.stdout, sys.stderr = (os.fdopen(stream, "w", buffering=1, encoding="utf-8") for stream in (1, 2))
    os.chdir(launch.project)
    os.environ.clear()
    os.environ.update(launch.env)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv, sys.dont_write_bytecode = [INSTALLED, *launch.arguments], True
    if launch.disk_size:
        # The warm model processes do not see the small disk, and write their log beneath it.
        (launch.project / ".whatifd/logs").mkdir(parents=True, exist_ok=True)
        send_handle(line, disk.mount_small_disk(launch.project / ".whatifd", launch.disk_size), None)
    if launch.file_size is not None:
        disk.limit_file_size(launch.file_size)
    if launch.read_only:
        disk.obey_permissions()
    if launch.installed:
        os.execv(INSTALLED, sys.argv)

    from whatifd.base import retries
    from whatifd.cli import main
    from whatifd.models import throttle

    throttle.FIRST_WAIT_S = retries.backoff_s.__kwdefaults__["first_s"] = _FIRST_WAIT_S
    if launch.sabotage:
        getattr(sabotage, launch.sabotage)()
    main()
