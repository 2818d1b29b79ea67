"""From a file's bytes to its records, each with its place in the file."""

import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import msgspec

from whatifd.base.collector import collector_paused
from whatifd.errors import SourceError
from whatifd.traces.json_text import json_values
from whatifd.traces.nesting import MAX_DEPTH as MAX_DEPTH
from whatifd.traces.nesting import MAX_RECORD_DEPTH, TOO_DEEP, is_deeper, may_be_too_deep
from whatifd.traces.parquet import parquet_rows
from whatifd.traces.tables import csv_rows, yaml_cases

MAX_RECORD_BYTES = 128 * 2**20
MAX_DOCUMENT_BYTES = 512 * 2**20
MAX_YAML_BYTES = 64 * 2**20
MAX_GZIP_RATIO = 500
MAX_SWELLING = 16

SYNTAXES = {
    **dict.fromkeys((".jsonl", ".ndjson"), "lines"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".yaml", ".yml"), "yaml"),
    ".json": "json",
    ".eval": "eval",
    ".parquet": "parquet",
}
_BLOCK_BYTES = 2**18
_SMALL_BYTES = 2**20
_QUOTE = ord('"')
_LFS_POINTER = "version https://git-lfs"

Placed = tuple[str, dict[str, Any]]


class _BoundedGzip(gzip.GzipFile):
    limit = 0

    def _checked(self, data: bytes) -> bytes:
        if self.tell() > self.limit:
            raise gzip.BadGzipFile(f"it expands over {MAX_GZIP_RATIO} times, which is the limit")
        return data

    def read(self, size: int | None = -1) -> bytes:
        return self._checked(super().read(min(size or -1, self.limit + 1)))

    def read1(self, size: int = -1) -> bytes:
        return self._checked(super().read1(size))


