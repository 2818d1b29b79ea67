"""Tracers' formats. An envelope yields spans, a dialect yields messages, and one step makes a trace."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from whatifd.errors import SourceError
from whatifd.traces.formats.adk import adk_sessions, is_adk
from whatifd.traces.formats.assembly import Recording
from whatifd.traces.formats.batches import batch_logs, is_batch
from whatifd.traces.formats.bedrock import bedrock_logs, is_bedrock
from whatifd.traces.formats.braintrust import is_braintrust, read_braintrust
from whatifd.traces.formats.chat import chat_format
from whatifd.traces.formats.claude_code import claude_code_sessions, is_claude_code
from whatifd.traces.formats.codex import codex_sessions, is_codex
from whatifd.traces.formats.conversations import read_chats
from whatifd.traces.formats.datadog import is_datadog, read_datadog
from whatifd.traces.formats.inspect_logs import is_inspect, read_inspect_log, read_inspect_records
from whatifd.traces.formats.langfuse import is_langfuse, read_langfuse
from whatifd.traces.formats.langsmith import is_langsmith, read_langsmith
from whatifd.traces.formats.litellm import is_litellm, litellm_logs
from whatifd.traces.formats.messages import normalize_messages
from whatifd.traces.formats.mlflow import is_mlflow, read_mlflow
from whatifd.traces.formats.opik import is_opik, read_opik
from whatifd.traces.formats.otel import is_otel, read_otel
from whatifd.traces.formats.values import Record
from whatifd.traces.trace import Trace

__all__ = [
    "CHAT_FORMATS",
    "FORMATS",
    "assemble",
    "detect",
    "normalize_messages",
    "read_inspect_log",
    "reading_errors",
    "recordings",
]

_Reader = Callable[[Iterable[Record]], Iterable[Trace | Recording]]


def _chats(convert: Callable[[Iterable[Record]], Iterable[Record]]) -> _Reader:
    """The reader of a format whose records `convert` turns into transcripts or logged requests."""
    return lambda records: read_chats(convert(records))


CHAT_FORMATS = ("openai", "anthropic", "sharegpt")
_READERS: dict[str, _Reader] = {
    "langfuse": read_langfuse,
    "mlflow": read_mlflow,
    "datadog": read_datadog,
    "braintrust": read_braintrust,
    "otel": read_otel,
    "openinference": read_otel,
    "langsmith": read_langsmith,
    "opik": read_opik,
    "inspect": read_inspect_records,
    **dict.fromkeys(CHAT_FORMATS, read_chats),
    "batch": _chats(batch_logs),
    "litellm": _chats(litellm_logs),
    "bedrock": _chats(bedrock_logs),
    "claude-code": _chats(claude_code_sessions),
    "codex": _chats(codex_sessions),
    "adk": _chats(adk_sessions),
}
# The looser tests come last.
_TESTS = {
    "inspect": is_inspect,
    "litellm": is_litellm,
    "bedrock": is_bedrock,
    "batch": is_batch,
    "claude-code": is_claude_code,
    "codex": is_codex,
    "adk": is_adk,
    "mlflow": is_mlflow,
    "datadog": is_datadog,
    "braintrust": is_braintrust,
    "langsmith": is_langsmith,
    "opik": is_opik,
    "otel": is_otel,
    "langfuse": is_langfuse,
}
FORMATS = tuple(_READERS)


def detect(record: Record) -> str | None:
    """The format of one decoded record, or `None` for native traces, plain tables and unknowns.

    OpenInference spans count as `otel`, since one trace may hold both conventions.
    """
    if record.keys() >= {"trace_id", "messages"}:
        return "litellm" if is_litellm(record) else None
    return next((name for name, matches in _TESTS.items() if matches(record)), None) or chat_format(record)


def assemble(format: str, records: Iterable[Record]) -> Iterator[Trace]:
    """The traces in the records of one format, in order of first appearance.

    A trace may be spread over the records, and records may repeat. A `SourceError` is about the record
    last taken, and holds no trace content.
    """
    with reading_errors():
        yield from map(Recording.assembled, recordings(format, records))


def recordings(format: str, records: Iterable[Record]) -> Iterator[Recording]:
    """The same, but spans are not yet assembled, which spares that work for a trace that is not picked."""
    if format not in _READERS:
        raise SourceError(f"There is no trace format {format!r}. Use one of: {', '.join(FORMATS)}.")
    with reading_errors():
        for found in _READERS[format](records):
            yield Recording(found) if isinstance(found, Trace) else found


@contextmanager
def reading_errors() -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise SourceError("This record holds text that is not valid Unicode. Export it again.") from None
    except RecursionError:
        raise SourceError("A trace is nested too deeply to read. Leave it out of the export.") from None
