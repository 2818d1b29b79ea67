"""A file of cases. Every byte that it holds stays, and it is replaced only once the new one reads back."""

import fcntl
import gzip
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from whatifd.config import load_config
from whatifd.errors import SourceError, WhatifdError
from whatifd.traces.files import FileStream
from whatifd.traces.native import native_line
from whatifd.traces.records import SYNTAXES
from whatifd.traces.trace import Trace

_BLANK = b"\xef\xbb\xbf \t\r\n"
_ANOTHER = "Name a new file that ends in .jsonl, and list both under source.path."


class CaseFile:
    """`traces` are those that it held when it was opened."""

    def __init__(self, path: Path) -> None:
        self._path, self._real = path, Path(os.path.realpath(path))
        ending = Path(path.name.lower().removesuffix(".gz")).suffix
        if SYNTAXES.get(ending) not in ("lines", "json"):
            raise WhatifdError(f"{path} cannot hold cases, which are saved as JSON Lines. {_ANOTHER}")
        if self._real.exists() and not (self._real.is_file() and os.access(self._real, os.W_OK)):
            raise WhatifdError(f"{path} is not a file that can be written. Name one that is.")
        self._bytes = self._real.read_bytes() if self._real.exists() else b""
        self.traces = self._read(path) if self._bytes.strip(_BLANK) else []

    def add(self, traces: Sequence[Trace]) -> None:
        with TemporaryDirectory(prefix=".whatifd-", dir=self._real.parent) as folder:
            draft = Path(folder, self._path.name)
            draft.write_bytes(self._with([native_line(trace).rstrip() for trace in traces]))
            try:
                found = self._read(draft)
            except WhatifdError:
                found = []
            held, new = found[: len(self.traces)], found[len(self.traces) :]
            if held != self.traces or [t.trace_id for t in new] != [t.trace_id for t in traces]:
                raise WhatifdError(f"{self._path} is laid out so that cases cannot be added. {_ANOTHER}")
            if self._real.exists():
                shutil.copymode(self._real, draft)
            draft.replace(self._real)

    def _with(self, lines: list[bytes]) -> bytes:
        is_packed = self._bytes[:2] == b"\x1f\x8b" if self._bytes else self._path.suffix.lower() == ".gz"
        old = gzip.decompress(self._bytes) if is_packed else self._bytes
        end = b"\r\n" if b"\r\n" in old else b"\n"
        content = old.strip(_BLANK)
        is_one_list = content.startswith(b"[") and content.endswith(b"]") and b"]" + end + b"[" not in content
        if is_one_list or (not content and self._path.name.lower().removesuffix(".gz").endswith(".json")):
            before, _, after = (old if content else b"[]" + end).rpartition(b"]")
            comma = b"," if self.traces else b""
            new = before.rstrip() + comma + end + (b"," + end).join(lines) + end + b"]" + after
        else:
            gap = end if content and not old.endswith(b"\n") else b""
            new = old + gap + b"".join(line + end for line in lines)
        return gzip.compress(new, mtime=0) if is_packed else new

    def _read(self, path: Path) -> list[Trace]:
        stream = FileStream(load_config({"source": {"path": os.path.join(".", path)}}))  # noqa: PTH118  Not ~.
        try:
            traces = list(stream.traces())
        except SourceError as error:
            raise WhatifdError(f"Nothing was added, since the file cannot be read. {error}") from None
        if other := next((name for name in stream.formats if name != "native"), None):
            raise WhatifdError(f"{self._path} is in the {other} format, and not the native one. {_ANOTHER}")
        return traces


@contextmanager
def open_cases(path: Path) -> Iterator[CaseFile]:
    """Others who add to a file in that folder wait. Raises `WhatifdError` if cases cannot go there."""
    try:
        folder = Path(os.path.realpath(path)).parent
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)  # The file itself is replaced, and a lock would go with it.
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield CaseFile(path)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise WhatifdError(
            f"Cannot write {path}: {error.strerror}. Free some space, or choose a writable place."
        ) from None
