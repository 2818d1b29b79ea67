"""Braintrust's spans, from its queries, its fetch routes and its exports."""

from collections.abc import Iterable, Iterator
from typing import Any

from whatifd.errors import SourceError
from whatifd.traces.formats.assembly import Recording, Recordings
from whatifd.traces.formats.attributes import KINDS
from whatifd.traces.formats.columns import snake_cased
from whatifd.traces.formats.settings import model_parameters
from whatifd.traces.formats.spans import NO_TIME, Span
from whatifd.traces.formats.values import (
    Record,
    blank,
    decode,
    dig,
    first,
    label,
    mapping,
    moment,
    number,
    objects,
    strings,
    token_counts,
    word,
)
from whatifd.traces.messages import as_text

_EVALUATORS_TYPES = ("score", "classifier", "facet", "preprocessor", "automation", "review")


def _rows(record: Record) -> list[Record]:
    """One row, or those of a page."""
    record = snake_cased(record)
    rows = [record] if "root_span_id" in record else objects(first(record, "data", "events"))
    return [row for row in rows if "root_span_id" in row and row.keys() & {"span_attributes", "span_parents"}]


def is_braintrust(record: Record) -> bool:
    return bool(_rows(record))


def is_evaluators(row: Record) -> bool:
    """Whether a span is the work of a scorer, or of another of Braintrust's own functions."""
    attributes = mapping(row.get("span_attributes"))
    return attributes.get("purpose") == "scorer" or word(attributes.get("type")) in _EVALUATORS_TYPES


def read_braintrust(records: Iterable[Record]) -> Iterator[Recording]:
    recordings, evaluators, versions = Recordings(), set(), dict[int, int]()
    for record in records:
        if not (rows := _rows(record)) and [] not in (record.get("data"), record.get("events")):
            raise SourceError("This is no Braintrust span. Export all of its fields, or check source.format.")
        for row in rows:
            trace_id, span_id = label(row, "root_span_id"), label(row, "span_id", "id")
            if not (trace_id and span_id):
                raise SourceError("This span has no id, or no root's id. Export it again with its ids.")
            # Later pages of a fetch may hold earlier versions of a row.
            version = int(text) if (text := label(row, "_xact_id") or "").isdecimal() else 0
            if version >= versions.get(key := hash((trace_id, span_id)), 0):
                versions[key] = version
                _add(recordings[trace_id], span_id, row)
                if _parent_id(row) is None and is_evaluators(row):
                    evaluators.add(trace_id)
    yield from (found for found in recordings.whole() if found.trace.trace_id not in evaluators)


def _parent_id(row: Record) -> str | None:
    return next(iter(strings(row.get("span_parents"))), None)


def _spans(rows: Iterable[Record]) -> Iterator[Span]:
    return map(_span, rows)


def _span(row: Record) -> Span:
    attributes, metadata, metrics = (mapping(row.get(k)) for k in ("span_attributes", "metadata", "metrics"))
    span = Span(
        id=label(row, "span_id", "id") or "",
        parent_id=_parent_id(row),
        kind="check" if is_evaluators(row) else KINDS.get(word(attributes.get("type")), "other"),
        name=label(attributes, "name") or "",
        start=moment(metrics.get("start")) or moment(row.get("created")) or NO_TIME,
        inputs=[] if blank(row.get("input")) else [row["input"]],
        outputs=[] if blank(row.get("output")) else [row["output"]],
        usage=token_counts(metrics),
        error=_error(row.get("error")),
    )
    if span.kind == "model":
        span.parameters = _settings(metadata)
        span.model = label(metadata | span.parameters, "model", "model_name")
        span.tools = first(metadata | span.parameters, "tools")
        span.system = metadata.get("instructions")
        if metadata.get("provider") == "anthropic":
            span.api, span.inputs = "anthropic", list(map(_system_first, span.inputs))
    return span


def _add(recording: Recording, span_id: str, row: Record) -> None:
    created, parent_id = moment(row.get("created")), _parent_id(row)
    recording.keep(row, created or moment(dig(row, "metrics", "start")), _spans)
    if parent_id is None:
        metadata = mapping(row.get("metadata"))
        recording.describe(
            outranks=True,
            name=label(mapping(row.get("span_attributes")), "name"),
            timestamp=created,
            session_id=label(metadata, "session_id", "conversation_id", "thread_id"),
            user_id=label(metadata, "user_id"),
            environment=label(metadata, "environment"),
            release=label(metadata, "release"),
            tags=strings(row.get("tags")),
            metadata={key: value for key, value in metadata.items() if key != "tools"},
            expected=None if blank(row.get("expected")) else as_text(decode(row["expected"])),
        )
    columns = {key.removeprefix("scores."): v for key, v in row.items() if key.startswith("scores.")}
    for name, value in (mapping(row.get("scores")) | columns).items():
        value = number(value, decimal_comma=getattr(row, "decimal_comma", False))
        # A scorer's span hangs under the span that it scored.
        recording.score(name, value, created, parent_id if is_evaluators(row) else span_id)


def _settings(metadata: Record) -> Record:
    """A client's wrapper puts the request's settings there, and a person anything."""
    stated = {key: value for key, value in metadata.items() if key != "prompt"}  # One of Braintrust's own.
    return mapping(stated.get("invocation_params")) or (
        stated if "provider" in stated else model_parameters(stated)
    )


def _system_first(given: Any) -> Any:
    """The wrapper of Anthropic's client puts the system prompt after the messages."""
    messages = objects(given)
    return [messages[-1], *messages[:-1]] if messages and dig(messages[-1], "role") == "system" else given


def _error(error: Any) -> str | None:
    """The SDK records a whole traceback."""
    if blank(error):
        return None
    text = as_text(decode(error)).strip()
    return text.splitlines()[-1] if text.startswith("Traceback") else text
