"""Counting, checking, pruning and rebuilding the store. None of this touches run history."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from whatifd.store.database import DAY_S, FILE_NAME, STALE_DAYS, DamagedError, Database, checksum

_PAGE = 500
# Not the content that the runs in evidence/ share, whose age says nothing of whether it is needed.
_PRUNED = (
    f"{FILE_NAME}.aside-*",
    "logs/*",
    "repeats/*",
    "impact/*",
    "offers/*/*",
    *(f"evidence/*.{e}" for e in ("json", "html", "tmp", "damaged")),
)


@dataclass(frozen=True)
class Holding:
    """The entries of one kind. Those that are not reusable serve only to resume a run."""

    kind: str
    entries: int
    reusable: int
    stale: int
    expired: int
    bytes: int


def holdings(database: Database, max_age_days: float) -> list[Holding]:
    now = time.time()
    rows = database.run(
        "SELECT kind, count(*), sum(reusable), sum(created < ?), sum(created < ?), sum(length(value)) "
        "FROM entries GROUP BY kind",
        [now - STALE_DAYS * DAY_S, now - max_age_days * DAY_S],
    )
    return [Holding(*row) for row in rows]


def verify(database: Database) -> int:
    """The number of entries. Raises `DamagedError` unless the file and each of them is whole."""
    if database.run("PRAGMA integrity_check") != [("ok",)]:
        raise DamagedError
    whole = [is_whole for _, is_whole in _entries(database, "main")]
    if not all(whole):
        raise DamagedError
    return len(whole)


def prune(database: Database, older_than_days: float) -> tuple[int, int]:
    """Delete older entries, full reports, logs and set-aside stores. Returns counts of entries and files."""
    cutoff, home = time.time() - older_than_days * DAY_S, database.path.parent
    ((entries,),) = database.run("SELECT count(*) FROM entries WHERE created < ?", [cutoff])
    database.run("DELETE FROM entries WHERE created < ?", [cutoff])
    database.run("DELETE FROM runs WHERE started < ?", [cutoff])
    database.run("VACUUM")
    files = [path for pattern in _PRUNED for path in home.glob(pattern)]
    old = [path for path in files if path.is_file() and path.stat().st_mtime < cutoff]
    for path in old:
        path.unlink(missing_ok=True)
    return entries, len(old)


def rebuild(database: Database) -> int:
    """Start a new file with each entry that is still whole, and return their number."""
    aside = database.set_aside("is being rebuilt")
    database.run("SELECT 1")
    try:
        database.run("ATTACH ? AS old", [str(aside)])
        for row, is_whole in _entries(database, "old"):
            if is_whole:
                database.run("INSERT OR IGNORE INTO main.entries VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        database.run("INSERT OR IGNORE INTO main.runs SELECT * FROM old.runs")
    except DamagedError:
        pass  # What lies past the damage cannot be read, and will be computed again.
    return int(database.run("SELECT count(*) FROM main.entries")[0][0])


def _entries(database: Database, schema: str) -> Iterator[tuple[list[Any], bool]]:
    last = 0
    while rows := database.run(
        f"SELECT rowid, * FROM {schema}.entries WHERE rowid > ? ORDER BY rowid LIMIT {_PAGE}", [last]
    ):
        last = rows[-1][0]
        yield from ((row, checksum(row[0], row[6]) == row[5]) for _, *row in rows)
