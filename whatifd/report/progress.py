"""A run's progress: a bar on a terminal, and a few plain lines anywhere else."""

import os
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Self, TextIO

from whatifd.report.text import terminal

if TYPE_CHECKING:
    import rich.progress

_REDRAW_S = 0.1
_QUIET_S = 2
_HEARTBEAT_S = 60


class Progress:
    """Writes only to `stream`, and nothing where that is `None`. The bar is gone on leaving.

    A stream that can no longer be written must not end a run that is being paid for, so that is ignored.
    """

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self._bar: rich.progress.Progress | None = None
        self._done = self._total = self._reported = 0
        self._started = self._shown = monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar:
            with suppress(OSError):
                self._bar.stop()

    def note(self, text: str) -> None:
        """Print a message above the bar."""
        lines = "\n".join(map(terminal, text.split("\n")))
        with suppress(OSError):
            if self._bar:
                self._bar.console.out(lines, highlight=False)
            elif self._stream:
                print(lines, file=self._stream, flush=True)

    def expect(self, total: int) -> None:
        """Set the number of cases so far, which grows at each look."""
        if total and not self._total:
            self._started = self._shown = monotonic()
            with suppress(OSError):
                self._bar = self._bar or _start_bar(self._stream)
        self._total = total
        self._redraw()

    def advance(self) -> None:
        """Count one finished case."""
        self._done += 1
        self._total = max(self._total, self._done)
        waited = monotonic() - self._shown
        a_quarter_on = 4 * (self._done - self._reported) >= self._total
        if self._bar and (waited >= _REDRAW_S or self._done == self._total):
            self._redraw()
        elif waited >= (_QUIET_S if a_quarter_on else _HEARTBEAT_S):
            self.note(self._status())
        else:
            return
        self._shown, self._reported = monotonic(), self._done

    def _redraw(self) -> None:
        if bar := self._bar:
            bar.update(bar.task_ids[0], completed=self._done, total=self._total, description=self._status())
            with suppress(OSError):
                bar.refresh()

    def _status(self) -> str:
        elapsed = monotonic() - self._started
        status = f"{self._done:,}/{self._total:,} done in {_clock(elapsed)}"
        if 0 < self._done < self._total and elapsed > _QUIET_S:
            status += f", about {_clock(elapsed * (self._total / self._done - 1))} left"
        return status


def _start_bar(stream: TextIO | None) -> "rich.progress.Progress | None":
    if not (stream and stream.isatty()) or os.environ.get("CI") or os.environ.get("TERM") == "dumb":
        return None
    from rich import console, progress

    bar = progress.Progress(
        progress.BarColumn(24),
        "{task.description}",
        console=console.Console(file=stream),
        transient=True,
        auto_refresh=False,  # Its thread could hold a lock while a scorer forks.
        redirect_stdout=False,  # What a scorer prints belongs in the private log.
        redirect_stderr=False,
    )
    bar.add_task("")
    bar.start()
    bar.console.show_cursor()  # A process that is killed could not bring it back.
    return bar


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))
