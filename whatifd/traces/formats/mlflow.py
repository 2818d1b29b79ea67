"""MLflow's traces: from its API, `Trace.to_json` and the rows of `search_traces`."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from whatifd.errors import SourceError
from whatifd.traces.formats.assembly import Recording, Recordings
from whatifd.traces.formats.attributes import KINDS, Attributes, read_attributes
from whatifd.traces.formats.otel import _hex as hex_id
from whatifd.traces.formats.otel import attribute_pairs
from whatifd.traces.formats.spans import NO_TIME, Span
from whatifd.traces.formats.values import (
    Record,
    decode,
    dig,
    first,
    folded,
    label,
    mapping,
    moment,
    objects,
    token_counts,
    word,
)
from whatifd.traces.messages import as_text

GRADES = (("no", "yes"), ("false", "true"), ("fail", "pass"))
"""The words for 0 and 1. MLflow's own judges answer yes or no."""

_GRADE_VALUES = {grade: float(value) for pair in GRADES for value, grade in enumerate(pair)}
_EVALUATORS_KEYS = {
    "mlflow.trace.sourceScorer",
    "mlflow.eval.requestId",
    "mlflow.gateway.caller",
    "mlflow.simulation.goal",
}
_INFO_KEYS = {"trace_location", "trace_metadata", "request_metadata", "experiment_id", "assessments"}


def _parts(record: Record) -> tuple[Record, list[Record]] | None:
    """A trace's info and its spans."""
    row = folded(record)
    if (whole := mapping(row.get("trace"))) and (found := _parts(whole)):
        return found
    info = mapping(first(row, "info", "traceinfo"))
    spans = objects(dig(row, "data", "spans") or row.get("spans"))
    if label(info, "trace_id", "request_id") and (row.keys() & {"data", "spans"}):
        return info, spans
    is_info = record.keys() & {"request_time", "timestamp_ms"} and record.keys() & _INFO_KEYS
    return (record, spans) if is_info and label(record, "trace_id", "request_id") else None


def is_mlflow(record: Record) -> bool:
    return _parts(record) is not None or any(map(_parts, objects(record.get("traces"))[:1]))


def is_evaluators(info: Record) -> bool:
    """Whether a scorer, an evaluation or a simulation made the trace."""
    return not _EVALUATORS_KEYS.isdisjoint(_tags(info) | _metadata(info))


def feedback(info: Record) -> Iterator[tuple[str, float, Record]]:
    """The name and value of each assessment that is a score, and that nobody has overridden."""
    for found in _assessments(info):
        value = dig(found, "feedback", "value")
        value = _GRADE_VALUES.get(word(value), value)
        if isinstance(value, int | float) and math.isfinite(value) and (name := _name(found)):
            yield name, float(value), found


def read_mlflow(records: Iterable[Record]) -> Iterator[Recording]:
    for record in records:
        for each in [record] if _parts(record) else objects(record.get("traces")) or [record]:
            if not (parts := _parts(each)):
                raise SourceError("This is no MLflow trace: it has no info. Check source.format.")
            if not is_evaluators(parts[0]):
                recordings = Recordings()
                _add(recordings[label(parts[0], "trace_id", "request_id") or ""], *parts)
                yield from recordings.whole()


def _tags(info: Record) -> Record:
    return attribute_pairs(info.get("tags"))


def _metadata(info: Record) -> Record:
    return attribute_pairs(first(info, "trace_metadata", "request_metadata"))


def _assessments(info: Record) -> list[Record]:
    return [found for found in objects(info.get("assessments")) if found.get("valid") is not False]


def _name(assessment: Record) -> str | None:
    return label(assessment, "assessment_name", "name")


def _own(facts: Record) -> Record:
    return {key: value for key, value in facts.items() if not key.startswith("mlflow.")}


def _add(recording: Recording, info: Record, spans: list[Record]) -> None:
    tags, metadata = _tags(info), _metadata(info)
    facts, own = tags | metadata, _own(tags)
    expected = (dig(a, "expectation", "value") for a in _assessments(info) if _name(a) == "expected_response")
    # The info's previews are cut short. A data frame's own columns are not, and may be all that was saved.
    asked, said = ([] if spans or not info.get(key) else [info[key]] for key in ("request", "response"))
    recording.whole = Span(inputs=asked, outputs=said)
    recording.describe(
        name=label(tags, "mlflow.traceName"),
        timestamp=moment(first(info, "request_time", "timestamp_ms")),
        session_id=label(facts, "mlflow.trace.session"),
        user_id=label(facts, "mlflow.trace.user"),
        environment=label(facts, "environment"),
        release=label(facts, "release", "app_version", "mlflow.source.git.commit"),
        tags=[
            *(f"{k}:{v}" for k, v in own.items() if v),
            *(k for k in own if word(own[k] or "") in ("", "true")),
        ],
        metadata=_own(metadata),
        expected=as_text(next(expected, None) or ""),
    )
    for raw in spans:
        recording.keep(raw, _start(raw), _spans)
    for name, value, found in feedback(info):
        time = moment(first(found, "last_update_time", "create_time"))
        recording.score(name, value, time, label(found, "span_id"))


def _start(raw: Record) -> datetime | None:
    return moment(first(raw, "start_time_unix_nano", "start_time"))


def _spans(raws: Iterable[Record]) -> Iterator[Span]:
    return map(_span, raws)


def _span(raw: Record) -> Span:
    stated = attribute_pairs(raw.get("attributes"))

    def own(name: str) -> Any:
        return decode(stated.get(f"mlflow.{name}"))

    status = mapping(raw.get("status"))
    failed = word(status.get("code") or raw.get("status_code")).endswith("error")
    span = Span(
        id=hex_id(label(raw, "span_id") or dig(raw, "context", "span_id")) or "",
        parent_id=hex_id(label(raw, "parent_span_id", "parent_id")),
        kind=KINDS.get(word(own("spanType")), "other"),
        name=label(raw, "name") or "",
        start=_start(raw) or NO_TIME,
        tools=own("chat.tools"),
        model=own("llm.model") or None,
        parameters=mapping(stated.get("invocation_params")),
        usage=token_counts({k: v for k, v in mapping(own("chat.tokenUsage")).items() if "cache" not in k}),
        error=(label(status | raw, "message", "status_message") or "The tool failed.") if failed else None,
    )
    # Values as they are: `Attributes` would take a dotted or numbered key in them for a path.
    span.inputs = [value for value in [own("spanInputs")] if value not in (None, "null")]
    span.outputs = [value for value in [own("spanOutputs")] if value not in (None, "null")]
    if span.kind == "model":
        span.model = span.model or label(span.parameters | mapping(own("spanInputs")), "model", "model_name")
    # Spans that came in through OpenTelemetry keep their own attributes.
    if others := {key: decode(value) for key, value in _own(stated).items() if "." in key}:
        read_attributes(span, Attributes(others), [])
    return span
