"""Tracers' formats. An envelope yields spans, a dialect yields messages, and one step makes a trace."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from whatifd.errors import SourceError
from whatifd.traces.formats.adk import adk_sessions, is_adk
from whatifd.traces.formats.assembly import Recording, Recordings
from whatifd.traces.formats.batches import batch_logs, is_batch
from whatifd.traces.formats.bedrock import bedrock_logs, is_bedrock
from whatifd.traces.formats.chat import chat_format
from whatifd.traces.formats.claude_code import claude_code_sessions, is_claude_code
from whatifd.traces.formats.codex import codex_sessions, is_codex
from whatifd.traces.formats.conversations import read_chats
from whatifd.traces.formats.inspect_logs import is_inspect, read_inspect_log, read_inspect_records
from whatifd.traces.formats.langfuse import is_langfuse, read_langfuse
from whatifd.traces.formats.langsmith import is_langsmith, read_langsmith
from whatifd.traces.formats.litellm import is_litellm, litellm_logs
from whatifd.traces.formats.messages import normalize_messages
from whatifd.traces.formats.opik import is_opik, read_opik
from whatifd.traces.formats.otel import is_otel, read_otel
from whatifd.traces.formats.values import Record
from whatifd.traces.trace import Trace

__all__ = [
    "FORMATS",
    "SPAN_FORMATS",
    "assemble",
    "detect",
    "normalize_messages",
    "read_inspect_log",
    "recordings",
]

_SPANS: dict[str, Callable[[Iterable[Record]], Recordings]] = {
    "otel": read_otel,
    "openinference": read_otel,
    "langsmith": read_langsmith,
    "opik": read_opik,
}
_WHOLE = {"langfuse": read_langfuse, "inspect": read_inspect_records}
# Each turns its records into transcripts or logged requests.
_CHATS: dict[str, Callable[[Iterable[Record]], Iterator[Record]]] = {
    **dict.fromkeys(("openai", "anthropic", "sharegpt"), iter),
    "batch": batch_logs,
    "litellm": litellm_logs,
    "bedrock": bedrock_logs,
    "claude-code": claude_code_sessions,
    "codex": codex_sessions,
    "adk": adk_sessions,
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
    "langsmith": is_langsmith,
    "opik": is_opik,
    "otel": is_otel,
    "langfuse": is_langfuse,
}
SPAN_FORMATS = tuple(_SPANS)
FORMATS = (*_SPANS, *_WHOLE, *_CHATS)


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
    if format not in FORMATS:
        raise SourceError(f"There is no trace format {format!r}. Use one of: {', '.join(FORMATS)}.")
    with reading_errors():
        if format in _SPANS:
            yield from _SPANS[format](records).traces()
        else:
            yield from read_chats(_CHATS[format](records)) if format in _CHATS else _WHOLE[format](records)


def recordings(format: str, records: Iterable[Record]) -> Iterator[Recording]:
    """The same for a span format, but with each conversation still to be assembled."""
    with reading_errors():
        yield from _SPANS[format](records).whole()


@contextmanager
def reading_errors() -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise SourceError("This record holds text that is not valid Unicode. Export it again.") from None
    except RecursionError:
        raise SourceError("A trace is nested too deeply to read. Leave it out of the export.") from None
