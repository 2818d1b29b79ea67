"""The installed command's own streams and signals."""

import io
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO

from whatifd.base.home import OUTPUT_DESCRIPTORS

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_CLEAN_UP_S = 1.5

reader_left = threading.Event()
"""Set once nothing reads stdout any more, as after `| head`."""


class _Outlet(io.FileIO):
    """A copy of stdout or stderr that drops what is written once its reader has left."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(os.dup(descriptor), "w")
        self._is_stdout = descriptor == 1

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except ConnectionError:
            if self._is_stdout:
                reader_left.set()
            return len(data)


class _Stream(io.TextIOWrapper):
    """Drops what other threads print once `is_main_only`, since a scorer that timed out is still running."""

    is_main_only = False

    def write(self, text: str, /) -> int:
        if self.is_main_only and threading.current_thread() is not threading.main_thread():
            return len(text)
        return super().write(text)


def take_streams() -> None:
    """Print through copies of stdout and stderr, which outlast a closed pipe and `output_sent_to`."""
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:  # One was closed, as by `>&-`.
        os.set_inheritable(spare, True)
    os.close(spare)
    sys.stdout, sys.stderr = _copy(sys.stdout, 1), _copy(sys.stderr, 2)
    OUTPUT_DESCRIPTORS.extend([sys.stdout.fileno(), sys.stderr.fileno()])


def _copy(stream: TextIO | None, descriptor: int) -> TextIO:
    buffer = io.BufferedWriter(_Outlet(descriptor))
    return _Stream(buffer, stream.encoding if stream else "utf-8", "replace", line_buffering=True)


@contextmanager
def output_sent_to(log: TextIO) -> Iterator[None]:
    """Send all that Python code, C libraries and child processes print to `log`."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        for descriptor in saved:
            os.dup2(log.fileno(), descriptor)
        with redirect_stdout(log), redirect_stderr(log):
            try:
                yield
            finally:
                _Stream.is_main_only = True
    finally:
        for descriptor, stream in ((1, sys.__stdout__), (2, sys.__stderr__)):
            with suppress(OSError, ValueError):
                if stream:
                    stream.flush()
            os.dup2(saved[descriptor], descriptor)
            os.close(saved[descriptor])


def stop_on_signals() -> None:
    """Treat SIGTERM as Ctrl-C, and end the process if either has not stopped it soon after.

    A thread keeps the time, since the main one may be waiting for a lock or a server. The store and
    the reports are written in single steps, so ending anywhere is safe.
    """
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell starts background jobs ignoring it.
    heard, told = socket.socketpair()
    told.setblocking(False)
    signal.set_wakeup_fd(told.detach(), warn_on_full_buffer=False)
    threading.Thread(target=_end_after_signal, args=(heard, sys.stderr.fileno()), daemon=True).start()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_leave_signals)


def _end_after_signal(heard: socket.socket, stderr: int) -> None:
    while heard.recv(1)[0] not in _STOP_SIGNALS:
        pass
    time.sleep(_CLEAN_UP_S)
    try:
        os.write(stderr, b"error: Interrupted.\n")
    finally:
        os._exit(2)


def _leave_signals() -> None:
    """A signal for a scorer's forked child is not one for this command."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
