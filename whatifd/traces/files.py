"""Traces from files, in whatever format each file's content shows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

from whatifd.config import Config
from whatifd.errors import SourceError
from whatifd.traces import formats, strays
from whatifd.traces.endings import LEAVE_OUT
from whatifd.traces.formats.listed import listed_format
from whatifd.traces.native import NativeReader
from whatifd.traces.nesting import TOO_DEEP
from whatifd.traces.paths import look_in, shown_path
from whatifd.traces.records import NotARecordError, Placed, TraceFile
from whatifd.traces.stream import Stream
from whatifd.traces.tables import Row
from whatifd.traces.trace import Trace

_RECORDS_TO_RECOGNISE = 20
_Result = TypeVar("_Result")


class FileStream(Stream):
    """The files of `source.path`. Those of one format are read together, as a trace may span several."""

    def __init__(self, config: Config) -> None:
        shown = (shown_path(config.folder / path, config.folders) for path in config.source.path)
        super().__init__(", ".join(shown))
        self.source = config.source
        self.files, unread = look_in(config.source.path, config.folders)
        self._name("Not read, as they look like notes or backups, or are not text", unread)
        self._passed_over: dict[TraceFile, SourceError] = {}
        self._documents: defaultdict[frozenset[str], set[str]] = defaultdict(set)

    def placed(self) -> Iterator[tuple[str, Trace]]:
        reader = NativeReader(self.source.fields)
        for format_name, file, records in self.rounds(reader):
            yield from read_round(format_name, file, records, reader)

    def rounds(self, reader: NativeReader) -> Iterator[tuple[str, TraceFile, Iterator[Placed]]]:
        """Each format, its first file, and its records, which must be read before the next is taken."""
        self.formats = Counter()
        waiting = self.files
        while waiting:
            opened = self._open_all(waiting, reader)
            waiting = []
            for file, format_name, records in opened:
                if format_name == "inspect":
                    self.formats[format_name] += 1
                else:
                    # This drains `opened`, and leaves the files of other formats for the next round.
                    alike = chain([(file, format_name, records)], opened)
                    records = self._records_of(format_name, alike, waiting)
                yield format_name, file, records
        if self._passed_over and not self.formats:
            raise next(iter(self._passed_over.values()))
        self._name("Passed over, as they hold no traces", list(self._passed_over))
        if self.formats:
            reader.check_mapping()

    def _name(self, fate: str, files: list[TraceFile]) -> None:
        if files:
            more = f" and {len(files) - 5} more" if len(files) > 5 else ""
            self.note(f"{fate}: {', '.join(file.name for file in files[:5])}{more}.")

    def _records_of(
        self, wanted: str, opened: Iterable[tuple[TraceFile, str, Iterator[Placed]]], others: list[TraceFile]
    ) -> Iterator[Placed]:
        for file, format_name, records in opened:
            if format_name == wanted:
                self.formats[wanted] += 1
                yield from records
            else:
                others.append(file)

    def _open_all(
        self, files: list[TraceFile], reader: NativeReader
    ) -> Iterator[tuple[TraceFile, str, Iterator[Placed]]]:
        for file in files:
            try:
                yield file, *self._open(file, reader)
            except NotARecordError as error:
                if file.named:
                    raise
                self._passed_over[file] = error

    def _open(self, file: TraceFile, reader: NativeReader) -> tuple[str, Iterator[Placed]]:
        if self.source.format == "inspect" or file.syntax() == "eval":
            return "inspect", iter(())
        records = file.records(reader.is_header)
        try:
            top = list(islice(records, 1))
        except NotARecordError as error:
            if not file.named and strays.text_holds_cases(file):
                raise SourceError(f"{error} {LEAVE_OUT}") from None
            raise
        if not top:
            return "native", records
        try:
            top += islice(records, _RECORDS_TO_RECOGNISE)
        except NotARecordError as error:
            raise SourceError(str(error)) from None
        found = self.recognise(top, reader)
        for inner in _lists_in(*top[0]) if not found and len(top) == 1 else ():
            if found := self.recognise(inner, reader):
                top = inner
                break
        if not found:
            is_cases = not file.named and self._holds_cases(file, top)
            raise (SourceError if is_cases else NotARecordError)(
                f"{top[0][0]}: this is no known trace format, and has no input or messages{_hint(top)}. "
                "Map your own names with source.fields, such as fields: {input: my_question}, or for a "
                "conversation {messages: my_turns}. With no config, write --field messages=my_turns."
                + (f" {LEAVE_OUT}" if is_cases else "")
            )
        return found, chain(top, records)

    def _holds_cases(self, file: TraceFile, top: list[Placed]) -> bool:
        if len(top) > 1 or file.syntax() == "lines":
            return strays.hold_cases([record for _, record in top])
        if strays.is_own(document := top[0][1]):
            return False
        alike = self._documents[frozenset(document)]  # Each case may have a file of its own.
        if strays.has_words(document):
            alike.add(file.path.name)  # One name in many folders is a note on each.
        items = [item for _, item in next(_lists_in(*top[0]), [])]
        return len(alike) >= strays.FEWEST_ALIKE or strays.document_holds_cases(
            document, items, file.path.name
        )

    def recognise(self, top: list[Placed], reader: NativeReader) -> str | None:
        if self.source.format not in (None, "native"):
            return self.source.format
        is_own = self.source.fields or self.source.format
        records = [record for _, record in top[:_RECORDS_TO_RECOGNISE]]
        for record in records:
            if found := None if is_own else formats.detect(record):
                return found
            if reader.accepts(record):
                return "native"
        return None if is_own else next(filter(None, map(listed_format, records)), None)


def _hint(top: list[Placed]) -> str:
    """What the records have instead. A table's first row, or a key that only one has, may be content."""
    first = top[0][1]
    if isinstance(first, Row):
        return " (the first row must name the columns, and one of them input)"
    shared = (key for key in islice(first, 12) if any(key in record for _, record in top[1:]))
    keys = ", ".join(key for key in shared if key.isidentifier() and len(key) < 30)
    return f" (its keys: {keys})" if keys else ""


