"""A random share of a window's traces, where the server gives only the newest first.

Tracers make ids at random, so the traces whose ids end in given digits are a fair sample of the traffic,
and the same sample in the next run. Ids that an application made up get the same share by another way.
"""

import re
from collections import Counter
from collections.abc import Callable
from string import ascii_lowercase, digits

from whatifd.base.hashing import digest
from whatifd.traces.live.service import Row

Read = Callable[[str], tuple[list[Row], bool]]
"""The rows whose trace ids have an ending, and whether they are all that the window has."""

_RANDOM_END = re.compile(r"[0-9a-fA-F]{12}$")
_OWN_END = re.compile(r"([g-zG-Z]|[g-zG-Z_-][0-9a-fA-F]+)$")  # Other marks could end a server's query.
_LONGEST_ENDING = 6
_MOST_OWN_ENDINGS = 12
_LEAST_SHARE = 0.1


def read_at_random(
    read: Read, newest: list[Row], spread: list[Row], most: int, *, takes_any_id: bool
) -> list[Row] | None:
    """Up to `most` rows, newest first. `None` if the ids are not random, or the server cannot pick by them.

    `newest` are the window's newest rows, which show both, and `spread` are from all over it.
    """
    known = {row.trace_id for row in newest}
    if not (_are_random(known) and (drawn := _by_digits(read, known, most))):
        return None
    found, share = drawn
    own = Counter(_own_ending(row) for row in (*newest, *spread) if not _RANDOM_END.search(row.trace_id))
    endings = [ending for ending, _ in own.most_common(_MOST_OWN_ENDINGS) if ending]
    endings += ascii_lowercase[6:] if takes_any_id else ()
    listed, uncounted = list[Row](), list[Row]()
    for ending in dict.fromkeys(endings):
        rows, complete = read(ending)
        found = [row for row in found if not row.trace_id.endswith(ending)]
        (listed if complete else uncounted).extend(row for row in rows if row.trace_id.endswith(ending))
    listed += [row for row in (*newest, *spread) if not _RANDOM_END.search(row.trace_id)]
    found += [row for row in listed if _place(row) < share]
    kept = _first(found, most)
    if uncounted:  # They are too many to count, so the spread tells their share.
        part = sum(not _RANDOM_END.search(row.trace_id) for row in spread) / max(len(spread), 1)
        extra = _first(uncounted, round(most * max(part, _LEAST_SHARE)))
        kept = _first([*extra, *kept[: most - len(extra)]], most)
    return sorted(kept, key=lambda row: row.time, reverse=True)


def _by_digits(read: Read, known: set[str], most: int) -> tuple[list[Row], float] | None:
    """Rows whose ids end in some digits, and the share of random ids that do."""
    base = 10 if all(trace_id[-1] in digits for trace_id in known if _RANDOM_END.search(trace_id)) else 16
    for zeros in range(_LONGEST_ENDING):
        found: list[Row] = []
        share = 0.0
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
            share += base ** -len(ending)
            if len(found) >= 0.75 * most:
                break
        if complete:
            return (found, share) if found else None
    return None


def _own_ending(row: Row) -> str:
    """The shortest that no random id has."""
    return match[0] if (match := _OWN_END.search(row.trace_id)) else ""


def _place(row: Row) -> float:
    """From 0 to 1, at random, and the same in each run."""
    return int(digest(row.trace_id)[:8], 16) / 16**8


def _first(rows: list[Row], most: int) -> list[Row]:
    return sorted({(row.trace_id, row.id): row for row in rows}.values(), key=_shuffled)[:most]


def _shuffled(row: Row) -> str:
    return digest("kept", row.trace_id)


def _are_random(ids: set[str]) -> bool:
    """An ending that means something, such as a turn's number, would pick one kind of trace."""
    ends = [match[0] for match in map(_RANDOM_END.search, ids) if match]
    places = (Counter(end[place] for end in ends) for place in (-1, -2, -3))
    return len(ends) > 0.99 * len(ids) and all(max(c.values()) <= len(ends) / 6 + 5 for c in places)
