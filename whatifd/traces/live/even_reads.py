"""Reading a bounded number of rows from all over a window, where the server gives only the newest first."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import repeat

from whatifd.traces.live.service import Pages, Row
from whatifd.traces.live.windows import Window

Ask = Callable[[Window, int], Pages]


def read_up_to(ask: Ask, window: Window, most: int) -> tuple[list[Row], bool]:
    """The newest `most` rows, each once, and whether they are all that the window has."""
    found: dict[object, Row] = {}
    for rows, more in ask(window, most):
        found.update(((row.trace_id, row.id), row) for row in rows)
        # A page's repeated rows are not worth a request of their own.
        if len(found) > most or (more and len(found) >= 0.95 * most):
            return list(found.values())[:most], False
    return list(found.values()), True


def read_evenly(ask: Ask, window: Window, *, most: int, slices: int) -> tuple[list[Row], bool]:
    """Up to `most` rows, shared equally among slices of the window, and whether they are all that it has."""
    rows, unread = _round(ask, window.slices(slices), most)
    if unread and len(rows) < most / 2:  # The traffic is bunched, so look closer where it is.
        closer = [piece for gap in unread for piece in gap.slices(max(1, (slices - 1) // len(unread)))]
        more, unread = _round(ask, closer, most - len(rows))
        rows += more
    return rows, not unread


def _round(ask: Ask, windows: list[Window], most: int) -> tuple[list[Row], list[Window]]:
    windows = windows[:most]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(read_up_to, repeat(ask), windows, repeat(most // len(windows))))
    unread = [
        Window(window.start, min(row.time for row in rows) + timedelta(milliseconds=1))
        for window, (rows, complete) in zip(windows, results, strict=True)
        if not complete
    ]
    return [row for rows, _ in results for row in rows], unread