def _lists_in(place: str, record: dict[str, Any]) -> Iterator[list[Placed]]:
    """The items of a document's longest lists of objects, as in `{"name": ..., "cases": [...]}`."""
    lists = {k: v for k, v in record.items() if isinstance(v, list) and all(isinstance(i, dict) for i in v)}
    most = max(map(len, lists.values()), default=0)
    for key in (key for key in lists if len(lists[key]) == most):
        yield [(f"{place}, item {n} of {key}", item) for n, item in enumerate(lists[key], 1)]


def read_round(
    format_name: str, file: TraceFile, records: Iterable[Placed], reader: NativeReader
) -> Iterator[tuple[str, Trace]]:
    if format_name == "inspect":
        return ((file.name, trace) for trace in formats.read_inspect_log(file.path))
    return read_records(format_name, records, reader)


def read_records(
    format_name: str, records: Iterable[Placed], reader: NativeReader
) -> Iterator[tuple[str, Trace]]:
    """The traces in records of one format, each with its place."""
    if format_name == "native":
        return placed_results(partial(map, reader.read), records)
    traces = placed_results(partial(formats.assemble, format_name), records)
    return ((f"the {format_name} records", trace) for _, trace in traces)


def placed_results(
    read: Callable[[Iterator[dict[str, Any]]], Iterable[_Result]], records: Iterable[Placed]
) -> Iterator[tuple[str, _Result]]:
    """What `read` makes of the records. A result, or an error, has the place of the record last read."""
    place, reading = "", False

    def pull() -> Iterator[dict[str, Any]]:
        nonlocal place, reading
        reading = True
        for place, record in records:  # noqa: B007
            reading = False
            yield record
            reading = True
        reading = False

    try:
        for result in read(pull()):
            yield place, result
    except SourceError as error:
        raise SourceError(str(error) if reading else f"{place}: {error}") from None
    except RecursionError:
        raise SourceError(f"{place}: {TOO_DEEP}") from None
