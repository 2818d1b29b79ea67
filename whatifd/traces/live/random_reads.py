"""A random share of a window's traces, where the server gives only the newest first.

Tracers make ids at random, so the traces whose ids end in given digits are a fair sample of the traffic,
and the same sample in the next run.
"""

import re
from collections import Counter
from collections.abc import Callable
from string import digits

from whatifd.traces.live.service import Row

Read = Callable[[str], tuple[list[Row], bool]]
"""The rows whose trace ids have an ending, and whether they are all that the window has."""

_RANDOM_END = re.compile(r"[0-9a-fA-F]{12}$")
_LONGEST_ENDING = 6


def read_at_random(read: Read, newest: list[Row], most: int) -> list[Row] | None:
    """Up to `most` rows, newest first. `None` if the ids are not random, or the server cannot pick by them.

    `newest` are the window's newest rows, which show both.
    """
    known = {row.trace_id for row in newest}
    if not _are_random(known):
        return None
    for zeros in range(_LONGEST_ENDING):
        found: list[Row] = []
        # No letters, since some ids are decimal.
        for ending in (digit + "0" * zeros for digit in digits):
            rows, complete = read(ending)
            ids = {row.trace_id for row in rows}
            if not all(trace_id.endswith(ending) for trace_id in ids):
                return None
            if not complete:
                break
            if any(trace_id.endswith(ending) for trace_id in known - ids):
                return None
            found += rows
            if len(found) >= 0.75 * most:
                break
        if complete:
            kept = sorted(found, key=lambda row: row.trace_id[::-1])[:most]
            return sorted(kept, key=lambda row: row.time, reverse=True) or None
    return None


def _are_random(ids: set[str]) -> bool:
    """An ending that means something, such as a turn's number, would pick one kind of trace."""
    ends = [match[0] for match in map(_RANDOM_END.search, ids) if match]
    places = (Counter(end[place] for end in ends) for place in (-1, -2, -3))
    return len(ends) > 0.99 * len(ids) and all(max(c.values()) <= len(ends) / 6 + 5 for c in places)
