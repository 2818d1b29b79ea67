"""A run's progress: a bar on a terminal, and a few plain lines anywhere else."""

import os
from contextlib import suppress
from time import monotonic
from typing import Self, TextIO

from whatifd.report.text import terminal

_BAR_WIDTH = 24
_REDRAW_S = 0.1
_QUIET_S = 2
_HEARTBEAT_S = 60
_ERASE = "\r\x1b[K"


class Progress:
    """Writes only to `stream`, and nothing where that is `None`. The bar is gone on leaving."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self._live = bool(
            stream and stream.isatty() and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"
        )
        self._done = self._total = self._reported = 0
        self._started = self._shown = monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live and self._total:
            self._write(_ERASE)

    def note(self, text: str) -> None:
        """Print a message above the bar."""
        lines = "".join(terminal(line) + "\n" for line in text.split("\n"))
        self._write(_ERASE + lines + self._bar() if self._live and self._total else lines)

    def expect(self, total: int) -> None:
        """Set the number of cases so far, which grows at each look."""
        if not self._total:
            self._started = self._shown = monotonic()
        self._total = total
        if self._live and total:
            self._write(_ERASE + self._bar())

    def advance(self) -> None:
        """Count one finished case."""
        self._done += 1
        self._total = max(self._total, self._done)
        waited = monotonic() - self._shown
        if self._live:
            if waited < _REDRAW_S and self._done < self._total:
                return
            self._write(_ERASE + self._bar())
        else:
            a_quarter_on = 4 * (self._done - self._reported) >= self._total
            if waited < (_QUIET_S if a_quarter_on else _HEARTBEAT_S):
                return
            self._write(self._status() + "\n")
        self._shown, self._reported = monotonic(), self._done

    def _status(self) -> str:
        elapsed = monotonic() - self._started
        status = f"{self._done:,}/{self._total:,} done in {_clock(elapsed)}"
        if 0 < self._done < self._total and elapsed > _QUIET_S:
            status += f", about {_clock(elapsed * (self._total / self._done - 1))} left"
        return status

    def _bar(self) -> str:
        filled = _BAR_WIDTH * self._done // self._total
        return f"[{'#' * filled:-<{_BAR_WIDTH}}] {self._status()}"

    def _write(self, text: str) -> None:
        if self._stream:
            with suppress(OSError):  # A closed pipe must not end a run that is being paid for.
                self._stream.write(text)
                self._stream.flush()


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))
