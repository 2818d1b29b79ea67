"""The stretch of time that a live source is asked about."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from math import ceil, floor, log

from whatifd.config.filter import Term

LOOKBACK = timedelta(days=30)
_WIDTH_STEP = 1.3


@dataclass(frozen=True)
class Window:
    """From `start` up to, but not including, `end`."""

    start: datetime
    end: datetime

    def __str__(self) -> str:
        return f"from {self.start:%Y-%m-%d %H:%M} to {self.end:%Y-%m-%d %H:%M} UTC"

    def note(self, *, scanned: int, complete: bool, is_random: bool = False) -> str:
        if complete:
            return f"Traces were drawn {self}."
        how = "picked at random from the traffic" if is_random else "from a few stretches of the time"
        return (
            f"Traces were drawn from {scanned:,} candidates {how} {self}, not from all of it. "
            "source.max_scan sets the most that are scanned."
        )

    def slices(self, most: int) -> list["Window"]:
        """About `most` slices, newest first.

        The cuts fall on a fixed grid, so that a later run scans the same traces, and the grid is no whole
        number of days, so that the slices end at different hours.
        """
        start, end = self.start.timestamp(), self.end.timestamp()
        width = _WIDTH_STEP ** ceil(log(max((end - start) / most, 1), _WIDTH_STEP))
        cuts = (
            datetime.fromtimestamp(int(n * width), UTC)
            for n in range(floor(start / width), ceil(end / width))
        )
        edges = [self.start, *(cut for cut in cuts if self.start < cut < self.end), self.end]
        return [Window(*pair) for pair in pairwise(edges)][::-1]


def window_of(terms: list[Term], now: datetime) -> Window:
    """What a filter's `since` and `until` leave. Without `since`, the 30 days before the end."""
    end = min([now, *(term.moment(now) for term in terms if term.kind == "until")])
    start = max((term.moment(now) for term in terms if term.kind == "since"), default=end - LOOKBACK)
    return Window(min(start, end), end)


def widest_window(filters: Iterable[list[Term]], now: datetime) -> Window:
    windows = [window_of(terms, now) for terms in filters]
    return Window(min(window.start for window in windows), max(window.end for window in windows))
