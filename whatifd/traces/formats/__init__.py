"""Tracers' formats. An envelope yields spans, a dialect yields messages, and one step makes a trace."""

from collections.abc import Callable, Iterable, Iterator

from whatifd.errors import SourceError
from whatifd.traces.formats.chat import chat_format
from whatifd.traces.formats.conversations import read_chats
from whatifd.traces.formats.inspect_logs import is_inspect, read_inspect_log, read_inspect_records
from whatifd.traces.formats.langfuse import is_langfuse, read_langfuse
from whatifd.traces.formats.langsmith import is_langsmith, read_langsmith
from whatifd.traces.formats.messages import normalize_messages
from whatifd.traces.formats.otel import is_otel, read_otel
from whatifd.traces.formats.values import Record
from whatifd.traces.trace import Trace

__all__ = ["FORMATS", "assemble", "detect", "normalize_messages", "read_inspect_log"]

_READERS: dict[str, Callable[[Iterable[Record]], Iterator[Trace]]] = {
    "langfuse": read_langfuse,
    "otel": read_otel,
    "openinference": read_otel,
    "langsmith": read_langsmith,
    "inspect": read_inspect_records,
    "openai": read_chats,
    "anthropic": read_chats,
}
_TESTS = {"inspect": is_inspect, "langsmith": is_langsmith, "otel": is_otel, "langfuse": is_langfuse}
FORMATS = tuple(_READERS)


def detect(record: Record) -> str | None:
    """The format of one decoded record, or `None` for native traces, plain tables and unknowns.

    OpenInference spans count as `otel`, since one trace may hold both conventions.
    """
    return next((name for name, matches in _TESTS.items() if matches(record)), None) or chat_format(record)


def assemble(format: str, records: Iterable[Record]) -> Iterator[Trace]:
    """The traces in the records of one format, in order of first appearance.

    A trace may be spread over the records, and records may repeat. A `SourceError` is about the record
    last taken, and holds no trace content.
    """
    if format not in _READERS:
        raise SourceError(f"There is no trace format {format!r}. Use one of: {', '.join(FORMATS)}.")
    try:
        yield from _READERS[format](records)
    except UnicodeError:
        raise SourceError("This record holds text that is not valid Unicode. Export it again.") from None
    except RecursionError:
        raise SourceError("A trace is nested too deeply to read. Leave it out of the export.") from None
