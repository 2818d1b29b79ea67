"""Reading from native JSON Lines only what a search needs, and later one whole trace by its place."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec

from whatifd.errors import SourceError
from whatifd.traces.header_scan import head_decoder, inert_keys, read_lines
from whatifd.traces.native import NativeReader
from whatifd.traces.records import TraceFile
from whatifd.traces.trace import Trace


class _Function(TypedDict):
    name: str


class _Call(TypedDict):
    function: _Function


class _Message(TypedDict):
    """Only a message that the full reader takes as it is."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: NotRequired[str | None]
    tool_calls: NotRequired[list[_Call] | None]
    function_call: NotRequired[None]
    parts: NotRequired[None]


_CONTENT: dict[str, tuple[Any, Any]] = {
    "messages": (list[_Message], []),
    "history_length": (Annotated[int, msgspec.Meta(ge=0)], 0),
    **dict.fromkeys(("input", "output", "expected", "unreplayable"), (str | None, None)),
}


@dataclass(frozen=True)
class Lines:
    """A block of a file. A packed file cannot be entered in the middle, so its block is held as `data`."""

    file: TraceFile
    first: int
    offset: int
    size: int
    data: bytes | None

    def trace(self, position: int, trace_id: str) -> Trace:
        """The whole trace on one line. If the line cannot be read as one, a trace that is not replayable."""
        if (data := self.data) is None:
            with self.file.open() as stream:
                stream.seek(self.offset)
                data = stream.read(self.size)
        line = b"".join(io.BytesIO(data).readlines()[position : position + 1])
        with suppress(ValueError):
            if msgspec.json.decode(line, type=_Named).trace_id == trace_id:
                try:
                    return next(read_lines(NativeReader({}), self.file, self.first + position, [line]))
                except SourceError:
                    return Trace(trace_id=trace_id, unreplayable="it is malformed")
        raise SourceError(
            f"{self.file.name} changed during the run. Run again, on a copy if it keeps changing."
        )


class _Named(msgspec.Struct):
    trace_id: str


class LineReader:
    """`reads` are the kinds of term that the traces must serve. `malformed` counts the lines left out."""

    def __init__(self, files: list[TraceFile], reads: set[str]) -> None:
        self._files, self._reads, self._reader = files, reads, NativeReader({})
        self.malformed = 0

    def blocks(self) -> Iterator[tuple[list[Trace], Lines | None]]:
        """A trace for each line of a block, with the block. Or else whole traces, with `None`."""
        for file in self._files:
            _, record = next(file.records(self._reader.is_header))
            extras = () if "metadata" in self._reads else inert_keys(record, self._reader)
            decode, offset = head_decoder(extras, self._reads, **_CONTENT), 0
            with file.open() as stream:
                is_packed = not isinstance(stream, io.BufferedReader)
            for first, lines in file.blocks():
                size = sum(map(len, lines))
                try:
                    traces = [self._light(decode(line)) for line in lines]
                except (ValueError, RecursionError):
                    yield self._whole(file, first, lines), None
                else:
                    yield traces, Lines(file, first, offset, size, b"".join(lines) if is_packed else None)
                offset += size

    def _light(self, head: Any) -> Trace:
        if head.output is not None if head.messages else (head.input or "{").lstrip().startswith(("{", "[")):
            raise ValueError("The full reader builds this conversation from several fields.")
        trace = Trace(
            trace_id=head.trace_id,
            input=head.input,
            output=head.output,
            messages=head.messages,
            history_length=head.history_length,
            expected=head.expected or None,
            timestamp=head.timestamp,
            tags=head.tags,
            scores=head.scores,
            unreplayable=head.unreplayable,
        )
        for name in self._reads & {"name", "environment", "release", "model", "metadata"}:
            setattr(trace, name, getattr(head, name))
        return trace

    def _whole(self, file: TraceFile, first: int, lines: list[bytes]) -> list[Trace]:
        traces: list[Trace] = []
        for number, line in enumerate(lines, first):
            try:
                traces += read_lines(self._reader, file, number, [line])
            except SourceError:  # The sample too is stopped only by the lines that it picks.
                self.malformed += 1
        return traces
