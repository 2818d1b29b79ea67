"""A report's file, opened so that only the cases in hand hold their content in memory."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import msgspec

from whatifd.base.collector import collector_paused
from whatifd.report.data import Evidence, TraceResult
from whatifd.report.kept import whole_parts
from whatifd.report.reading import parsed, read_bytes, validated_json
from whatifd.report.result import BaseReport

_Report = TypeVar("_Report", bound=BaseReport)
_Fields = dict[str, msgspec.Raw]
_ROWS = ("traces", "probe_traces")
_UNREADABLE = (ValueError, msgspec.DecodeError, RecursionError)  # `parsed` will name what is wrong.
_NULL = msgspec.Raw(b"null")


@dataclass(frozen=True)
class OpenedReport(Generic[_Report]):
    """`outline` is the report without its rows' evidence, which `unread` has as JSON, by each row's `id`."""

    path: Path
    outline: _Report
    unread: dict[int, msgspec.Raw]

    @classmethod
    def of(cls, path: Path, kind: type[_Report]) -> Self:
        """Raises `WhatifdError` if the file is not a report."""
        with collector_paused():
            data, evidence = _apart(read_bytes(path))
            outline = kind.from_fields(parsed(data, path), path)
        rows = zip(outline.all_traces, evidence, strict=False)
        return cls(path, outline, {id(row): each for row, each in rows if each != _NULL})

    def with_evidence(self, rows: Sequence[TraceResult]) -> Iterator[TraceResult]:
        """Those rows of the outline, each read when it is asked for."""
        parts = whole_parts(self.path, (bytes(self.unread.get(id(row), b"")) for row in rows))
        for row, part in zip(rows, parts, strict=True):
            yield (
                row.model_copy(update={"evidence": validated_json(Evidence, part, self.path)})
                if part
                else row
            )

    def check(self) -> None:
        """Raise `WhatifdError` if any of the evidence is lost."""
        for _ in whole_parts(self.path, map(bytes, self.unread.values())):
            pass

    def whole(self) -> _Report:
        with collector_paused():
            rows = {name: list(self.with_evidence(getattr(self.outline, name))) for name in _ROWS}
        return self.outline.model_copy(update=rows)


def read_head(path: Path) -> dict[str, Any]:
    """As `read_json`, with no rows. It is enough to tell what a report is of."""
    data = read_bytes(path)
    with suppress(*_UNREADABLE):
        fields = msgspec.json.decode(data, type=_Fields)
        data = msgspec.json.encode(fields | {name: [] for name in _ROWS if name in fields})
    return parsed(data, path)


def _apart(data: bytes) -> tuple[bytes, list[msgspec.Raw]]:
    """A report's JSON without its rows' evidence, and that evidence in the rows' order."""
    with suppress(*_UNREADABLE):
        fields, evidence = msgspec.json.decode(data, type=_Fields), list[msgspec.Raw]()
        for name in filter(fields.get, _ROWS):
            rows = msgspec.json.decode(fields[name], type=list[_Fields])
            evidence += [row.pop("evidence", _NULL) for row in rows]
            fields[name] = msgspec.Raw(msgspec.json.encode(rows))
        return msgspec.json.encode(fields), evidence
    return data, []
