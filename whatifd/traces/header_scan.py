"""Matching native JSON Lines and spans without building the messages of the traces that are not picked."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from itertools import chain, islice
from typing import Annotated, Any

import msgspec

from whatifd.errors import SourceError
from whatifd.traces import formats
from whatifd.traces.files import FileStream, placed_results, read_records, read_round
from whatifd.traces.formats.chat import read_head, stands_alone
from whatifd.traces.formats.conversations import read_chats, transcripts
from whatifd.traces.formats.values import Record
from whatifd.traces.matching import NEED_CONTENT
from whatifd.traces.native import NAMES, NativeReader
from whatifd.traces.records import TraceFile
from whatifd.traces.scan import Batch, RepeatedIdsError, in_batches, whole_batches
from whatifd.traces.trace import Trace

_LABELS = ("name", "environment", "release", "model")
_Head = tuple[Trace, Callable[[], Trace]]


def header_scanner(stream: FileStream, reads: set[str]) -> Callable[[], Iterator[Batch]] | None:
    """A fast reader for filters that read these kinds of term, if the files allow one."""
    needs_assembly = stream.source.fields or reads & {"model", *NEED_CONTENT}
    return native_scanner(stream, reads) or (None if needs_assembly else partial(_scan_spans, stream))


def native_scanner(stream: FileStream, reads: set[str]) -> Callable[[], Iterator[Batch]] | None:
    """The fastest, if all the files are native JSON Lines."""
    if stream.source.fields or reads & NEED_CONTENT:
        return None
    reader, decoders = NativeReader({}), {}
    for file in stream.files:
        first = next(file.records(reader.is_header), None) if file.syntax() == "lines" else None
        if not first or stream.recognise([first], reader) != "native":
            return None
        decoders[file] = () if "metadata" in reads else inert_keys(first[1], reader)
    by_extras = {extras: head_decoder(extras, reads) for extras in set(decoders.values())}
    return partial(_scan, stream, {file: by_extras[extras] for file, extras in decoders.items()})


def inert_keys(record: dict[str, Any], reader: NativeReader) -> tuple[str, ...]:
    """The record's keys that can only be metadata."""
    return tuple(key for key in reader.layout(tuple(record)).extras if reader.layout((key,)).extras)


def head_decoder(extras: tuple[str, ...], reads: set[str], **more: tuple[Any, Any]) -> Callable[[bytes], Any]:
    """Decodes what filters read, and refuses a line that the full reader might take another way.

    `more` has the type and the default of other fields to decode.
    """
    typed: dict[str, tuple[Any, Any]] = {
        "timestamp": (datetime | None, None),
        "tags": (tuple[str, ...], ()),
        "scores": (dict[str, float | bool], {}),
        **{name: (str | None, None) for name in _LABELS if name in reads},
        **({"metadata": (dict[str, Any], {})} if "metadata" in reads else {}),
        **more,
    }
    names = {f"extra_{n}": key for n, key in enumerate(extras) if key.isprintable() and not {*key} & {*'\\"'}}
    fields = [
        (name, *typed.get(name, (msgspec.Raw, None))) for name in (*NAMES, *names) if name != "trace_id"
    ]
    head = msgspec.defstruct(
        "Head",
        [("trace_id", Annotated[str, msgspec.Meta(min_length=1)]), *fields],
        rename=names,
        forbid_unknown_fields=True,
        gc=False,
        eq=False,
    )
    return msgspec.json.Decoder(head).decode


def _scan(stream: FileStream, decoders: dict[TraceFile, Callable[[bytes], Any]]) -> Iterator[Batch]:
    reader, hashes = NativeReader({}), array("q")
    stream.formats = Counter(native=len(decoders))
    for file, decode in decoders.items():
        for first, lines in file.blocks():
            try:
                heads = list(map(decode, lines))
                batches = [(heads, partial(_loader, reader, file, first, lines, heads))]
            except (ValueError, RecursionError):
                batches = list(whole_batches(read_lines(reader, file, first, lines)))  # type: ignore[arg-type]
            for batch in batches:
                hashes.extend([hash(trace.trace_id) for trace in batch[0]])
                yield batch
    _refuse_repeats(hashes)


def _scan_spans(stream: FileStream) -> Iterator[Batch]:
    """Spans and transcripts have what such filters read before they are assembled."""
    reader, hashes = NativeReader({}), array("q")
    for format_name, file, records in stream.rounds(reader):
        if format_name not in ("native", "inspect"):
            batches = _lazy_batches(placed_results(partial(_heads, format_name), records))
        else:
            batches = whole_batches(trace for _, trace in read_round(format_name, file, records, reader))
        for batch in batches:
            hashes.extend([hash(trace.trace_id) for trace in batch[0]])
            yield batch
    _refuse_repeats(hashes)


def _heads(format_name: str, records: Iterator[Record]) -> Iterator[_Head]:
    if format_name in formats.CHAT_FORMATS:
        records = transcripts(records)
        top = list(islice(records, 1))
        records = chain(top, records)
        if all(map(stands_alone, top)):
            with formats.reading_errors():
                yield from map(_transcript_head, records)
            return
    for recording in formats.recordings(format_name, records):
        yield recording.trace, recording.assembled


def _transcript_head(record: Record) -> _Head:
    if not stands_alone(record):
        raise RepeatedIdsError  # It may carry on a conversation that was taken to be whole.
    return read_head(record, record), lambda: next(read_chats([record]))


def _lazy_batches(placed: Iterator[tuple[str, _Head]]) -> Iterator[Batch]:
    for batch in in_batches(head for _, head in placed):
        yield [head for head, _ in batch], partial(_assembler, {head.trace_id: load for head, load in batch})


def _assembler(loaders: dict[str, Callable[[], Trace]], head: Trace) -> Callable[[], Trace]:
    assemble = loaders[head.trace_id]

    def load() -> Trace:
        try:
            with formats.reading_errors():
                return assemble()
        except SourceError as error:
            raise SourceError(f"The trace {head.trace_id!r:.80}: {error}") from None

    return load


def _refuse_repeats(hashes: "array[int]") -> None:
    import numpy as np

    ordered = np.sort(np.asarray(hashes))
    if (ordered[1:] == ordered[:-1]).any():
        raise RepeatedIdsError


def _loader(
    reader: NativeReader, file: TraceFile, first: int, lines: list[bytes], heads: list[Any], head: Any
) -> Callable[[], Trace]:
    index = heads.index(head)
    line = lines[index]
    return lambda: next(read_lines(reader, file, first + index, [line]))


def read_lines(reader: NativeReader, file: TraceFile, first: int, lines: list[bytes]) -> Iterator[Trace]:
    records = (record for n, line in enumerate(lines, first) for record in file.line_records(n, line))
    return (trace for _, trace in read_records("native", records, reader))
