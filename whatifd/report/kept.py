"""The format of `.whatifd/evidence/`, where content that runs share is stored once.

A run's file is its JSON report, with each long piece of content replaced by a reference to its hash.
The pieces lie in one SQLite file beside it, and may hold references too. Version 1 is the plain report,
which is still written where that file cannot be used.
"""

import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, lru_cache, partial
from hashlib import blake2b
from pathlib import Path
from secrets import token_hex
from typing import Any

import msgspec

from whatifd.base.home import write_whole
from whatifd.errors import WhatifdError
from whatifd.report.data import ReportData

VERSION = 2
CONTENT_FILE = "content.sqlite"

_SHORTEST_PIECE = 256
_MARK = re.compile(rb'\{"evidence_version":(\d+),')
# No content reads like this: quotes in text are escaped, and no mapping in it has a list as a value.
_REFERENCE = re.compile(rb'\{"\$piece":\["([0-9a-f]{32})"\]\}')
_SCHEMA = "CREATE TABLE IF NOT EXISTS pieces (hash TEXT PRIMARY KEY, value BLOB)"
_PUT = "INSERT INTO pieces VALUES (?1, ?2) ON CONFLICT (hash) DO UPDATE SET value = ?2 WHERE value IS NOT ?2"


class _DamagedError(WhatifdError):
    def __init__(self, folder: Path) -> None:
        super().__init__(
            f"{folder / CONTENT_FILE} is damaged. Run whatifd cache rebuild to keep what is whole."
        )


def write_kept(path: Path, report: ReportData) -> None:
    """Write a run's file, and the pieces that its folder lacks."""
    data, pieces = report.model_dump(mode="json"), dict[str, bytes]()
    for name, field in (("traces", "evidence"), ("failures", "detail")):
        for row in (*data[name], *data[f"probe_{name}"]):
            row[field] = _split(row[field], pieces)
    text = msgspec.json.encode({"evidence_version": VERSION, **data}).decode()

    try:
        with _locked(path.parent) as database:
            database.executemany(_PUT, pieces.items())
            database.commit()
            write_whole(path, text)
    except WhatifdError:  # Earlier runs still need the shared file, so this one does without it.
        write_whole(path, report.model_dump_json())


def whole_json(path: Path, data: bytes) -> bytes:
    """The plain report, given the bytes of a run's file. Any other file's bytes come back as they are."""
    if not (mark := _MARK.match(data)):
        return data
    if int(mark[1]) > VERSION:
        raise WhatifdError(f"{path} was written by a later whatifd. Upgrade whatifd to read it.")
    (whole,) = whole_parts(path, [b"{" + data[mark.end() :]])
    return whole


def whole_parts(path: Path, parts: Iterable[bytes]) -> Iterator[bytes]:
    """Parts of a run's file, each with the pieces that it refers to put in."""
    folder = path.resolve().parent
    missing = WhatifdError(
        f"Part of {path} is missing from {CONTENT_FILE}, which belongs beside it. "
        "Restore that file, or delete this one and run the experiment again."
    )
    with ExitStack() as stack:

        @cache
        def database() -> sqlite3.Connection:
            if not (folder / CONTENT_FILE).exists():
                raise missing
            return stack.enter_context(_opened(folder))

        @lru_cache(32)  # The arms of one case repeat each other.
        def piece(name: str) -> bytes:
            if _hash(value := _get(database(), name)) != name:
                raise missing
            return whole(value)

        def whole(part: bytes) -> bytes:
            return _REFERENCE.sub(lambda reference: piece(reference[1].decode()), part)

        yield from map(whole, parts)


def verify(folder: Path) -> int:
    """The number of runs in the folder. Raises `WhatifdError`, naming each that cannot be read whole."""
    paths, problems = sorted(folder.glob("*.json")), []
    for path in paths:
        try:
            msgspec.json.decode(whole_json(path, path.read_bytes()), type=msgspec.Raw)
        except WhatifdError as error:
            problems.append(str(error))
        except (OSError, msgspec.DecodeError):
            problems.append(f"{path} is damaged. Restore it, or delete it.")
    if not problems and not _is_sound(folder):
        problems.append(str(_DamagedError(folder)))
    if problems:
        raise WhatifdError("\n".join(dict.fromkeys(problems)))
    return len(paths)


def drop_unused(folder: Path) -> None:
    """Delete the pieces that no run's file in the folder refers to."""
    if not (folder / CONTENT_FILE).exists():
        return
    with _locked(folder) as database:
        if any(_version(path.read_bytes()) > VERSION for path in folder.glob("*.json")):
            return  # What it refers to is not known.
        used = {name for name, _ in _used(folder, partial(_get, database))}
        unused = [row for row in database.execute("SELECT hash FROM pieces") if row[0] not in used]
        database.executemany("DELETE FROM pieces WHERE hash = ?", unused)
        database.commit()
        if unused:
            database.execute("VACUUM")


def rebuild(folder: Path) -> None:
    """If the shared file is damaged, set it aside and start a new one with the pieces that are whole."""
    if _is_sound(folder):
        return
    aside = (folder / CONTENT_FILE).replace(folder / f"content-{token_hex(4)}.damaged")
    with closing(sqlite3.connect(aside)) as old, _locked(folder) as database:

        def salvage(name: str) -> bytes:
            with suppress(sqlite3.DatabaseError, UnicodeDecodeError):
                return _get(old, name)
            return b""

        database.executemany(_PUT, (piece for piece in _used(folder, salvage) if _hash(piece[1]) == piece[0]))
        database.commit()


def _is_sound(folder: Path) -> bool:
    if not (folder / CONTENT_FILE).exists():
        return True
    with suppress(_DamagedError), _opened(folder) as database:
        return database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return False


def _used(folder: Path, get: Callable[[str], bytes]) -> Iterator[tuple[str, bytes]]:
    """Each piece that a run's file refers to, directly or through others, with its hash."""
    seen: set[str] = set()

    def follow(data: bytes) -> Iterator[tuple[str, bytes]]:
        for name in map(bytes.decode, _REFERENCE.findall(data)):
            if name not in seen:
                seen.add(name)
                yield name, (value := get(name))
                yield from follow(value)

    for path in folder.glob("*.json"):
        yield from follow(path.read_bytes())


def _version(data: bytes) -> int:
    return int(mark[1]) if (mark := _MARK.match(data)) else 1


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
        raise _DamagedError(folder) from None


@contextmanager
def _locked(folder: Path) -> Iterator[sqlite3.Connection]:
    """The lock outlasts a commit, so pruning never comes between a run's pieces and its file."""
    with _opened(folder) as database:
        database.execute("BEGIN EXCLUSIVE")
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        database.execute(_SCHEMA)
        yield database
