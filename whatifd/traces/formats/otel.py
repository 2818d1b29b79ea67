"""OpenTelemetry spans in any envelope: OTLP/JSON, Jaeger, flat lists and Phoenix's exports."""

import base64
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from whatifd.base.hashing import digest
from whatifd.errors import SourceError
from whatifd.traces.formats.assembly import Recording, Recordings
from whatifd.traces.formats.attributes import KINDS, Event
from whatifd.traces.formats.shelf import Shelf
from whatifd.traces.formats.span_facts import read_facts
from whatifd.traces.formats.spans import NO_TIME, Span
from whatifd.traces.formats.values import (
    Record,
    decode_repr,
    dig,
    first,
    folded,
    items,
    label,
    mapping,
    moment,
    number,
    objects,
    word,
)

_GROUPS = ("resourcespans", "batches", "scopespans", "instrumentationlibraryspans", "spans", "data", "traces")
_ALL_GROUPS = (*_GROUPS, "resourcelogs", "scopelogs", "logrecords")
_ATTRIBUTE_KEYS = ("attributes", "spanattributes", "tags")
_DETAILS = ("starttime", "starttimeunixnano", "attributes", "spanattributes", "spankind")
_START_KEYS = ("starttimeunixnano", "starttime", "timestamp", "timeunixnano", "observedtimeunixnano")
_ATTRIBUTE_LIMIT = 128  # The default of every OpenTelemetry SDK
_ERROR_CODES = ("2", "ERROR", "STATUS_CODE_ERROR", "STATUSCODE.ERROR")


def _span_id(row: Record) -> str | None:
    return _id(row, "spanid")


def _id(row: Record, key: str) -> str | None:
    return _hex(label(row, key, f"context.{key}") or label(folded(mapping(row.get("context"))), key))


@lru_cache(maxsize=1024)
def _hex(identifier: str | None) -> str | None:
    """An id as tracers show it. Generic protobuf JSON writes it in base64."""
    if identifier and len(identifier) in (12, 24) and identifier.endswith("="):
        try:
            return base64.b64decode(identifier).hex()
        except ValueError:
            return identifier
    return identifier and identifier.removeprefix("0x")


def _id_of_span(row: Record) -> str | None:
    """`None` for a row that is no span."""
    if row.keys().isdisjoint(("spanid", "context.spanid", "context")):
        return None
    has_details = not row.keys().isdisjoint(_DETAILS) or any(key.startswith("attributes.") for key in row)
    return _span_id(row) if has_details else None


def is_otel(record: Record) -> bool:
    row = folded(record)
    if row.keys() & {"resourcespans", "resourcelogs", "resourcemetrics"} or _id_of_span(row):
        return True
    groups = (row[key] for key in _GROUPS if isinstance(row.get(key), list | dict))
    return any(is_otel(inner) for group in groups for inner in objects(items(group)[:1]))


def read_otel(records: Iterable[Record]) -> Iterator[Recording]:
    reader = _Reader()
    for record in records:
        if (row := folded(record)).keys().isdisjoint(_GROUPS) and not is_otel(record):
            raise SourceError("This is no OpenTelemetry span or batch of spans. Check source.format.")
        reader.add(record, row, {})
    return reader.finished().whole()