@dataclass(frozen=True)
class TraceFile:
    """A file, its `name` in messages, and whether the user named it or a folder or glob did."""

    path: Path
    name: str
    named: bool = True

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The content, unpacked."""
        try:
            with self.path.open("rb") as raw:
                stream: IO[bytes] = raw
                if raw.peek(2)[:2] == b"\x1f\x8b":
                    packed = _BoundedGzip(fileobj=raw)
                    packed.limit = max(64 * 2**20, MAX_GZIP_RATIO * self.path.stat().st_size)
                    stream = cast(IO[bytes], packed)
                yield stream
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise SourceError(
                f"Cannot unpack {self.name}: {error}. Unpack it yourself, or export it again."
            ) from None
        except UnicodeDecodeError:
            raise SourceError(f"{self.name} is not UTF-8 text. Save it as UTF-8.") from None
        except OSError as error:
            raise SourceError(f"Cannot read {self.name}: {error.strerror}. Check the path.") from None

    def syntax(self) -> str:
        """`lines`, `json`, `csv`, `yaml`, `parquet` or `eval`."""
        claimed = SYNTAXES.get(Path(self.path.name.lower().removesuffix(".gz")).suffix)
        if claimed == "eval":
            return claimed
        with self.open() as stream:
            top = stream.read(_BLOCK_BYTES).decode("utf-8-sig", errors="replace").lstrip()
        if top.startswith("PAR1") and (claimed == "parquet" or "\0" in top):
            return "parquet"
        if "\0" in top[:200]:
            raise SourceError(
                f"{self.name} is not UTF-8 text. Save it as UTF-8 CSV, JSON, JSON Lines or YAML."
            )
        if top.startswith(_LFS_POINTER):
            raise SourceError(f"{self.name} is a Git LFS pointer. Fetch its content with git lfs pull.")
        if claimed in ("csv", "yaml", "parquet") or (claimed is None and top[:1] not in ("{", "[")):
            return claimed or "csv"
        first, _, rest = top.partition("\n")
        if claimed == "lines":
            return "json" if first.strip() in ("{", "[") or first.rstrip().endswith(",") else "lines"
        return "lines" if first.rstrip().endswith("}") and rest.lstrip().startswith("{") else "json"

    def blocks(self) -> Iterator[tuple[int, list[bytes]]]:
        """The lines in batches, each with the number of its first line."""
        number, empty_bytes = 1, 0
        with self.open() as stream:
            while block := stream.read(_BLOCK_BYTES):
                lines = io.BytesIO(block).readlines()
                if not block.endswith(b"\n"):
                    lines[-1] += stream.readline(MAX_RECORD_BYTES)
                if len(lines[-1]) > MAX_RECORD_BYTES:
                    raise SourceError(
                        f"{self.name}:{number + len(lines) - 1}: the line is over the limit of "
                        f"{MAX_RECORD_BYTES // 2**20} MB. Put each trace on a line of its own."
                    )
                empty_bytes += sum([len(line) for line in lines if _QUOTE not in line])
                if empty_bytes > max(_BLOCK_BYTES, 0.9 * stream.tell()):
                    raise SourceError(
                        f"{self.name}:{number}: the file is mostly blank lines, or lines that hold no "
                        "trace. Remove them, or export it again."
                    )
                yield number, lines
                number += len(lines)

    def records(self, is_header: Callable[[list[str]], bool]) -> Iterator[Placed]:
        """Each line, row, top-level object or item of a top-level list."""
        syntax = self.syntax()
        if syntax == "parquet":
            for number, record in enumerate(parquet_rows(self.path, self.name), 1):
                yield f"{self.name}, row {number}", record
            return
        if syntax == "lines":
            for first, lines in self.blocks():
                for number, line in enumerate(lines, first):
                    yield from self.line_records(number, line)
            return
        with self.open() as stream:
            if syntax == "csv":
                text = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
                for number, row in csv_rows(text, self.name, is_header, max_chars=MAX_RECORD_BYTES):
                    yield f"{self.name}:{number}", row
                return
            limit = MAX_YAML_BYTES if syntax == "yaml" else MAX_DOCUMENT_BYTES
            if len(data := stream.read(limit + 1)) > limit:
                raise SourceError(
                    f"{self.name} is over the limit of {limit // 2**20} MB. Save it as JSON Lines."
                )
            if syntax == "yaml":
                cases, line_of = yaml_cases(data.decode("utf-8-sig"), self.name)
                yield from _objects(cases or [], self.name, lambda n: f"{self.name}:{line_of(n)}")
                return
            _refuse_swelling(data, self.name)
            with collector_paused():
                documents = self._decode(data, 1)
            _refuse_depth(data, documents)
            del data
            for place, value in documents:
                yield from _objects(value, place if len(documents) > 1 else self.name)

    def line_records(self, number: int, line: bytes) -> Iterable[Placed]:
        place = f"{self.name}:{number}"
        _refuse_swelling(line, place)
        try:
            # msgspec takes only strict JSON, but saves a third of the time that a large file takes.
            values = [(place, msgspec.json.decode(line))]
        except (ValueError, RecursionError):
            values = self._decode(line, number)
        _refuse_depth(line, values)
        if len(values) == 1 and type(values[0][1]) is dict:
            return values
        return (placed for place, value in values for placed in _objects(value, place))

    def _decode(self, data: bytes, line: int) -> list[tuple[str, Any]]:
        """The JSON values in `data`, which starts on `line`, each with its place."""
        try:
            return [(f"{self.name}:{line + n}", value) for n, value in json_values(data.decode("utf-8-sig"))]
        except UnicodeDecodeError as error:
            line += data.count(b"\n", 0, error.start)
            raise SourceError(f"{self.name}:{line}: not UTF-8 text. Save the file as UTF-8.") from None
        except json.JSONDecodeError as error:
            raise SourceError(
                f"{self.name}:{line + error.lineno - 1}: not valid JSON at column {error.colno}: "
                f"{error.msg.removesuffix(' at').lower()}. Mend the line, or remove it."
            ) from None
        except RecursionError:
            raise SourceError(f"{self.name}:{line}: {TOO_DEEP}") from None
        except ValueError:
            raise SourceError(f"{self.name}:{line}: a number is too long. Put it in quotes.") from None


def _refuse_swelling(data: bytes, place: str) -> None:
    """Refuse JSON that would take far more memory than real traces of its size do."""
    if len(data) > _SMALL_BYTES:
        # About what Python needs for a list, an object and an item.
        needed = 64 * data.count(b"[") + 184 * data.count(b"{") + 32 * data.count(b",")
        if needed > MAX_SWELLING * max(len(data), 8 * _SMALL_BYTES):
            raise SourceError(
                f"{place}: this is millions of tiny or empty values, which would take about "
                f"{needed // 2**20:,} MB of memory. Remove them, or export it again."
            )


def _refuse_depth(data: bytes, values: list[tuple[str, Any]]) -> None:
    if len(data) > 2 * MAX_RECORD_DEPTH and may_be_too_deep(data):
        for place, value in values:
            if is_deeper(value, MAX_RECORD_DEPTH):
                raise SourceError(f"{place}: {TOO_DEEP}")


def _objects(value: Any, place: str, place_of: Callable[[int], str] | None = None) -> Iterator[Placed]:
    if isinstance(value, dict):
        yield place, value
    elif isinstance(value, list) and value and all(isinstance(m, dict) and "role" in m for m in value):
        yield place, {"messages": value}
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _objects(item, place_of(index) if place_of else f"{place}, item {index + 1}")
    else:
        raise NotARecordError(
            f'{place}: a trace should be an object, such as {{"input": "Hi"}}. Mend or remove it.'
        )


class NotARecordError(SourceError):
    """Well-formed data that is no trace."""
