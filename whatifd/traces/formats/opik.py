"""Opik's traces and spans, from its SDK, its API, its tables and `opik export`."""

from collections.abc import Iterable, Iterator
from typing import Any

from whatifd.errors import SourceError
from whatifd.traces.formats.assembly import Recording, Recordings
from whatifd.traces.formats.attributes import KINDS
from whatifd.traces.formats.spans import NO_TIME, Span
from whatifd.traces.formats.values import (
    Record,
    blank,
    decode_repr,
    dig,
    folded,
    label,
    mapping,
    moment,
    number,
    objects,
    strings,
    token_counts,
    word,
)

_MARKS = {"feedbackscores", "lastupdatedat", "totalestimatedcost", "errorinfo", "spancount", "threadid"}
_SPAN_TYPES = ("general", "llm", "tool", "guardrail")
_SCORE_COLUMN = "feedback_scores."
_FLATTENED = (
    "This is a table from opik export, which flattens the messages beyond repair. Export with --format json."
)


def _is_row(row: Record) -> bool:
    if not row.keys() >= {"id", "starttime"}:
        # A table has only the columns that were shown. One with references is somebody's own set.
        names = {key.partition(".")[0] for key in row}
        return names >= {"id", "input", "feedbackscores"} and not any("expected" in name for name in names)
    if row.get("traceid"):
        is_marked = row.keys() & {*_MARKS, "parentspanid", "provider"} or word(row.get("type")) == "llm"
        return word(row.get("type")) in _SPAN_TYPES and bool(is_marked) and "parentobservationid" not in row
    return bool(row.keys() & _MARKS) or any(key.startswith("feedbackscores.") for key in row)


def _rows(record: Record) -> list[Record]:
    """The rows of an exported trace or of a page from the API."""
    if isinstance(trace := record.get("trace"), dict):
        return [trace, *objects(record.get("spans"))]
    return objects(record["content"]) if record.keys() >= {"content", "page"} else [record]


def is_opik(record: Record) -> bool:
    is_export = record.keys() >= {"trace", "spans", "downloaded_at"} or _is_flattened(record)
    return is_export or any(_is_row(folded(row)) for row in _rows(record)[:2])


def _is_flattened(record: Record) -> bool:
    return "span_parent_span_id" in record and record.keys() >= {"trace_id", "trace_start_time"}


def read_opik(records: Iterable[Record]) -> Iterator[Recording]:
    recordings = Recordings()
    for record in records:
        if _is_flattened(record):
            raise SourceError(_FLATTENED)
        for raw in _rows(record):
            row = folded(raw)
            if not (trace_id := label(row, "traceid", "id")):
                raise SourceError("This is no Opik trace or span: it has no id. Check source.format.")
            recording = recordings[trace_id]
            span_id = label(row, "id") if row.get("traceid") else None
            if span_id:
                recording.keep(raw, moment(row.get("starttime")), _spans)
            else:
                _add_trace(recording, row, raw)
            if "feedbackscores" in "".join(row):
                _add_scores(recording, raw, row, span_id)
    return recordings.whole()


def _content(raw: Record, row: Record, side: str) -> list[Any]:
    """Opik wraps a value that is no object, and its tables have a column for each key of one."""
    value = decode_repr(row.get(side)) or {
        key.partition(".")[2]: cell for key, cell in raw.items() if key.startswith(f"{side}.") and cell != ""
    }
    if side == "output" and isinstance(value, dict) and list(value) == [side]:
        value = value[side]
    return [] if blank(value) else [value]


def _add_trace(recording: Recording, row: Record, raw: Record) -> None:
    recording.whole = Span(inputs=_content(raw, row, "input"), outputs=_content(raw, row, "output"))
    recording.describe(
        outranks=True,
        name=label(row, "name"),
        timestamp=moment(row.get("starttime")),
        session_id=label(row, "threadid"),
        environment=label(row, "environment"),
        tags=strings(row.get("tags")),
        metadata=mapping(row.get("metadata")),
    )


def _spans(raws: Iterable[Record]) -> Iterator[Span]:
    return map(_span, raws)


def _span(raw: Record) -> Span:
    row = folded(raw)
    metadata = mapping(row.get("metadata"))
    # The integrations file a call's settings in its metadata, beside its reply's fields.
    given = {key: value for key, value in metadata.items() if key not in ("created_from", "service_tier")}
    parameters = mapping(metadata.get("invocation_params")) or (given if "created_from" in metadata else {})
    span = Span(
        id=label(row, "id") or "",
        parent_id=label(row, "parentspanid"),
        kind=KINDS.get(word(row.get("type")), "other"),
        name=label(row, "name") or "",
        start=moment(row.get("starttime")) or NO_TIME,
        inputs=_content(raw, row, "input"),
        outputs=_content(raw, row, "output"),
        system=parameters.get("instructions"),
        tools=parameters.get("tools"),
        model=label(row, "model") or label(parameters, "model"),
        parameters=parameters,
        usage=token_counts(row.get("usage")),
        error=label(mapping(row.get("errorinfo")), "message", "exception_type"),
    )
    span.system = span.system or dig(parameters, "config", "system_instruction")
    return span


def _add_scores(recording: Recording, raw: Record, row: Record, span_id: str | None) -> None:
    listed = [(label(each, "name"), each.get("value")) for each in objects(row.get("feedbackscores"))]
    listed += [(key.removeprefix(_SCORE_COLUMN), raw[key]) for key in raw if key.startswith(_SCORE_COLUMN)]
    for name, value in listed:
        is_reason = name and name.endswith("_reason")
        if not is_reason and (span_id is None or name not in recording.trace.scores):
            comma = getattr(raw, "decimal_comma", False)
            recording.score(name, number(value, decimal_comma=comma), span_id=span_id)