class _Reader:
    def __init__(self) -> None:
        self.recordings = Recordings()
        self.logged = Shelf[dict[str, dict[str, Event]]]()

    def add(self, record: Record, row: Record, resource: Record) -> None:
        """`row` is the record with its keys folded."""
        if stated := mapping(row.get("resource")).get("attributes") or row.get("resourceattributes"):
            resource = resource | attribute_pairs(stated)
        if "body" in row or "eventname" in row:
            self._add_log(row)
        elif span_id := _id_of_span(row):
            self._add_span(record, row, resource, span_id)
            for child in objects(first(row, "childspans", "children")):
                self.add(child, folded(child), resource)
        else:
            for key in filter(row.__contains__, _ALL_GROUPS):
                for inner in objects(row[key]):
                    self.add(inner, folded(inner), resource)

    def _add_span(self, record: Record, row: Record, resource: Record, span_id: str) -> None:
        if not (trace_id := _id(row, "traceid")):
            raise SourceError("This span has no trace id. Export it again with its ids.")
        raw = attribute_pairs(first(row, *_ATTRIBUTE_KEYS)) | _attribute_columns(record)
        attributes = resource | raw
        events = [_event(event) for event in objects(first(row, "events", "spanevents", "logs"))]
        parent_id = label(row, "parentspanid", "parentid")
        if not parent_id and (references := objects(row.get("references"))):
            parent_id = label(folded(references[0]), "spanid")
        span = Span(
            id=span_id,
            parent_id=_hex(parent_id),
            kind=KINDS.get(word(row.get("spankind")), "other"),
            name=label(row, "name", "operationname", "spanname") or "",
            start=moment(first(row, *_START_KEYS)) or NO_TIME,
            error=_error(row, raw, events),
            lost_attributes=_lost_attributes(row, raw, events),
            unread=[(attributes, events)],
        )
        recording = self.recordings[trace_id]
        if span.parent_id is None:
            recording.describe(name=span.name)
        read_facts(recording, attributes, span.id, is_root=span.parent_id is None)
        recording.spans[span.id] = span
        for event in events:
            self._add_evaluation(trace_id, event, span.start, span.id)
        for annotation in objects(first(row, "annotations", "spanannotations")):
            time = moment(first(annotation, "updated_at", "created_at"))
            score = first(mapping(annotation.get("result")) or annotation, "score")
            recording.score(label(annotation, "name"), number(score), time, span.id)

    def _add_log(self, row: Record) -> None:
        """Messages and evaluations may be log records, which name their span."""
        if trace_id := _hex(label(row, "traceid")):
            name, body = _event(row)
            event = name, mapping(_any_value(row.get("body"))) | body
            self._add_evaluation(trace_id, event, moment(first(row, *_START_KEYS)), _span_id(row))
            # Records may repeat, and a message may too, but not at the same instant.
            self.logged.setdefault(trace_id, {}).setdefault(_span_id(row) or "", {})[digest(row)] = event

    def _add_evaluation(self, trace_id: str, event: Event, time: Any, span_id: str | None) -> None:
        name, body = event
        if name == "gen_ai.evaluation.result":
            value = number(body.get("gen_ai.evaluation.score.value"))
            self.recordings[trace_id].score(label(body, "gen_ai.evaluation.name"), value, time, span_id)

    def finished(self) -> Recordings:
        for trace_id, by_span in self.logged.drain():
            for span_id, events in by_span.items():
                if span := self.recordings[trace_id].spans.get(span_id):
                    span.unread.append(({}, list(events.values())))
        return self.recordings


def _attribute_columns(record: Record) -> Record:
    """A data frame's `attributes.` columns, under their own names even if the header was retyped."""
    columns = {}
    for key, value in record.items() if "." in "".join(record) else ():
        prefix, _, name = key.strip().partition(".")
        if name and prefix.lower() == "attributes":
            columns[(name if prefix.islower() else name.lower()).replace(" ", "_")] = _cell(value)
    return columns


def _cell(value: Any) -> Any:
    """A data frame's empty cells are NaN, and its CSV prints lists as Python does."""
    if isinstance(value, str):
        return decode_repr(value) if value.startswith("[{") and "message." in value[:20] else value
    return None if value != value else value


def attribute_pairs(value: Any) -> Record:
    """Attributes from an object, or from the lists of keys and values that OTLP and Jaeger write."""
    if found := mapping(value):
        return found
    found = {}
    for pair in items(value):
        try:
            found[str(pair["key"])] = pair["value"]["stringValue"]  # By far the commonest
        except (KeyError, TypeError):
            if "key" in (pair := mapping(pair)):
                found[str(pair["key"])] = _any_value(pair.get("value"))
    return found


def _any_value(value: Any) -> Any:
    if not isinstance(value, dict) or len(value) != 1:
        return value
    ((kind, inner),) = value.items()
    if kind.startswith("array"):
        return [_any_value(item) for item in objects(dig(inner, "values"))]
    if kind.startswith("kvlist"):
        return attribute_pairs(dig(inner, "values"))
    if kind.startswith("int") and (whole := number(inner)) is not None:
        return int(whole)
    return inner if kind.endswith(("Value", "_value")) else value


def _event(event: Record) -> Event:
    row = folded(event)
    body = attribute_pairs(first(row, "attributes", "fields"))
    return label(row, "eventname", "name") or label(body, "event.name", "event") or "", body


def _lost_attributes(row: Record, attributes: Record, events: list[Event]) -> bool:
    if number(row.get("droppedattributescount") or attributes.get("otel.dropped_attributes_count")):
        return True
    if number(row.get("droppedeventscount") or attributes.get("otel.dropped_events_count")):
        return any(name.endswith(".message") for name, _ in events)
    # The console exporter and data frames give no count, so a span that is just full is taken to have lost
    # some.
    return isinstance(row.get("attributes"), dict) and len(attributes) == _ATTRIBUTE_LIMIT


def _error(row: Record, attributes: Record, events: list[Event]) -> str | None:
    status = folded(mapping(row.get("status")))
    code = first(status, "code", "statuscode") or row.get("statuscode") or attributes.get("otel.status_code")
    if str(code).upper() not in _ERROR_CODES and attributes.get("error") is not True:
        return None
    raised = (label(body, "exception.message") for name, body in events if name == "exception")
    stated = label(status, "message", "description") or label(row, "statusmessage")
    return next(raised, None) or stated or label(attributes, "otel.status_description") or "The tool failed."
