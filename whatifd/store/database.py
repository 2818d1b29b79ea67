"""The SQLite file that holds selected traces, replays and scores."""

import sqlite3
import time
from collections.abc import Callable, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Any

from whatifd.base.home import open_home
from whatifd.errors import RunStoppedError, WhatifdError

VERSION = 1
FILE_NAME = "store.sqlite"
DAY_S = 86_400
STALE_DAYS = 30
_WAIT_FOR_LOCK_S = 60

# A result belongs to the run that paid for it. Other runs see it only if it is reusable.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (id TEXT PRIMARY KEY, identity TEXT, started REAL, finished TEXT);
CREATE TABLE IF NOT EXISTS entries (
    key TEXT, run TEXT, kind TEXT, reusable INTEGER, created REAL, checksum TEXT, value BLOB,
    PRIMARY KEY (key, run)
);
CREATE INDEX IF NOT EXISTS entries_by_run ON entries (run);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class DamagedError(Exception):
    """The file, or an entry in it, is not what was written."""


def checksum(key: str, value: Any) -> str:
    data = value if isinstance(value, bytes) else b""
    return blake2b(f"{key}".encode() + data, digest_size=16).hexdigest()


class Database:
    """Each statement commits by itself. `note` is told when a damaged file is set aside."""

    def __init__(self, project: Path, note: Callable[[str], None]) -> None:
        self.path = open_home(project) / FILE_NAME
        self._note = note
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    def run(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        """The statement's rows. Raises `DamagedError`, or `RunStoppedError` where the disk refuses."""
        try:
            return (self._connection or self._connect()).execute(statement, values).fetchall()
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:  # Its message may quote damaged bytes.
            if (getattr(error, "sqlite_errorname", None) or "").startswith(_DISK_ERRORS):
                raise self._unwritable(error) from None
            raise DamagedError(type(error).__name__) from None

    def set_aside(self, reason: str = "is damaged") -> Path:
        """Move the file out of the way, so that the next statement starts an empty store."""
        self.close()
        aside = self.path.with_name(f"{FILE_NAME}.aside-{time.time_ns()}")
        try:
            if self._inode in (0, self.path.stat().st_ino):  # Else another run did.
                for suffix in ("-wal", "-shm", ""):
                    if (part := Path(f"{self.path}{suffix}")).exists():
                        part.replace(f"{aside}{suffix}")
                self._note(f"The store {reason}. It was set aside as {aside}, and an empty one was started.")
        except FileNotFoundError:
            pass  # There is none, or another run is moving it.
        except OSError as error:
            raise self._unwritable(error.strerror) from None
        return aside

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _unwritable(self, reason: object) -> RunStoppedError:
        return RunStoppedError(
            "store_unwritable",
            f"Cannot use {self.path}: {reason}.",
            "Free some space or make it writable, then run whatifd fork --resume.",
        )

    def _connect(self) -> sqlite3.Connection:
        self._connection = connection = sqlite3.connect(
            self.path, timeout=_WAIT_FOR_LOCK_S, isolation_level=None
        )
        self._inode = self.path.stat().st_ino
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            self.close()
            raise WhatifdError(
                f"{self.path} was written by a later whatifd (format {version}). Upgrade whatifd."
            )
        _use_write_ahead_log(connection)
        connection.execute("PRAGMA synchronous = NORMAL")
        if version < VERSION:
            connection.executescript(_SCHEMA)
        return connection


_DISK_ERRORS = tuple(f"SQLITE_{name}" for name in ("FULL", "IOERR", "READONLY", "CANTOPEN", "BUSY", "PERM"))


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """This switch does not wait for a lock, so two first runs at once could refuse each other."""
    for tries_left in reversed(range(100)):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not (tries_left and error.sqlite_errorname.startswith("SQLITE_BUSY")):
                raise
            time.sleep(0.05)
