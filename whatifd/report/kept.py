"""The format of `.whatifd/evidence/`, where content that runs share is stored once.

A run's file is its JSON report, with each long piece of content replaced by a reference to its hash.
The pieces lie in one SQLite file beside it, and may hold references too. Version 1 was the plain report.
"""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import Any

import msgspec

from whatifd.types.errors import WhatifdError
from whatifd.types.home import write_whole
from whatifd.types.report import ReportData

VERSION = 2
CONTENT_FILE = "content.sqlite"

_SHORTEST_PIECE = 256
_MARK = re.compile(rb'\{"evidence_version":(\d+),')
# No content reads like this: quotes in text are escaped, and no mapping in it has a list as a value.
_REFERENCE = re.compile(rb'\{"\$piece":\["([0-9a-f]{32})"\]\}')
_SCHEMA = "CREATE TABLE IF NOT EXISTS pieces (hash TEXT PRIMARY KEY, value BLOB)"
_PUT = "INSERT INTO pieces VALUES (?1, ?2) ON CONFLICT (hash) DO UPDATE SET value = ?2 WHERE value IS NOT ?2"


class _DamagedError(WhatifdError):
    pass


def write_kept(path: Path, report: ReportData) -> None:
    """Write a run's file, and the pieces that its folder lacks."""
    data, pieces = report.model_dump(mode="json"), dict[str, bytes]()
    for rows, field in ((data["traces"], "evidence"), (data["failures"], "detail")):
        for row in rows:
            row[field] = _split(row[field], pieces)
    text = msgspec.json.encode({"evidence_version": VERSION, **data}).decode()

    def write() -> None:
        with _locked(path.parent) as database:
            database.executemany(_PUT, pieces.items())
            database.commit()
            write_whole(path, text)

    try:
        write()
    except _DamagedError:
        damaged = path.parent / CONTENT_FILE
        damaged.replace(damaged.with_name(f"{path.stem}.damaged"))
        write()


def whole_json(path: Path, data: bytes) -> bytes:
    """The plain report, given the bytes of a run's file. Any other file's bytes come back as they are."""
    if not (mark := _MARK.match(data)):
        return data
    if int(mark[1]) > VERSION:
        raise WhatifdError(f"{path} was written by a later whatifd. Upgrade whatifd to read it.")
    data, folder = b"{" + data[mark.end() :], path.resolve().parent
    if not _REFERENCE.search(data):
        return data
    missing = WhatifdError(
        f"Part of {path} is missing from {CONTENT_FILE}, which belongs beside it. "
        "Restore that file, or run the experiment again."
    )
    if not (folder / CONTENT_FILE).exists():
        raise missing
    with _opened(folder) as database:

        def piece(reference: re.Match[bytes]) -> bytes:
            value = _get(database, reference[1].decode())
            if _hash(value) != reference[1].decode():
                raise missing
            return _REFERENCE.sub(piece, value)

        return _REFERENCE.sub(piece, data)


def drop_unused(folder: Path) -> None:
    """Delete the pieces that no run's file in the folder refers to."""
    if not (folder / CONTENT_FILE).exists():
        return
    with _locked(folder) as database:
        used: set[str] = set()

        def follow(data: bytes) -> None:
            for name in {found.decode() for found in _REFERENCE.findall(data)} - used:
                used.add(name)
                follow(_get(database, name))

        for path in folder.glob("*.json"):
            data = path.read_bytes()
            if (mark := _MARK.match(data)) and int(mark[1]) > VERSION:
                return  # What it refers to is not known.
            follow(data)
        unused = [row for row in database.execute("SELECT hash FROM pieces") if row[0] not in used]
        database.executemany("DELETE FROM pieces WHERE hash = ?", unused)
        database.commit()
        if unused:
            database.execute("VACUUM")


def _split(value: Any, pieces: dict[str, bytes]) -> msgspec.Raw:
    """The value's JSON, with each long part moved to `pieces`, so that a new answer adds only itself."""
    data = msgspec.json.encode(value)
    if len(data) >= _SHORTEST_PIECE and isinstance(value, dict):
        data = msgspec.json.encode({key: _split(item, pieces) for key, item in value.items()})
    elif len(data) >= _SHORTEST_PIECE and isinstance(value, list):
        data = msgspec.json.encode([_split(item, pieces) for item in value])
    if len(data) < _SHORTEST_PIECE:
        return msgspec.Raw(data)
    pieces[name := _hash(data)] = data
    return msgspec.Raw(b'{"$piece":["%s"]}' % name.encode())


def _hash(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def _get(database: sqlite3.Connection, name: str) -> bytes:
    row = database.execute("SELECT CAST(value AS BLOB) FROM pieces WHERE hash = ?", [name]).fetchone()
    return (row and row[0]) or b""


@contextmanager
def _opened(folder: Path) -> Iterator[sqlite3.Connection]:
    path = folder / CONTENT_FILE
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            yield database
    except sqlite3.OperationalError as error:
        raise WhatifdError(f"Cannot use {path}: {error}. Free some space, or make it writable.") from None
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        raise _DamagedError(f"{path} is damaged. Restore it, or run the experiment again.") from None


@contextmanager
def _locked(folder: Path) -> Iterator[sqlite3.Connection]:
    """The lock outlasts a commit, so pruning never comes between a run's pieces and its file."""
    with _opened(folder) as database:
        database.execute("BEGIN EXCLUSIVE")
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        database.execute(_SCHEMA)
        yield database
